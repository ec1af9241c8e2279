"""What a judge is given of an output's files, and what follows from those it could not see."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import UNSET
from msgspec.structs import asdict, replace

from governor.model import limits
from governor.model.agent import Agent
from governor.model.review import CUT, Item, Judgement, Output, Picture, ShownFile
from governor.packets.shown_files import DOCUMENTS, PICTURES, TEXTS
from governor.seal.memory import Writable
from governor.seal.tree import EMPTY, FILE, Entry, graft

Sight = Literal["text", "pictures", "files"]

_PICTURE_BYTES = 3 * limits.MIB  # As base64, under the 5 MB that providers take.
_INSTRUCTIONS = ("agents.md", "agents.override.md", "claude.md", "claude.local.md", "skill.md")


class JudgeFile(NamedTuple):
    """One file of the judge's workspace, made from the shown file at index `source`."""

    place: str
    data: bytes
    source: int
    mime: str | None = None
    """Set for a picture."""
    adds: bool = True
    """Whether it holds anything that the prompt does not."""


def sight_of(judge: Agent | None) -> Sight:
    if judge and judge.has_tools:
        return "files"
    return "pictures" if judge and judge.traits.takes_pictures else "text"


def given_of(label: str, output: Output, sight: Sight) -> list[JudgeFile]:
    every = [
        each
        for index, file in enumerate(output.shown or ())
        for each in _given(label, index, file, output)
    ]
    if sight == "files":
        return every
    pictures = [each for each in every if each.mime and len(each.data) <= _PICTURE_BYTES]
    return pictures[:PICTURES] if sight == "pictures" else []


def _given(label: str, index: int, file: ShownFile, output: Output) -> Iterator[JudgeFile]:
    place = "/".join(["outputs", label, *map(_inert, filter(None, file.path.split("/")))])
    if file.data is not None:
        yield JudgeFile(place, file.data, index, file.mime if file.media == "image" else None)
    elif file.text is not None and file.media in TEXTS:
        yield JudgeFile(
            place, file.text.encode(), index, adds=not file.cut and _is_cut(file, output)
        )
    pictures: list[Picture] = [picture for view in file.views for picture in view.pictures]
    for number, (mime, data) in enumerate(((p.mime, p.data) for p in pictures), 1):
        name = f"{index + 1}-{number}.{mime.rpartition('/')[2]}"
        yield JudgeFile(f"views/{label}/{name}", data, index, mime)


def _inert(name: str) -> str:
    """A name that no CLI takes for its own settings or instructions."""
    name = name.encode()[-200:].decode(errors="ignore")
    if name.lower() in _INSTRUCTIONS:
        return f"{name}.txt"
    return f"_{name}" if name.startswith(".") else name


def all_given(item: Item, sight: Sight) -> list[JudgeFile]:
    return [each for at, output in item.outputs.items() for each in given_of(at, output, sight)]


def workspace_of(batch: Writable, given: list[JudgeFile]) -> str:
    entries = {
        each.place.encode(): Entry(FILE, 0o644, len(each.data), batch.put(each.data))
        for each in given
    }
    return graft(batch, EMPTY, entries) if entries else EMPTY


def material_of(label: str, output: Output, sight: Sight) -> dict[str, object]:
    """The output as the prompt holds it. A text file that no case names is there by its diff."""
    fields = {name: value for name, value in asdict(output).items() if value is not UNSET}
    fields.pop("shown", None)
    given, texts, shown = given_of(label, output, sight), dict(output.files), []
    for index, file in enumerate(output.shown or ()):
        if _is_in_prompt(file, output):
            texts[file.path] = file.text or ""
        views = [
            {"name": view.name, "text": view.text, "cut": view.cut, "problem": view.problem}
            for view in file.views
        ]
        places = [each.place for each in given if each.source == index]
        facts = {"problem": file.problem, "given_as": places, "views": views}
        if file.media not in TEXTS or any(facts.values()):
            shown.append({"path": file.path} | {key: v for key, v in facts.items() if v})
    return fields | {"files": texts} | ({"shown": shown} if shown else {})


def _is_in_prompt(file: ShownFile, output: Output) -> bool:
    """Beside the diff."""
    if file.text is None or file.media not in TEXTS:
        return file.text is not None
    is_compared = any(a.path == file.path and a.added is not UNSET for a in output.artifacts)
    return file.path in output.files or not is_compared


def may_not_see(item: Item) -> bool:
    """Whether the prompt lacks some of what an output's agent made or did."""
    return any(
        output.cut
        or output.actions is UNSET
        or any(f.written and f.media not in TEXTS for f in output.shown)
        for output in item.outputs.values()
        if output.shown is not UNSET
    )


def with_unseen_missing(
    judgement: Judgement, item: Item, sight: Sight, got_pictures: bool
) -> Judgement:
    """A "no" about an output that the judge saw only in part is missing. So are the ranking and
    the scores of one with a file that it did not see at all.
    """
    sight = "text" if sight == "pictures" and not got_pictures else sight
    checklist, scores, winner = dict(judgement.checklist), dict(judgement.scores), judgement.winner
    for label, output in item.outputs.items():
        unseen, partly = _unseen(label, output, sight)
        is_all = len(unseen) == sum(file.written for file in output.shown or ())
        is_blind = any(is_all or f.media != "other" or _names(item.task, f) for f in unseen)
        if is_blind:
            winner = None
            scores.pop(label, None)
        is_short = is_blind or "answer" in output.cut or "actions" in output.cut
        is_short |= "files" in output.cut and "diff" in output.cut
        is_short |= any(f.media in DOCUMENTS or _names(item.task, f) for f in partly)
        for number, said in checklist.get(label, {}).items():
            named = any(_names(item.checklist[number], file) for file in unseen + partly)
            if said is False and (is_short or named):
                checklist[label] = checklist[label] | {number: None}
    return replace(judgement, checklist=checklist, scores=scores, winner=winner)


def _unseen(label: str, output: Output, sight: Sight) -> tuple[list[ShownFile], list[ShownFile]]:
    """The files of which the judge got nothing, and those of which it got only a part."""
    given = {each.source for each in given_of(label, output, sight) if each.adds}
    unseen, partly = [], []
    for index, file in enumerate(output.shown or ()):
        is_readable = not file.cut or (file.data is not None and file.media in TEXTS)
        if not file.written or (index in given and is_readable):
            continue
        if file.text is None and not any(view.text.strip() for view in file.views):
            unseen.append(file)
        elif _is_cut(file, output) or any(v.cut or v.pictures or v.problem for v in file.views):
            partly.append(file)
    return unseen, partly


def _is_cut(file: ShownFile, output: Output) -> bool:
    if _is_in_prompt(file, output):
        return file.cut
    own = output.diff.partition(f"\n+++ b/{file.path}\n")[2].partition("\n+++ ")[0]
    return f"{CUT}\n" in own or "\\ cut: " in own


def _names(text: str, file: ShownFile) -> bool:
    """Whether the text has the file's name, with or without its extension, or that alone."""
    stem, extension = posixpath.splitext(posixpath.basename(file.path))
    words = [re.escape(word) for word in (stem, extension[1:]) if word]
    return bool(re.search(rf"(?<![^\W_])(?:{'|'.join(words)})(?![^\W_])", text, re.IGNORECASE))
