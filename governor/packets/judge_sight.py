"""What a judge is given of an output's files, and what follows from those it could not see."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import UNSET
from msgspec.structs import asdict, replace

from governor.model import limits
from governor.model.agent import Agent
from governor.model.packet import CUT, Item, Output, ShownFile
from governor.model.review import Judgement
from governor.packets.file_kinds import DOCUMENTS, TEXTS
from governor.seal.memory import Writable
from governor.seal.tree import EMPTY, FILE, Entry, graft

Sight = Literal["text", "pictures", "files"]
"""What a judge can be given: only its prompt, pictures with it, or a workspace of files."""

_PICTURE_BYTES = 3 * limits.MIB  # As base64, under the 5 MB that providers take.
_NAME_BYTES = 200
_INSTRUCTIONS = ("agents.md", "agents.override.md", "claude.md", "claude.local.md", "skill.md")


class JudgeFile(NamedTuple):
    """One file of the judge's workspace, made from the shown file at index `source`.

    `mime` is set for a picture. `adds` says that it holds something that the prompt does not.
    """

    place: str
    data: bytes
    source: int
    mime: str | None = None
    adds: bool = True


def sight_of(judge: Agent | None) -> Sight:
    """Return what this judge can be given."""
    if judge and judge.has_tools:
        return "files"
    return "pictures" if judge and judge.traits.takes_pictures else "text"


def all_given(item: Item, sight: Sight) -> list[JudgeFile]:
    """Return the files that go with the judge's prompt for this item."""
    return [file for label, output in item.outputs.items() for file in _given(label, output, sight)]


def workspace_of(batch: Writable, given: list[JudgeFile]) -> str:
    """Store the files, and return the tree that holds them."""
    entries = {
        file.place.encode(): Entry(FILE, 0o644, len(file.data), batch.put(file.data))
        for file in given
    }
    return graft(batch, EMPTY, entries) if entries else EMPTY


def material_of(label: str, output: Output, sight: Sight) -> dict[str, object]:
    """Return the output as the prompt holds it.

    `files` has each text that the diff does not give, and `shown` what else is known of a file.
    """
    material = {name: value for name, value in asdict(output).items() if value is not UNSET}
    material.pop("shown", None)
    given = _given(label, output, sight)
    texts = dict(output.files)
    described = []
    for index, file in enumerate(output.shown or ()):
        if _is_in_prompt(file, output):
            texts[file.path] = file.text or ""
        facts = _facts(file, [each.place for each in given if each.source == index])
        if facts or file.media not in TEXTS:
            described.append({"path": file.path, **facts})
    material["files"] = texts
    if described:
        material["shown"] = described
    return material


def may_not_see(item: Item) -> bool:
    """Whether the prompt lacks some of what an output's agent made or did."""
    for output in item.outputs.values():
        if output.shown is UNSET:
            continue
        if output.cut or output.actions is UNSET:
            return True
        if any(file.is_sound and file.media not in TEXTS for file in output.shown):
            return True
    return False


def with_unseen_settled(
    judgement: Judgement, item: Item, sight: Sight, got_pictures: bool
) -> Judgement:
    """Return the judgement without the answers that rest on what the judge was not shown.

    A "no" about an output that it saw only in part becomes missing. So do the ranking and the
    scores of an output with a file that it did not see at all. A broken file has been seen, so an
    "unseen" about it, or about one that was never written, becomes "no".
    """
    if sight == "pictures" and not got_pictures:
        sight = "text"
    winner = judgement.winner
    scores = dict(judgement.scores)
    checklist = dict(judgement.checklist)
    for label, output in item.outputs.items():
        gaps = _Gaps(item.task, output, _given(label, output, sight))
        if gaps.hide_the_work():
            winner = None
            scores.pop(label, None)
        for number, is_met in checklist.get(label, {}).items():
            if is_met is False and gaps.may_hide(item.checklist[number]):
                checklist[label] = checklist[label] | {number: None}
            elif is_met is None and gaps.is_about_a_failure(item.checklist[number]):
                checklist[label] = checklist[label] | {number: False}
    return replace(judgement, checklist=checklist, scores=scores, winner=winner)


class _Gaps:
    """The files of one output of which the judge got nothing, and those of which it got a part."""

    def __init__(self, task: str, output: Output, given: list[JudgeFile]) -> None:
        self._task = task
        self._output = output
        self._files = output.shown or ()
        self._unseen: list[ShownFile] = []
        self._partly_seen: list[ShownFile] = []
        in_workspace = {file.source for file in given if file.adds}
        for index, file in enumerate(self._files):
            is_whole = not file.cut or (file.data is not None and file.media in TEXTS)
            if not file.is_sound or (index in in_workspace and is_whole):
                continue
            if file.text is None and not any(view.text.strip() for view in file.views):
                self._unseen.append(file)
            elif _is_cut(file, output) or any(v.cut or v.pictures or v.problem for v in file.views):
                self._partly_seen.append(file)

    def hide_the_work(self) -> bool:
        """Whether an unseen file is a result, and not just a by-product such as a compiled file."""
        is_all_unseen = len(self._unseen) == sum(file.written for file in self._files)
        return any(
            is_all_unseen or file.media != "other" or _names(self._task, file)
            for file in self._unseen
        )

    def is_about_a_failure(self, line: str) -> bool:
        """Whether a file that is broken or not written is why the judge could not answer the line."""
        failed = [file for file in self._files if not file.is_sound]
        if not failed or self.may_hide(line):
            return False
        if any(_names(line, file) for file in failed):
            return True
        if any(file.is_sound and _names(line, file) for file in self._files):
            return False
        return len(failed) == len(self._files) or any(_names(self._task, file) for file in failed)

    def may_hide(self, line: str) -> bool:
        """Whether what the judge did not see could have met this line of the checklist."""
        if any(_names(line, file) for file in (*self._unseen, *self._partly_seen)):
            return True
        if any(file.broken and _names(line, file) for file in self._files):
            return False
        cut = self._output.cut
        if "answer" in cut or "actions" in cut or ("files" in cut and "diff" in cut):
            return True
        return self.hide_the_work() or any(
            file.media in DOCUMENTS or _names(self._task, file) for file in self._partly_seen
        )


def _given(label: str, output: Output, sight: Sight) -> list[JudgeFile]:
    if sight == "text":
        return []
    files: list[JudgeFile] = []
    for index, file in enumerate(output.shown or ()):
        files += _judge_files(label, index, file, output)
    if sight == "files":
        return files
    pictures = [file for file in files if file.mime and len(file.data) <= _PICTURE_BYTES]
    return pictures[: limits.PICTURES]


def _judge_files(label: str, index: int, file: ShownFile, output: Output) -> Iterator[JudgeFile]:
    """Yield the file itself, if the packet holds it, and then the pictures of its views."""
    names = [_harmless_name(name) for name in file.path.split("/") if name]
    place = "/".join(["outputs", label, *names])
    if file.data is not None:
        yield JudgeFile(place, file.data, index, file.mime if file.media == "image" else None)
    elif file.text is not None and file.media in TEXTS:
        adds = not file.cut and _is_cut(file, output)
        yield JudgeFile(place, file.text.encode(), index, adds=adds)
    pictures = [picture for view in file.views for picture in view.pictures]
    for number, picture in enumerate(pictures, 1):
        name = f"{index + 1}-{number}.{picture.mime.removeprefix('image/')}"
        yield JudgeFile(f"views/{label}/{name}", picture.data, index, picture.mime)


def _harmless_name(name: str) -> str:
    """Return a name that no CLI takes for its own settings or instructions."""
    name = name.encode()[-_NAME_BYTES:].decode(errors="ignore")
    if name.lower() in _INSTRUCTIONS:
        return f"{name}.txt"
    return f"_{name}" if name.startswith(".") else name


def _facts(file: ShownFile, places: list[str]) -> dict[str, object]:
    """Return what the judge is told of a file beside its text, without the empty entries."""
    views = [
        {"name": view.name, "text": view.text, "cut": view.cut, "problem": view.problem}
        for view in file.views
    ]
    facts = {"broken": file.broken, "problem": file.problem, "given_as": places, "views": views}
    return {key: value for key, value in facts.items() if value}


def _is_in_prompt(file: ShownFile, output: Output) -> bool:
    """Whether the prompt has the file's text. A text file that no case names has only its diff."""
    if file.text is None:
        return False
    if file.media not in TEXTS or file.path in output.files:
        return True
    return not any(each.path == file.path and each.added is not UNSET for each in output.artifacts)


def _is_cut(file: ShownFile, output: Output) -> bool:
    """Whether the prompt has only the start of the file's text, or of its diff."""
    if _is_in_prompt(file, output):
        return file.cut
    diff = output.diff.partition(f"\n+++ b/{file.path}\n")[2].partition("\n+++ ")[0]
    return f"{CUT}\n" in diff or "\\ cut: " in diff


def _names(text: str, file: ShownFile) -> bool:
    """Whether the text has the file's name without its extension, or the extension alone."""
    stem, extension = posixpath.splitext(posixpath.basename(file.path))
    words = [re.escape(word) for word in (stem, extension[1:]) if word]
    return bool(re.search(rf"(?<![^\W_])(?:{'|'.join(words)})(?![^\W_])", text, re.IGNORECASE))
