"""Runs git in a repository that holds heads: a witness, a clone of one, or our scratch copy."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from governor.model.errors import InputError
from governor.model.text import one_line

# A hook that runs governor inherits these, and they would send git to the hook's repository.
_OTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|COMMON_DIR|NAMESPACE|QUARANTINE_PATH|\w*OBJECT_DIRECTOR\w+)"
)
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "https:ssh:file",
    "GIT_NO_REPLACE_OBJECTS": "1",  # A replace ref could put other contents under a commit's name.
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_POLL_SECONDS = 0.1


class GitError(InputError):
    """Git failed. `cause` is what it said."""

    def __init__(self, place: Path, cause: str) -> None:
        super().__init__(f"{place}: git failed: {cause}")
        self.cause = cause


class Git:
    """One repository. A bare one is named to git, as `safe.bareRepository = explicit` requires."""

    def __init__(self, folder: Path, *, is_bare: bool) -> None:
        self.folder = folder
        self._location = [f"--git-dir={folder}"] if is_bare else ["-C", str(folder)]

    def run(
        self,
        *arguments: str,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        should_stop: Callable[[], bool] | None = None,
    ) -> str:
        """Run a git command and return its output, or raise GitError.

        Git is ended as soon as `should_stop` returns true, which raises TimeoutError.
        """
        with self._start(arguments, env or {}) as process:
            output, errors = _communicate(process, stdin.encode(), should_stop)
        if process.returncode:
            first_paragraph = errors.decode(errors="replace").strip().partition("\n\n")[0]
            raise GitError(self.folder, one_line(first_paragraph, 300))
        return output.decode(errors="replace").strip()

    def query(self, *arguments: str) -> str | None:
        """Return a command's output, or None if it fails."""
        try:
            return self.run(*arguments)
        except GitError:
            return None

    def _start(self, arguments: tuple[str, ...], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        inherited = {k: v for k, v in os.environ.items() if not _OTHER_REPOSITORY.fullmatch(k)}
        try:
            return subprocess.Popen(
                ["git", *self._location, *arguments],
                env={**inherited, **_ENVIRONMENT, **env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # A kill of ours must leave no lock in the repository.
            )
        except FileNotFoundError:
            raise InputError("this needs git, which is not on the PATH") from None


def open_repository(folder: Path) -> Git:
    """Return the bare repository that the user named, or the checkout that holds the folder."""
    if not folder.exists():
        raise InputError(f"{folder}: does not exist")
    is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    git = Git(folder, is_bare=is_bare)
    try:
        git.run("rev-parse", "--git-dir")
    except GitError as error:
        if "not a git repository" in error.cause.lower():
            raise InputError(f"{folder}: is not in a git repository") from None
        raise
    return git


def _communicate(
    process: subprocess.Popen[bytes], stdin: bytes | None, should_stop: Callable[[], bool] | None
) -> tuple[bytes, bytes]:
    if should_stop is None:
        return process.communicate(stdin)
    while not should_stop():
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(stdin, _POLL_SECONDS)
        stdin = None  # It may be given only once.
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)  # Git removes its locks on this signal.
    raise TimeoutError
