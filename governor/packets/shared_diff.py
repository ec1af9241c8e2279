"""The diff of format 2, whose limit is shared between the files, source first."""

import difflib
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from governor.model import limits
from governor.model.review import Artifact
from governor.packets.blind_text import NO_TERMS, Cleaner
from governor.packets.diffs import Changes, lines_of, text_of, work
from governor.packets.ignored import IgnoredInTree
from governor.seal.store import Objects
from governor.seal.tree import FOLDER, KIND_NAMES, Entry, shown

_FILE_BYTES = 8 * limits.MIB
_MATCHED_LINES = 2000  # difflib takes quadratic time or worse
_GENERATED = re.compile(
    rb"(?:[.-]lock(?:\.json|\.yaml|b)?|\.min\.(?:js|css)|\.map|\.log|go\.sum|shrinkwrap\.json)$"
    rb"|(?:^|/)(?:dist|build|target|vendor|coverage|node_modules|\.?venv)(?:/|$)"
)


class _Hunk(NamedTuple):
    old: int
    new: int
    lines: list[str]


class _FileDiff(NamedTuple):
    """`hunks` may be only the first ones. `counts` are the lines added and removed in all."""

    head: str
    hunks: list[_Hunk]
    counts: tuple[int, int] | None
    size: int


def is_generated(path: bytes) -> bool:
    return bool(_GENERATED.search(path))


def shares(sizes: Sequence[int], limit: int) -> list[int]:
    """Each gets an equal share of the limit, and what a small one leaves goes to the others."""
    given = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        given[index] = min(sizes[index], limit // (len(sizes) - done))
        limit -= given[index]
    return given


def shared_diff(
    objects: Objects,
    before: str | None,
    after: str | None,
    leave_out: tuple[bytes, ...],
    limit: int,
    cleaner: Cleaner | None = None,
    most: int = 500,
) -> Changes:
    """Generated and ignored files come last, and share a tenth of the limit at most."""
    cleaner = cleaner or Cleaner(NO_TERMS, marked=False)
    ignored = IgnoredInTree(objects, after)
    every = [
        (is_generated(path) or ignored(path), path, was, now)
        for path, was, now in work(objects, before, after, leave_out)
    ]
    every.sort(key=lambda change: change[0])
    artifacts, tiers = [], (list[_FileDiff](), list[_FileDiff]())
    for is_late, path, was, now in every[:most]:
        name, entries = cleaner.name(shown(path)), [entry for entry in (now, was) if entry]
        change = "changed" if was and now else "added" if now else "removed"
        counts: tuple[int, ...] = ()
        if any(entry.kind != FOLDER for entry in entries):
            tiers[is_late].append(own := _file_diff(objects, name, was, now, limit, cleaner))
            counts = own.counts or ()
        artifacts.append(Artifact(name, change, KIND_NAMES[entries[0].kind], *counts))  # type: ignore[arg-type]
    first = shares([own.size for own in tiers[0]], limit)
    late = shares([own.size for own in tiers[1]], min(limit - sum(first), limit // 10))
    given = list(zip(tiers[0] + tiers[1], first + late, strict=True))
    diff = "".join(part for own, share in given for part in _written(own, share, cleaner.line))
    cut = len(every) > most or any(share < own.size for own, share in given)
    return Changes(diff, tuple(artifacts), cut)


def _file_diff(
    objects: Objects, name: str, was: Entry | None, now: Entry | None, limit: int, cleaner: Cleaner
) -> _FileDiff:
    name = name.replace("\n", "\\n")
    head = f"--- {f'a/{name}' if was else '/dev/null'}\n+++ {f'b/{name}' if now else '/dev/null'}\n"
    if was and now and was.mode != now.mode:
        head += f"\\ mode {was.mode:o} became {now.mode:o}\n"
    texts = text_of(objects, was, _FILE_BYTES), text_of(objects, now, _FILE_BYTES)
    # A PDF may hold no NUL. Its source says little, but for who made it and when.
    if texts[0] is None or texts[1] is None or any(t and t.startswith("%PDF-") for t in texts):
        return _FileDiff(head + "\\ not text, or too large to compare\n", [], None, 0)
    text = cleaner.thinned(texts[1], texts[0]) if len(texts[1]) <= limit else texts[1]
    old, new = lines_of(texts[0]), lines_of(text)
    hunks, signs, size = [], Counter[str](), 0
    for group in _Matcher(old, new).get_grouped_opcodes():
        hunk = _Hunk(group[0][1], group[0][3], [])
        hunks += [hunk] if size <= limit else []
        for tag, low, high, start, end in group:
            sides = [("-", old[low:high]), ("+", new[start:end])]
            for sign, lines in [(" ", old[low:high])] if tag == "equal" else sides:
                signs[sign] += len(lines)
                for line in lines:
                    if size <= limit:
                        hunk.lines.append(sign + line[: 2 * limit])
                    size += 1 + len(line)
    return _FileDiff(head, hunks, (signs["+"], signs["-"]), size)


def _written(own: _FileDiff, share: int, clean: Callable[[str], str]) -> Iterator[str]:
    """A hunk's header counts the lines that are shown, and a last line gives the whole count."""
    yield own.head
    left = share
    for hunk in own.hunks:
        lines = []
        for line in hunk.lines:
            if len(line) <= left:
                lines.append(line[0] + clean(line[1:]))
            elif left > 200:
                lines.append(line[0] + clean(line[1:])[: left - 3].split("\n")[0] + " …\n")
            if (left := left - len(line)) <= 0:
                break
        if lines:
            old, new = (sum(line[0] in signs for line in lines) for signs in (" -", " +"))
            yield f"@@ -{_range(hunk.old, old)} +{_range(hunk.new, new)} @@\n"
            yield from lines
        if left <= 0:
            break
    if share < own.size and own.counts:
        yield "\\ cut: in all, {:,} lines were added and {:,} removed\n".format(*own.counts)


def _range(start: int, count: int) -> str:
    return str(start + 1) if count == 1 else f"{start + bool(count)},{count}"


class _Matcher(difflib.SequenceMatcher[str]):
    """Splits long files at the lines that each side has once, so that two edits stay two edits."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new, blocks = self._old, self._new, list[difflib.Match]()
        is_long = max(len(old), len(new)) > _MATCHED_LINES
        low = start = 0
        for high, end in [*(_anchors(old, new) if is_long else ()), (len(old), len(new))]:
            between = _matches(old[low:high], new[start:end])
            found = [(low + a, start + b, size) for a, b, size in between]
            for a, b, size in [*found, (high, end, int(high < len(old)))]:
                last = blocks[-1] if blocks else None
                if last and (last.a + last.size, last.b + last.size) == (a, b):
                    blocks[-1] = last._replace(size=last.size + size)
                elif size:
                    blocks.append(difflib.Match(a, b, size))
            low, start = high + 1, end + 1
        return [*blocks, difflib.Match(len(old), len(new), 0)]


def _matches(old: list[str], new: list[str]) -> list[tuple[int, int, int]]:
    most = min(len(old), len(new))
    start = next((n for n in range(most) if old[n] != new[n]), most)
    end = next((n for n in range(most - start) if old[~n] != new[~n]), most - start)
    gone, come = old[start : len(old) - end], new[start : len(new) - end]
    inner: Sequence[tuple[int, int, int]] = ()
    if 0 < len(gone) * len(come) <= _MATCHED_LINES**2:
        inner = difflib.SequenceMatcher(None, gone, come).get_matching_blocks()
    elif len(gone) == len(come):
        inner = [(n, n, 1) for n, line in enumerate(gone) if line == come[n]]
    middle = [(start + a, start + b, size) for a, b, size in inner]
    return [(0, 0, start), *middle, (len(old) - end, len(new) - end, end)]


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run, in the same order on both sides, of lines that each side has once."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    sources, earlier, ends = dict[int, int](), dict[int, int](), list[int]()
    for source, line in enumerate(old):
        if (at := places.get(line)) is not None:
            length = bisect_left(ends, at)
            sources[at], earlier[at] = source, ends[length - 1] if length else -1
            ends[length : length + 1] = [at]
    run, at = [], ends[-1] if ends else -1
    while at >= 0:
        run.append((sources[at], at))
        at = earlier[at]
    return run[::-1]
