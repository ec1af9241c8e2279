"""Reads a verdict file, JSON or CSV, and binds it to the packet that it answers."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from governor.formats.csv_table import CsvRow, read_table
from governor.model.codec import require_unique
from governor.model.errors import InputError
from governor.model.packet import Packet
from governor.model.review import Judgement, ReviewerKind, Verdict
from governor.model.text import as_text
from governor.model.typed_words import plain_name, yes_or_no
from governor.packets.judgement import by_name, read_judgement
from governor.packets.loose_json import DECODER

_DIGEST_CELL = re.compile(r"[,;\t|]\W?(blake3:)?[0-9a-f]{64}", re.IGNORECASE)
_NAME_CHARS = 100
_HEADING = ("packet", "reviewer", "reviewer_kind")
_OF_ITEM = (
    "winner",
    "baseline_guess",
    "material_improvement",
    "supported_scope",
    "correctable_hypothesis",
    "notes",
)
_KINDS: dict[str, ReviewerKind] = {
    "person": "person",
    "human": "person",
    "model": "model",
    "unstated": "unstated",
}


class ParsedVerdict(NamedTuple):
    """A verdict as it was read. `bound` is false where a one-pair verdict named no packet."""

    verdict: Verdict
    bound: bool


def read_verdict(data: bytes, name: object, packets: Mapping[str, Packet]) -> ParsedVerdict:
    """Parse the file of that name. It must answer one of `packets`, which go by their digests."""
    text = _unfenced(as_text(data, name).strip())
    try:
        if text.startswith(("{", "[")) or str(name).lower().endswith(".json"):
            return _from_json(text, packets)
        return _from_csv(text, packets)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    except RecursionError:
        raise InputError(f"{name}: nested too deeply") from None


def _unfenced(text: str) -> str:
    """Return what a Markdown fence holds. If rows of a table lie outside it, it is only a note."""
    fence = re.search(r"^```\w* *\n(.*)\n```", text, re.DOTALL | re.MULTILINE)
    if fence is None:
        return text
    outside = text[: fence.start()] + text[fence.end() :]
    return text if _DIGEST_CELL.search(outside) else fence[1].strip()


def _from_json(text: str, packets: Mapping[str, Packet]) -> ParsedVerdict:
    try:
        loaded = DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON: {error}") from None
    fields = by_name(loaded, (*_HEADING, "items", "withdrawn", *Judgement.__struct_fields__), "key")
    heading = {key: str(fields.pop(key)) for key in _HEADING if key in fields}
    bound = "packet" in heading
    if not bound and len(packets) == 1 and next(iter(packets.values())).screen:
        heading["packet"] = next(iter(packets))
    digest = _packet_digest(heading, packets)
    withdrawn = fields.pop("withdrawn", [])
    if not isinstance(withdrawn, list):
        raise ValueError('expected a list of item ids under "withdrawn"')
    only_withdraws = withdrawn and not fields
    entries = {} if only_withdraws else _json_entries(fields, packets[digest])
    verdict = _verdict(heading, digest, packets[digest], entries, list(map(_item_id, withdrawn)))
    return ParsedVerdict(verdict, bound)


def _json_entries(fields: dict[str, object], packet: Packet) -> dict[str, object]:
    """Return each item's entry by its id. A packet's only item may be answered at the top level."""
    entries = fields.pop("items", None)
    if entries is None and len(packet.items) == 1:
        entries = [{"item": packet.items[0].id} | fields]
    elif fields or not isinstance(entries, list):
        raise ValueError('expected a list under "items", as in the template')
    named = [by_name(entry, Judgement.__struct_fields__, "key") for entry in entries]
    ids = [_item_id(entry.get("item", "")) for entry in named]
    require_unique("item", ids)
    return dict(zip(ids, named, strict=True))


def _item_id(given: object) -> str:
    return str(given).strip().lower()


def _from_csv(text: str, packets: Mapping[str, Packet]) -> ParsedVerdict:
    lines = read_table(text, ("packet", "item"))
    heading: dict[str, str] = {}
    for line in lines:
        for key in _HEADING:
            _take_shared(heading, key, line)
    digest = _packet_digest(heading, packets)
    packet = packets[digest]
    by_item: dict[str, list[CsvRow]] = {}
    for line in lines:
        by_item.setdefault(line.cells["item"].lower(), []).append(line)
    entries = {item: _csv_entry(rows, packet) for item, rows in by_item.items()}
    withdrawn = [line.cells["item"].lower() for line in lines if _is_withdrawn(line)]
    return ParsedVerdict(_verdict(heading, digest, packet, entries, withdrawn), bound=True)


def _is_withdrawn(line: CsvRow) -> bool:
    try:
        return yes_or_no(line.cells.get("withdrawn") or "no")
    except ValueError as error:
        raise ValueError(f"line {line.number}: withdrawn: {error}") from None


def _csv_entry(lines: list[CsvRow], packet: Packet) -> dict[str, object]:
    """Return an item's rows, one for each output, in the shape of its JSON."""
    shared: dict[str, str] = {}
    scores: dict[str, dict[str, str]] = {}
    checklist: dict[str, dict[str, str]] = {}
    flags: dict[str, str] = {}
    dimensions = {plain_name(name) for name in packet.dimensions}
    for line in lines:
        label = line.cells.get("output", "").upper()
        if label in flags:
            raise ValueError(f"line {line.number}: item {line.cells['item']} is there twice")
        flags[label] = line.cells.get("flags", "")
        for column, cell in line.cells.items():
            if not cell or column in (*_HEADING, "item", "output", "flags"):
                continue
            if column == "notes":
                shared[column] = f"{shared.get(column, '')}\n{cell}".strip()
            elif column in _OF_ITEM:
                _take_shared(shared, column, line)
            elif re.fullmatch(r"check_\d+", column):
                checklist.setdefault(label, {})[column.removeprefix("check_")] = cell
            elif column.startswith("score_") or column in dimensions:
                name = column if column in dimensions else column.removeprefix("score_")
                scores.setdefault(label, {})[name] = cell
    return {**shared, "scores": scores, "checklist": checklist, "flags": flags}


def _take_shared(values: dict[str, str], column: str, line: CsvRow) -> None:
    """Note a value that several rows share. It may stand in any or all of them, but must agree."""
    cell = line.cells.get(column)
    if not cell:
        return
    earlier = values.setdefault(column, cell)
    if earlier.lower() != cell.lower():
        raise ValueError(f'line {line.number}: {column} is "{cell}" here, "{earlier}" above')


def _packet_digest(heading: Mapping[str, str], packets: Mapping[str, Packet]) -> str:
    if "packet" not in heading:
        raise ValueError("it names no packet; start from the packet's verdict template")
    digest = "blake3:" + heading["packet"].strip().lower().removeprefix("blake3:")
    if digest not in packets:
        raise ValueError(f"it answers the packet {digest}, which is not this run's")
    return digest


def _verdict(
    heading: Mapping[str, str],
    digest: str,
    packet: Packet,
    entries: Mapping[str, object],
    withdrawn: list[str],
) -> Verdict:
    """Check each entry against its item. What the file still says of a withdrawn one is ignored."""
    items = {item.id: item for item in packet.items}
    judgements = []
    for name, entry in {**entries, **dict.fromkeys(withdrawn)}.items():
        if name not in items:
            raise ValueError(f'the packet has no item "{name}"')
        try:
            judgement = read_judgement(entry, packet, items[name])
        except ValueError as error:
            raise ValueError(f"item {name}: {error}") from None
        if judgement:
            judgements.append(judgement)
    if not judgements and not withdrawn:
        raise ValueError("no item has a verdict; is this still the blank template?")
    return Verdict(
        packet=digest,
        items=tuple(judgements),
        reviewer_kind=_reviewer_kind(heading.get("reviewer_kind", "unstated")),
        reviewer=_reviewer_name(heading.get("reviewer", packet.reviewer)),
        withdrawn=tuple(dict.fromkeys(withdrawn)),
    )


def _reviewer_kind(given: str) -> ReviewerKind:
    kind = _KINDS.get(given.strip().lower())
    if kind is None:
        raise ValueError('reviewer_kind must be "person" or "model"')
    return kind


def _reviewer_name(given: str) -> str:
    name = " ".join(given.split())
    if not name.isprintable() or len(name) > _NAME_CHARS:
        raise ValueError(f"reviewer must be a name of at most {_NAME_CHARS} printable characters")
    return name
