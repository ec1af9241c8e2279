import os
import random
import stat
import subprocess

import pytest

from governor.seal.capture import Capture
from governor.seal.digests import digest_of
from governor.seal.restore import restore
from governor.seal.store import Store
from governor.seal.tree import EMPTY, Survey, decode_node, encode_node, graft, walk
from governor.seal.tree_pairs import changes
from tests.support.lab import ROOT, needs

NAMES = [
    b"a",
    b"A",
    b"a.b",
    b"a-",
    b"\xff",
    b"\xc3\xa9",
    b"e\xcc\x81",
    b"x\ny",
    b" ",
    b"-rf",
    b"...",
]

# Written out from the table in spec/core.md: type, mode, size, two lengths, name, reference.
HELLO = "8e4c7c1b99dbfd50e7a95185fead5ee1448fa904a2fdd778eaf5f2dbfd629a99"
GOLDEN_EMPTY = "8e3fa942cfb58c68c414052346f9d2b1c494b4776c9e0783086754c0bab5ad13"
GOLDEN_ROOT = "3679814da5bc940cff515852f53c96b53c01ae52a25e63b7f69f97d53fb0f752"
GOLDEN = b"governor-tree/1\n" + bytes.fromhex(
    f"66 01a4 0000000000000006 0005 0020 612e747874 {HELLO}"
    f"64 01ed 0000000000000000 0001 0020 64 {GOLDEN_EMPTY}"
    "6c 01ff 0000000000000000 0001 0005 6c 612e747874"
    "70 0180 0000000000000000 0001 0000 ff"
)


@pytest.fixture
def batch(tmp_path):
    (tmp_path / "store").mkdir()
    with Store(tmp_path / "store").batch() as batch:
        yield batch


def test_golden_vectors(tmp_path, batch):
    (root := tmp_path / "root").mkdir()
    (root / "a.txt").write_bytes(b"hello\n")
    (root / "d").mkdir()
    (root / "l").symlink_to("a.txt")
    os.mkfifo(pipe := root / os.fsdecode(b"\xff"))
    for path, mode in (root / "a.txt", 0o644), (root / "d", 0o755), (pipe, 0o600):
        path.chmod(mode)
    assert Capture(batch).tree(root) == f"blake3:{GOLDEN_ROOT}" == digest_of(GOLDEN)
    assert EMPTY.removeprefix("blake3:") == GOLDEN_EMPTY
    manual = (ROOT / "spec/core.md").read_text()
    assert all(digest in manual for digest in (HELLO, GOLDEN_EMPTY, GOLDEN_ROOT))


def grow(place, chance, depth=3):
    os.mkdir(place)
    for name in chance.sample(NAMES, chance.randrange(6)):
        path, kind = place + b"/" + name, chance.choice("fffddlp" if depth else "flp")
        if kind == "l":
            os.symlink(chance.choice([b"..", b"/nowhere", *NAMES]), path)
            continue
        if kind == "d":
            grow(path, chance, depth - 1)
        elif kind == "p":
            os.mkfifo(path)
        else:
            with open(path, "wb") as file:
                file.write(chance.choice([b"", b"same", chance.randbytes(9)]))
        os.chmod(path, (0o700 if kind == "d" else 0o400) | chance.randrange(0o2000))


def listing(root):
    """What is on disk, read without the code under test."""
    found = {}
    for parent, folders, files in os.walk(root):
        for path in (parent + b"/" + name for name in folders + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[path[len(root) + 1 :]] = mode, content
    return found


def test_random_folders_round_trip_and_differ_exactly_where_they_differ(tmp_path, batch):
    before, last = {}, EMPTY
    for seed in range(100):
        source, target = tmp_path / f"source{seed}", tmp_path / f"target{seed}"
        grow(bytes(source), random.Random(seed))
        now, tree = listing(bytes(source)), Capture(batch).tree(source)
        target.mkdir()
        restore(batch, tree, target)
        assert listing(bytes(target)) == now and Capture(batch).tree(target) == tree
        assert {path for path, _ in walk(batch, tree)} == now.keys()
        assert Survey(batch).measure(tree).entries == len(now)
        assert (tree == last) == (now == before)
        differing = {path: new for path, _, new in changes(batch, last, tree)}
        assert differing.keys() == {p for p in now | before if now.get(p) != before.get(p)}
        assert graft(batch, last, differing) == tree
        before, last = now, tree


def test_a_node_has_one_encoding():
    chance, accepted = random.Random(5), 0
    for _ in range(5000):
        data, at = bytearray(GOLDEN), chance.randrange(len(GOLDEN))
        data[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
        try:
            node = decode_node(bytes(data))
        except ValueError:
            continue
        accepted += 1
        assert encode_node(node) == data
        assert not any(b"/" in name or b"\0" in name or name in (b"", b".", b"..") for name in node)
    assert 500 < accepted < 4500


def test_unzip_reads_a_pack(tmp_path, batch):
    digest = batch.put(GOLDEN)
    batch.commit()
    (pack,) = (tmp_path / "store").iterdir()
    assert subprocess.check_output([needs("unzip"), "-p", pack, digest[7:]]) == GOLDEN
