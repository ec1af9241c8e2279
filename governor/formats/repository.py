"""Reads from git through GitPython, which is imported only when a repository is involved."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import TYPE_CHECKING, NamedTuple

from governor.formats.skill_md import parse_skill
from governor.model import limits
from governor.model.errors import InputError
from governor.model.skill_md import SKILL_FILE
from governor.seal.digests import CHUNK

if TYPE_CHECKING:
    from git import Git, Repo

# The modes of two kinds of entry in a git tree.
SUBMODULE = 0o160000
SYMLINK = 0o120000


class Blob(NamedTuple):
    """One entry of a commit's tree."""

    path: bytes
    mode: int
    sha: str
    size: int


def root_of(folder: Path) -> Path | None:
    """Return the root of the checkout that holds a folder, or None. It does not run git."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        if os.path.lexists(candidate / ".git"):
            return candidate
    return None


class Repository:
    """A repository as seen from one of its folders."""

    def __init__(self, repo: "Repo", folder: Path) -> None:
        self._git = repo.git
        self._idle_reader: Git.AutoInterrupt | None = None
        self._git.update_environment(GIT_LITERAL_PATHSPECS="1")
        self._top = Path(repo.working_tree_dir or folder).resolve()
        inner = folder.resolve().relative_to(self._top).as_posix()
        self._prefix = "" if inner == "." else inner + "/"

    def _records(self, *arguments: str) -> list[bytes]:
        """Run git, and return the records of its output, which `-z` separates."""
        output = self._git.execute(["git", *arguments], stdout_as_string=False)
        return [line for line in output.split(b"\0") if line]

    def commit(self, rev: str) -> str:
        """Return the id of the commit that a revision names."""
        from git import GitCommandError

        try:
            return str(self._git.rev_parse("--verify", "--end-of-options", f"{rev}^{{commit}}"))
        except GitCommandError:
            raise InputError(f'git knows no commit "{rev}"') from None

    def tracked(self) -> set[bytes]:
        """Return the tracked paths in the folder, relative to it."""
        skip = len(os.fsencode(self._prefix))
        return {path[skip:] for path in self._records("ls-files", "-z", "--", self._prefix or ".")}

    def dirty(self) -> list[bytes]:
        """Return the paths in the folder that are changed or untracked."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
        lines = self._records("--no-optional-locks", "status", *options, "--", self._prefix or ".")
        return [line[3:] for line in lines]

    def changed_since(self, rev: str) -> list[Path]:
        """Return the checkout's paths that are new or changed since HEAD branched from `rev`."""
        from git import GitCommandError

        commit = self.commit(rev)
        with suppress(GitCommandError):  # A shallow clone may lack the common ancestor.
            commit = str(self._git.merge_base(commit, "HEAD"))
        paths = self._records("diff", "--name-only", "-z", "--no-renames", commit, "--")
        paths += self._records("ls-files", "-z", "--others", "--exclude-standard")
        return [self._top / os.fsdecode(path) for path in paths]

    def blobs(self, commit: str, follow: bool = False) -> Iterator[Blob]:
        """Yield the folder's files at a commit, without the filters that `git archive` applies.

        With `follow`, a skill that has been moved since is read from where it was.
        """
        moved = self.moved_from(commit) if follow else None
        return self._blobs(commit, self._prefix if moved is None else moved)

    def moved_from(self, commit: str) -> str | None:
        """Return the folder that this skill was in at a commit, or None if it has not moved.

        That is the folder of a skill that is gone since, and had its name or most of its lines.
        """
        here = self._top / self._prefix / SKILL_FILE
        if not here.is_file():
            return None
        if self._records("ls-tree", "-z", commit, "--", self._prefix + SKILL_FILE):
            return None
        with here.open("rb") as file:
            name, lines = _name_and_lines(file.read(limits.TEXT_BYTES), here)
        candidates = []
        for blob in list(self._blobs(commit, "")):
            path = os.fsdecode(blob.path)
            old_file = self._top / path
            is_skill = old_file.name == SKILL_FILE and blob.mode not in (SUBMODULE, SYMLINK)
            if not is_skill or blob.size > limits.TEXT_BYTES or _is_real_file(old_file):
                continue
            old_name, old_lines = _name_and_lines(b"".join(self.read(blob)), old_file)
            share = len(lines & old_lines) / max(1, len(old_lines))
            if name == old_name or share >= 0.5:
                candidates.append((name == old_name, share, path.removesuffix(SKILL_FILE)))
        if not candidates:
            return None
        _, _, folder = max(candidates)
        return folder

    def _blobs(self, commit: str, prefix: str) -> Iterator[Blob]:
        skip = len(os.fsencode(prefix))
        for line in self._records("ls-tree", "-r", "-l", "-z", commit, "--", prefix or "."):
            fields, _, path = line.partition(b"\t")
            mode, _, sha, size = fields.decode().split()
            yield Blob(path[skip:], int(mode, 8), sha, int(size) if size.isdigit() else 0)

    def read(self, blob: Blob) -> Iterator[bytes]:
        """Yield a blob's bytes. GitPython's own reader fails in a SHA-256 repository."""
        reader = self._idle_reader or self._git.cat_file("--batch", as_process=True, istream=PIPE)
        self._idle_reader = None  # One that is left in the middle of a blob is not used again.
        reader.stdin.write(f"{blob.sha}\n".encode())
        reader.stdin.flush()
        header = reader.stdout.readline().split()
        if header[1:2] != [b"blob"]:
            raise InputError(f"git cannot read {os.fsdecode(blob.path)}")
        left = int(header[2])
        while left:
            chunk = reader.stdout.read(min(left, CHUNK))
            if not chunk:
                raise InputError(f"git stopped in the middle of {os.fsdecode(blob.path)}")
            left -= len(chunk)
            yield chunk
        reader.stdout.read(1)  # A newline follows each blob.
        self._idle_reader = reader


def _name_and_lines(data: bytes, file: Path) -> tuple[str, set[str]]:
    text = data.decode("utf-8-sig", "replace")
    lines = {line.strip() for line in text.splitlines()} - {"", "---"}
    return parse_skill(text, file.parent.name).name, lines


def _is_real_file(path: Path) -> bool:
    """Return whether a file is there, and not through a link that a move left behind."""
    return os.path.realpath(path) == str(path) and os.path.isfile(path)


@contextmanager
def repository(folder: Path) -> Iterator[Repository]:
    """Open the repository that holds the folder. A failure of git raises InputError."""
    try:
        import git
    except ImportError:
        raise InputError("this needs git, which is not on the PATH") from None
    try:
        with git.Repo(folder, search_parent_directories=True, expand_vars=False) as repo:
            # A replace ref could put other contents under a commit's name.
            repo.git.update_environment(GIT_NO_REPLACE_OBJECTS="1")
            yield Repository(repo, folder)
    except git.NoSuchPathError:
        raise InputError("does not exist") from None
    except git.InvalidGitRepositoryError:
        raise InputError("is not in a git repository") from None
    except git.GitCommandError as error:
        raise InputError(f"git failed: {error.stderr.strip()}") from None
