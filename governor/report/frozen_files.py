"""For an approver: the text of what a run gives its agent, and how it changed since the last run."""

import unicodedata
from collections.abc import Iterator

from governor.decision.starts import entry_of
from governor.model.frozen import Frozen
from governor.model.markdown import bullets, escaped, fenced
from governor.model.skill_md import SKILL_FILE
from governor.model.text import counted
from governor.packets.diffs import file_diff, text_of
from governor.plans.differences import differences
from governor.seal.store import Objects
from governor.seal.tree import FOLDER, Entry, changes, shown, walk
from governor.state.run import Run

_CHARACTERS = 60_000
_LISTED = 50
_ROLES = {
    "skill": "Skill",
    "plugin": "Plugin",
    "subagent": "Subagent",
    "file": "Arm file",
    "tools": "Agent's file",
}
_REST = "`governor approve --unpack DIR` writes every file out."


def readable(frozen: Frozen) -> Iterator[tuple[str, str, Entry]]:
    """The key, the title and the file or folder of each input that instructs or runs the agent."""
    for key, given in frozen.inputs.items():
        role, _, source = key.partition(":")
        if role in _ROLES and (role != "tools" or ":" in source):
            label = source.rpartition(":")[2]
            label = given.name if label == "." and given.name else label
            yield key, f"{_ROLES[role]} {label}", entry_of(given)


def files_section(objects: Objects, frozen: Frozen) -> Iterator[str]:
    for _, title, top in readable(frozen):
        yield f"## {escaped(title)}"
        files = walk(objects, top.digest) if top.kind == FOLDER else [(b"", top)]
        room, left_out = _CHARACTERS, []
        for path, entry in sorted(files, key=lambda file: file[0] != SKILL_FILE.encode()):
            if entry.kind == FOLDER:
                continue
            if (text := text_of(objects, entry, room)) is None:
                left_out.append(f"{shown(path) or title}: {counted(entry.size, 'byte')}")
                continue
            room -= len(text)
            yield f"### {escaped(_visible(shown(path)))}" if path else ""
            yield fenced(_visible(text))
        if left_out:
            yield f"**Not shown, being too long or no text: {counted(len(left_out), 'file')}.** {_REST}"
            yield bullets(left_out[:_LISTED])


def changes_section(objects: Objects, last: Run, run: Run) -> Iterator[str]:
    yield f"## Changes since run {escaped(last.id)}"
    yield bullets(differences(last.frozen, run.frozen)) or "None."
    earlier = {key: entry for key, _, entry in readable(last.frozen)}
    by_name = {s.name: entry_of(s) for arm in last.plan.arms for s in last.frozen.skills(arm)}
    for key, title, now in readable(run.frozen):
        name = run.frozen.inputs[key].name if key.startswith("skill:") else None
        was = earlier.get(key) or by_name.get(name)
        if was is not None and was != now:
            yield f"### {escaped(title)}"
            yield diff_block(objects, _changed_files(objects, was, now))


Change = tuple[bytes, Entry | None, Entry | None]


def _changed_files(objects: Objects, was: Entry, now: Entry) -> list[Change]:
    if was.kind == now.kind == FOLDER:
        return file_changes(objects, was.digest, now.digest)
    return [(b"file", was, now)]


def file_changes(objects: Objects, before: str, after: str) -> list[Change]:
    """As git would see them: it keeps no empty folder, and of a mode only the owner's x."""

    def kept(entry: Entry | None) -> Entry | None:
        if entry is None or entry.kind == FOLDER:
            return None
        return entry._replace(mode=0o755 if entry.mode & 0o100 else 0o644)

    found = ((path, kept(was), kept(now)) for path, was, now in changes(objects, before, after))
    return [(path, was, now) for path, was, now in found if was != now]


def diff_block(objects: Objects, changed: list[Change]) -> str:
    diff = ""
    for path, was, now in changed:
        diff += "".join(file_diff(objects, shown(path).replace("\n", "\\n"), was, now))
        if len(diff) > _CHARACTERS:
            return f"{fenced(_visible(diff[:_CHARACTERS]), 'diff')}\n\n**The diff is cut.** {_REST}"
    return fenced(_visible(diff), "diff") if diff else "No file's contents changed."


def _visible(text: str) -> str:
    """A model reads the characters that a terminal draws as nothing, so they are spelled out."""
    unseen = (
        sign for sign in set(text) if unicodedata.category(sign) == "Cf" or sign > "\U000e0000"
    )
    return text.translate({ord(sign): ascii(sign)[1:-1] for sign in unseen})
