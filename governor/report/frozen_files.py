"""For an approver: the text of what a run gives its agent, and how it changed since the last run."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from governor.decision.starts import entry_of
from governor.model.frozen import Frozen
from governor.model.markdown import bullets, escaped, fenced
from governor.model.skill_md import SKILL_FILE
from governor.model.text import counted
from governor.packets.diffs import file_diff, text_of
from governor.plans.differences import differences
from governor.seal.store import Objects
from governor.seal.tree import FOLDER, Entry, shown, walk
from governor.seal.tree_pairs import changes
from governor.state.run import Run

_MOST_CHARACTERS = 60_000
_MOST_FILES_LISTED = 50
_FIRST_TAG_CHARACTER = "\U000e0000"
_TITLES = {
    "skill": "Skill",
    "plugin": "Plugin",
    "subagent": "Subagent",
    "file": "Arm file",
    "tools": "Agent's file",
}
_HOW_TO_SEE_ALL = "`governor approve --unpack DIR` writes every file out."


class ShownInput(NamedTuple):
    """A frozen input that instructs or runs the agent. `entry` is its file or folder."""

    key: str
    title: str
    entry: Entry


class Change(NamedTuple):
    """A file before and after. None means that it is absent."""

    path: bytes
    before: Entry | None
    after: Entry | None


def shown_inputs(frozen: Frozen) -> Iterator[ShownInput]:
    """Yield each input that instructs or runs the agent."""
    for key, given in frozen.inputs.items():
        role, _, source = key.partition(":")
        is_whole_tools_folder = role == "tools" and ":" not in source
        if role not in _TITLES or is_whole_tools_folder:
            continue
        label = source.rpartition(":")[2]
        if label == "." and given.name:
            label = given.name
        yield ShownInput(key, f"{_TITLES[role]} {label}", entry_of(given))


def files_section(objects: Objects, frozen: Frozen) -> Iterator[str]:
    """Yield Markdown with the text of each input, as far as it fits."""
    for given in shown_inputs(frozen):
        yield f"## {escaped(given.title)}"
        room = _MOST_CHARACTERS
        left_out = []
        for path, entry in _files_of(objects, given.entry):
            text = text_of(objects, entry, room)
            if text is None:
                left_out.append(f"{shown(path) or given.title}: {counted(entry.size, 'byte')}")
                continue
            room -= len(text)
            if path:
                yield f"### {escaped(_visible(shown(path)))}"
            yield fenced(_visible(text))
        if left_out:
            files = counted(len(left_out), "file")
            yield f"**Not shown, being too long or no text: {files}.** {_HOW_TO_SEE_ALL}"
            yield bullets(left_out[:_MOST_FILES_LISTED])


def changes_section(objects: Objects, last: Run, run: Run) -> Iterator[str]:
    """Yield Markdown with the settings and the files that differ from the last run's."""
    yield f"## Changes since run {escaped(last.id)}"
    yield bullets(differences(last.frozen, run.frozen)) or "None."
    earlier = {given.key: given.entry for given in shown_inputs(last.frozen)}
    earlier_skills = {
        skill.name: entry_of(skill) for arm in last.plan.arms for skill in last.frozen.skills(arm)
    }
    for given in shown_inputs(run.frozen):
        before = earlier.get(given.key)
        if before is None and given.key.startswith("skill:"):  # It may have moved.
            before = earlier_skills.get(run.frozen.inputs[given.key].name)
        if before is not None and before != given.entry:
            yield f"### {escaped(given.title)}"
            yield diff_block(objects, _changes_of(objects, before, given.entry))


def file_changes(objects: Objects, before: str, after: str) -> list[Change]:
    """Return the files that differ between two trees, as git would see them."""
    found = []
    for path, old, new in changes(objects, before, after):
        change = Change(path, _as_git_keeps_it(old), _as_git_keeps_it(new))
        if change.before != change.after:
            found.append(change)
    return found


def diff_block(objects: Objects, changed: list[Change]) -> str:
    """Return the changes as a diff in Markdown, cut if it is long."""
    diff = ""
    for change in changed:
        name = shown(change.path).replace("\n", "\\n")
        diff += file_diff(objects, name, change.before, change.after)
        if len(diff) > _MOST_CHARACTERS:
            start = fenced(_visible(diff[:_MOST_CHARACTERS]), "diff")
            return f"{start}\n\n**The diff is cut.** {_HOW_TO_SEE_ALL}"
    return fenced(_visible(diff), "diff") if diff else "No file's contents changed."


def _files_of(objects: Objects, top: Entry) -> list[tuple[bytes, Entry]]:
    """Return the files in a folder with SKILL.md first, or a single file with no path."""
    if top.kind != FOLDER:
        return [(b"", top)]
    files = [(path, entry) for path, entry in walk(objects, top.digest) if entry.kind != FOLDER]
    return sorted(files, key=lambda file: file[0] != SKILL_FILE.encode())


def _changes_of(objects: Objects, before: Entry, after: Entry) -> list[Change]:
    if before.kind == after.kind == FOLDER:
        return file_changes(objects, before.digest, after.digest)
    return [Change(b"file", before, after)]


def _as_git_keeps_it(entry: Entry | None) -> Entry | None:
    """Git keeps no empty folder and, of a file's mode, only whether its owner may run it."""
    if entry is None or entry.kind == FOLDER:
        return None
    return entry._replace(mode=0o755 if entry.mode & 0o100 else 0o644)


def _visible(text: str) -> str:
    """Spell out the characters that a terminal draws as nothing, since a model reads them."""
    spelled = {}
    for character in set(text):
        if unicodedata.category(character) == "Cf" or character > _FIRST_TAG_CHARACTER:
            spelled[ord(character)] = ascii(character)[1:-1]
    return text.translate(spelled)
