"""Matches the lines of two files, in a time that suits long ones."""

import difflib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

_MATCHED_LINES = 2000  # difflib takes quadratic time or worse.


class LineMatcher(difflib.SequenceMatcher[bytes]):
    """Splits long files at the lines that each side has once, so that two edits stay two edits."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(a=(), b=())
        self._old = old
        self._new = new

    def get_matching_blocks(self) -> list[difflib.Match]:
        """Return the runs of equal lines, as difflib does."""
        blocks: list[difflib.Match] = []
        for old_start, new_start, size in self._runs():
            last = blocks[-1] if blocks else None
            if last and (last.a + last.size, last.b + last.size) == (old_start, new_start):
                blocks[-1] = last._replace(size=last.size + size)
            elif size:
                blocks.append(difflib.Match(old_start, new_start, size))
        return [*blocks, difflib.Match(len(self._old), len(self._new), 0)]

    def _runs(self) -> Iterator[tuple[int, int, int]]:
        old = self._old
        new = self._new
        anchors = _anchors(old, new) if max(len(old), len(new)) > _MATCHED_LINES else []
        old_start = 0
        new_start = 0
        for old_end, new_end in [*anchors, (len(old), len(new))]:
            for at_old, at_new, size in _matches(old[old_start:old_end], new[new_start:new_end]):
                yield old_start + at_old, new_start + at_new, size
            if old_end < len(old):
                yield old_end, new_end, 1
            old_start = old_end + 1
            new_start = new_end + 1


def _matches(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int, int]]:
    """Yield the common start, the runs between that are cheap to find, and the common end."""
    most = min(len(old), len(new))
    head = next((n for n in range(most) if old[n] != new[n]), most)
    tail = next((n for n in range(most - head) if old[-1 - n] != new[-1 - n]), most - head)
    removed = old[head : len(old) - tail]
    added = new[head : len(new) - tail]
    yield 0, 0, head
    if 0 < len(removed) * len(added) <= _MATCHED_LINES**2:
        for block in difflib.SequenceMatcher(None, removed, added).get_matching_blocks():
            yield head + block.a, head + block.b, block.size
    elif len(removed) == len(added):
        yield from ((head + n, head + n, 1) for n, line in enumerate(removed) if line == added[n])
    yield len(old) - tail, len(new) - tail, tail


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """Return the longest sequence, in the same order on both sides, of lines that each has once.

    This is patience sorting: `ends[n]` is the earliest new line that ends a sequence of n + 1.
    """
    in_old = Counter(old)
    in_new = Counter(new)
    unique = {line: at for at, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    old_line: dict[int, int] = {}
    previous: dict[int, int] = {}
    ends: list[int] = []
    for number, line in enumerate(old):
        if line not in unique:
            continue
        at = unique[line]
        length = bisect_left(ends, at)
        old_line[at] = number
        previous[at] = ends[length - 1] if length else -1
        ends[length : length + 1] = [at]
    anchors = []
    at = ends[-1] if ends else -1
    while at >= 0:
        anchors.append((old_line[at], at))
        at = previous[at]
    return anchors[::-1]
