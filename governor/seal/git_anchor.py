"""Heads kept in a git repository, as files named governor-heads/LEDGER/NUMBER-DIGEST.

LEDGER is the digest of a ledger's first manifest. A verifier looks through every branch for it,
and takes no hint from the ledger, whose holder could have cut the hint off.
"""

import re
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from governor.model.errors import InputError
from governor.seal.git import Git, open_repository

BRANCH = "governor-anchors"

_FOLDER = "governor-heads"
_HEAD_FILE = re.compile(_FOLDER + r"/([0-9a-f]{64})/(\d{6,9})-([0-9a-f]{64})")
_FALLBACK_IDENTITY = ("-c", "user.name=governor", "-c", "user.email=governor@invalid")


class KeptHead(NamedTuple):
    """A head that a repository holds, with the commit that added it.

    `ledger` is the head of the ledger's first record. `date` is only what the committer wrote.
    """

    ledger: str
    seq: int
    head: str
    commit: str
    date: datetime


def head_file(ledger: str, seq: int, head: str) -> str:
    """Return the path at which a repository keeps this head."""
    return f"{_FOLDER}/{ledger}/{seq:06d}-{head}".replace("sha256:", "")


def commit_head(folder: Path, *, branch: str, ledger: str, seq: int, head: str) -> str:
    """Commit the head to a branch and return the commit. The index and the files are untouched."""
    git = open_repository(folder)
    _require_free_branch(git, branch)
    ref = f"refs/heads/{branch}"
    local_tip = git.query("rev-parse", "--verify", "--quiet", ref) or ""
    fetched = f"refs/remotes/*/{branch}"
    parent = local_tip or git.run("for-each-ref", "--count=1", "--format=%(objectname)", fetched)
    tree = _tree_with_file(git, parent, path=head_file(ledger, seq, head), text=f"{head}\n")
    parents = ("-p", parent) if parent else ()
    identity = () if git.query("var", "GIT_COMMITTER_IDENT") else _FALLBACK_IDENTITY
    commit = git.run(*identity, "commit-tree", tree, *parents, "-m", f"Anchor {head}")
    git.run("update-ref", ref, commit, local_tip)
    return commit


def kept_heads(git: Git) -> list[KeptHead]:
    """Return every head that any branch has ever held, each with the oldest commit that added it."""
    listing = git.run(
        *("log", "--branches", "--remotes", "--full-history", "--reverse", "--root"),
        *("--no-renames", "--no-show-signature", "--no-follow", "--no-relative", "--no-color"),
        *("--diff-filter=A", "--name-only", "--format=%x00%H %ct", "--", f":(top){_FOLDER}"),
    )
    kept: dict[str, KeptHead] = {}
    for entry in listing.split("\0")[1:]:
        commit, seconds, *paths = entry.split()
        for path in paths:
            match = _HEAD_FILE.fullmatch(path)
            if match is None or path in kept:
                continue
            kept[path] = KeptHead(
                ledger=f"sha256:{match[1]}",
                seq=int(match[2]),
                head=f"sha256:{match[3]}",
                commit=commit,
                date=datetime.fromtimestamp(int(seconds), UTC),
            )
    return sorted(kept.values())


def _require_free_branch(git: Git, branch: str) -> None:
    ref = f"refs/heads/{branch}"
    normalized = git.query("check-ref-format", "--normalize", ref)
    if normalized != ref or branch == "HEAD" or branch.startswith("-"):
        raise InputError(f'{git.folder}: "{branch}" is not a name for a branch')
    if f"branch {ref}" in git.run("worktree", "list", "--porcelain").splitlines():
        raise InputError(
            f'{git.folder}: the branch "{branch}" is checked out; name another with --branch'
        )


def _tree_with_file(git: Git, parent: str, *, path: str, text: str) -> str:
    """Store the parent commit's tree with one more file in it, and return that tree."""
    blob = git.run("hash-object", "-w", "--stdin", stdin=text)
    with TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        git.run("read-tree", parent or "--empty", env=env)
        git.run("update-index", "--add", "--cacheinfo", f"100644,{blob},{path}", env=env)
        return git.run("write-tree", env=env)
