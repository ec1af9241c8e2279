"""Reads a verdict file, JSON or CSV, and binds it to the packet that it answers."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from governor.decision.judgement import by_name, read_judgement
from governor.formats.csv_table import CsvRow, read_table
from governor.model.codec import require_unique
from governor.model.errors import InputError
from governor.model.review import Judgement, Packet, ReviewerKind, Verdict
from governor.model.text import as_text, plain_name, yes_or_no
from governor.packets.loose_json import DECODER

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
    """`bound` is false where a one-pair verdict named no packet."""

    verdict: Verdict
    bound: bool


def read_verdict(data: bytes, name: object, packets: Mapping[str, Packet]) -> ParsedVerdict:
    """`packets` are the run's packets for people, by digest."""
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
    """Where the rows of a table lie outside the fence, it is part of a note."""
    fence = re.search(r"^```\w* *\n(.*)\n```", text, re.DOTALL | re.MULTILINE)
    outside = text[: fence.start()] + text[fence.end() :] if fence else ""
    in_table = re.search(r"[,;\t|]\W?(blake3:)?[0-9a-f]{64}", outside, re.IGNORECASE)
    return fence[1].strip() if fence and not in_table else text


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
    packet = _packet(heading, packets)
    if not isinstance(withdrawn := fields.pop("withdrawn", []), list):
        raise ValueError('expected a list of item ids under "withdrawn"')
    entries = fields.pop("items", [] if withdrawn and not fields else None)
    if entries is None and len(packet.items) == 1:
        entries = [{"item": packet.items[0].id} | fields]
    elif fields or not isinstance(entries, list):
        raise ValueError('expected a list under "items", as in the template')
    named = [by_name(entry, Judgement.__struct_fields__, "key") for entry in entries]
    ids = [str(entry.get("item", "")).strip().lower() for entry in named]
    require_unique("item", ids)
    taken_back = [str(item).strip().lower() for item in withdrawn]
    return ParsedVerdict(
        _verdict(heading, packet, dict(zip(ids, named, strict=True)), taken_back), bound
    )


def _from_csv(text: str, packets: Mapping[str, Packet]) -> ParsedVerdict:
    lines = read_table(text, ("packet", "item"))
    heading: dict[str, str] = {}
    for line in lines:
        for key in _HEADING:
            _agree(heading, key, line)
    packet = _packet(heading, packets)
    by_item: dict[str, list[CsvRow]] = {}
    for line in lines:
        by_item.setdefault(line.cells["item"].lower(), []).append(line)
    entries = {item: _entry(own, packet) for item, own in by_item.items()}
    withdrawn = [line.cells["item"].lower() for line in lines if _is_withdrawn(line)]
    return ParsedVerdict(_verdict(heading, packet, entries, withdrawn), True)


def _is_withdrawn(line: CsvRow) -> bool:
    try:
        return yes_or_no(line.cells.get("withdrawn") or "no")
    except ValueError as error:
        raise ValueError(f"line {line.number}: withdrawn: {error}") from None


def _entry(lines: list[CsvRow], packet: Packet) -> dict[str, object]:
    """An item's rows, one for each output, in the shape of its JSON."""
    shared: dict[str, str] = {}
    scores: dict[str, dict[str, str]] = {}
    checklist: dict[str, dict[str, str]] = {}
    flags: dict[str, str] = {}
    dimensions = {plain_name(name) for name in packet.dimensions}
    for line in lines:
        if (label := line.cells.get("output", "").upper()) in flags:
            raise ValueError(f"line {line.number}: item {line.cells['item']} is there twice")
        flags[label] = line.cells.get("flags", "")
        for column, cell in line.cells.items():
            if not cell or column in (*_HEADING, "item", "output", "flags"):
                continue
            if column == "notes":
                shared[column] = f"{shared.get(column, '')}\n{cell}".strip()
            elif column in _OF_ITEM:
                _agree(shared, column, line)
            elif re.fullmatch(r"check_\d+", column):
                checklist.setdefault(label, {})[column.removeprefix("check_")] = cell
            elif column.startswith("score_") or column in dimensions:
                name = column if column in dimensions else column.removeprefix("score_")
                scores.setdefault(label, {})[name] = cell
    return {**shared, "scores": scores, "checklist": checklist, "flags": flags}


def _agree(values: dict[str, str], column: str, line: CsvRow) -> None:
    """A value that several rows share may stand in any or all of them."""
    if (cell := line.cells.get(column)) and values.setdefault(column, cell).lower() != cell.lower():
        raise ValueError(f'line {line.number}: {column} is "{cell}" here, "{values[column]}" above')


def _packet(heading: dict[str, str], packets: Mapping[str, Packet]) -> Packet:
    if "packet" not in heading:
        raise ValueError("it names no packet; start from the packet's verdict template")
    heading["packet"] = "blake3:" + heading["packet"].strip().lower().removeprefix("blake3:")
    if heading["packet"] not in packets:
        raise ValueError(f"it answers the packet {heading['packet']}, which is not this run's")
    return packets[heading["packet"]]


def _verdict(
    heading: dict[str, str], packet: Packet, entries: Mapping[str, object], withdrawn: list[str]
) -> Verdict:
    """What the file still says of a withdrawn item is passed over."""
    items, judgements = {item.id: item for item in packet.items}, []
    for name, entry in {**entries, **dict.fromkeys(withdrawn)}.items():
        if name not in items:
            raise ValueError(f'the packet has no item "{name}"')
        try:
            judgements.append(read_judgement(entry, packet, items[name]))
        except ValueError as error:
            raise ValueError(f"item {name}: {error}") from None
    if not any(judgements) and not withdrawn:
        raise ValueError("no item has a verdict; is this still the blank template?")
    if (kind := _KINDS.get(heading.get("reviewer_kind", "unstated").strip().lower())) is None:
        raise ValueError('reviewer_kind must be "person" or "model"')
    reviewer = " ".join(heading.get("reviewer", packet.reviewer).split())
    if not reviewer.isprintable() or len(reviewer) > 100:
        raise ValueError("reviewer must be a name of at most 100 printable characters")
    given = tuple(filter(None, judgements))
    return Verdict(heading["packet"], given, reviewer, kind, tuple(dict.fromkeys(withdrawn)))
