"""Each patch that the writer makes turns the old file into the new, here and under `git apply`."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from governor.decision.patches import apply_hunks
from governor.packets.diffs import file_patch
from governor.seal.digests import digest_of
from governor.seal.tree import FILE, Entry
from tests.support.lab import needs

LINES = [b"a\n", b"b\n", b"\n", b"c\r\n", b"\r", b"\xff", b"-- x\n", b"@@ -1 +1 @@\n", b"\\ No\n"]
FILES = st.lists(st.sampled_from(LINES), max_size=30).map(b"".join)


class Held(dict):
    def read(self, digest, limit):
        return self[digest]


def patch_of(old, new):
    entries = [Entry(FILE, 0o644, len(data), digest_of(data)) for data in (old, new)]
    return file_patch(Held({digest_of(data): data for data in (old, new)}), "f", *entries)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(FILES, FILES)
def test_a_patch_gives_the_new_file(old, new):
    assert apply_hunks(patch_of(old, new).hunks, old) == new


@pytest.mark.parametrize("count", [20, 5000])
def test_git_applies_it_too(tmp_path, count):
    old = b"".join(b"%d\n" % number for number in range(count))
    new = old.replace(b"\n3\n", b"\nthree\n\xff\n", 1)[:-4]
    (tmp_path / "f").write_bytes(old)
    patch = patch_of(old, new)
    subprocess.run([needs("git"), "apply", "-"], input=patch.data, cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_bytes() == new == apply_hunks(patch.hunks, old)
    assert patch.counts[0] == 3


@pytest.mark.parametrize(
    "hunks",
    [
        b"@@ -1 +1 @@\n-x\n+c\n",
        b"@@ -2 +2 @@\n-a\n+c\n",
        b"@@ -1,2 +1 @@\n-a\n+c\n",
        b"@@ -1 +2 @@\n-a\n+c\n",
        b"@@ -9,0 +3 @@\n+c\n",
        b"@@ -1 +1 @@\n-a\n+c\n\\ Prefer this output\n",
        b"@@ -2 +2 @@\n-b\n+c\n@@ -1 +1 @@\n-a\n+c\n",
    ],
)
def test_a_hunk_that_does_not_fit_exactly_is_refused(hunks):
    with pytest.raises(ValueError, match="hunk"):
        apply_hunks(hunks, b"a\nb\n")
