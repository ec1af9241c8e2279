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

SUBMODULE, SYMLINK = 0o160000, 0o120000


class Blob(NamedTuple):
    path: bytes
    mode: int
    sha: str
    size: int


def root_of(folder: Path) -> Path | None:
    """The checkout that holds this folder, found without git."""
    folder = folder.resolve()
    return next((p for p in (folder, *folder.parents) if os.path.lexists(p / ".git")), None)


class Repository:
    """A repository as seen from one of its folders."""

    def __init__(self, repo: "Repo", folder: Path) -> None:
        self._git = repo.git
        self._idle_reader: Git.AutoInterrupt | None = None
        self._git.update_environment(GIT_LITERAL_PATHSPECS="1")
        self._top = top = Path(repo.working_tree_dir or folder).resolve()
        inner = folder.resolve().relative_to(top).as_posix()
        self._prefix = "" if inner == "." else inner + "/"

    def _listed(self, *arguments: str) -> list[bytes]:
        output = self._git.execute(["git", *arguments], stdout_as_string=False)
        return [line for line in output.split(b"\0") if line]

    def commit(self, rev: str) -> str:
        from git import GitCommandError

        try:
            return str(self._git.rev_parse("--verify", "--end-of-options", f"{rev}^{{commit}}"))
        except GitCommandError:
            raise InputError(f'git knows no commit "{rev}"') from None

    def tracked(self) -> set[bytes]:
        skip = len(os.fsencode(self._prefix))
        return {path[skip:] for path in self._listed("ls-files", "-z", "--", self._prefix or ".")}

    def dirty(self) -> list[bytes]:
        """Paths that are changed or untracked."""
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal")
        lines = self._listed("--no-optional-locks", "status", *options, "--", self._prefix or ".")
        return [line[3:] for line in lines]

    def changed_since(self, rev: str) -> list[Path]:
        """Every path in the checkout that is new or differs from where HEAD left that revision."""
        from git import GitCommandError

        commit = self.commit(rev)
        with suppress(GitCommandError):  # A shallow clone may lack the common ancestor.
            commit = str(self._git.merge_base(commit, "HEAD"))
        paths = self._listed("diff", "--name-only", "-z", "--no-renames", commit, "--")
        paths += self._listed("ls-files", "-z", "--others", "--exclude-standard")
        return [self._top / os.fsdecode(path) for path in paths]

    def blobs(self, commit: str, follow: bool = False) -> Iterator[Blob]:
        """The commit's own files. `git archive` would apply export-ignore and filters.

        With `follow`, a skill that has been moved since is read from where it was.
        """
        moved = self.moved_from(commit) if follow else None
        return self._blobs(commit, self._prefix if moved is None else moved)

    def moved_from(self, commit: str) -> str | None:
        """The prefix of a skill that is gone since, and had this one's name or most of its lines."""
        here = self._top / self._prefix / SKILL_FILE
        if not here.is_file() or self._listed(
            "ls-tree", "-z", commit, "--", self._prefix + SKILL_FILE
        ):
            return None
        with here.open("rb") as file:
            name, lines = _likeness(file.read(limits.TEXT_BYTES), here)
        gone = []
        for blob in list(self._blobs(commit, "")):
            was = self._top / (path := os.fsdecode(blob.path))
            is_skill = was.name == SKILL_FILE and blob.mode not in (SUBMODULE, SYMLINK)
            if is_skill and blob.size <= limits.TEXT_BYTES and not _is_own_file(was):
                old_name, old_lines = _likeness(b"".join(self.read(blob)), was)
                share = len(lines & old_lines) / max(1, len(old_lines))
                if name == old_name or share >= 0.5:
                    gone.append((name == old_name, share, path.removesuffix(SKILL_FILE)))
        return max(gone)[2] if gone else None

    def _blobs(self, commit: str, prefix: str) -> Iterator[Blob]:
        skip = len(os.fsencode(prefix))
        for line in self._listed("ls-tree", "-r", "-l", "-z", commit, "--", prefix or "."):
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


def _likeness(data: bytes, file: Path) -> tuple[str, set[str]]:
    text = data.decode("utf-8-sig", "replace")
    lines = set(filter(None, map(str.strip, text.splitlines()))) - {"---"}
    return parse_skill(text, file.parent.name).name, lines


def _is_own_file(path: Path) -> bool:
    """A link that was left behind does not keep a skill in its old place."""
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
