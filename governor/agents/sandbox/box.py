"""A trial's temporary root, and the one way to launch a process in it."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from governor.agents.sandbox import toolchains
from governor.agents.sandbox.bubblewrap import Sandbox
from governor.agents.sandbox.cleanup import end_strays
from governor.agents.sandbox.process import Bounds, Exit, Watch, supervise
from governor.model.calls import Isolation
from governor.seal.restore import remove

_INSIDE = Path("/box")


class Box:
    """The folders of one trial, which exist inside a `with` block.

    The agent sees `work`, `home` and `tools`. In a sandbox it cannot reach `captures`.
    `filled` says that the disk was full during a launch. What was in `work` is then gone.
    """

    def __init__(
        self, root: Path, sandbox: Sandbox, stop: threading.Event, max_output: int
    ) -> None:
        self.root = root
        self.stop = stop
        self.dispose: Callable[[Path], None] = remove
        self.max_output = max_output
        self.filled = False
        self.launched = 0  # When the last launch began, by the file system's clock.
        self._sandbox = sandbox
        self.work = root / "work"
        self.home = root / "home"
        self.tools = root / "tools"
        self.captures = root / "io"
        self.stdout = self.captures / "stdout"
        self.stderr = self.captures / "stderr"

    def __enter__(self) -> Self:
        self.root.mkdir(mode=0o700)
        for folder in (self.work, self.home, self.tools, self.captures, self.root / "tmp"):
            folder.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        self.dispose(self.root)

    @property
    def isolation(self) -> Isolation:
        """How its processes are isolated."""
        return "bubblewrap" if self._sandbox.bwrap else "none"

    def seen(self, path: Path) -> str:
        """Return a path under `work`, `home` or `tools` as the launched process sees it."""
        return str(_INSIDE / path.relative_to(self.root) if self._sandbox.bwrap else path)

    def make_folder(self, path: Path) -> Path:
        """Make a folder in the box, replacing any link or file on the way to it, and return it.

        The case's setup has run in the box, and a link that it made could lead out of the sandbox.
        """
        place = self.root
        for part in path.relative_to(self.root).parts:
            if part == os.pardir:
                raise ValueError(f"{path} leads out of its box")
            place = place / part
            if place.is_symlink() or not place.is_dir():
                remove(place)
                place.mkdir()
            place.chmod(place.stat().st_mode | 0o700)  # Or a link in it could not be removed.
        return path

    def make_vacant(self, path: Path) -> Path:
        """Make a path's folder, remove whatever is at the path, and return it."""
        remove(self.make_folder(path.parent) / path.name)
        return path

    def put(self, path: Path, data: bytes) -> str:
        """Write a file for the next launch, and return its path as that launch will see it."""
        with self.make_vacant(path).open("xb") as file:
            file.write(data)
        return self.seen(path)

    def holds(self, path: Path) -> bool:
        """Return whether a path lies in the box, once its links are followed."""
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root))

    def launch(
        self,
        argv: Sequence[str],
        *,
        seconds: float,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        programs: Iterable[Path] = (),
        network: bool = True,
        strict: bool = True,
        watch: Watch | None = None,
        append: bool = False,
    ) -> Exit:
        """Run a program in `work`, with a scrubbed environment plus `env`, and return its exit.

        Its output goes to `stdout` and `stderr`, and with `append` follows that of the last launch.
        `programs` are executables outside the box that a sandbox must show.
        """
        stdin_file = self.captures / "stdin"
        stdin_file.write_bytes(stdin.encode())
        self.launched = stdin_file.stat().st_ctime_ns
        bounds = Bounds(
            seconds=seconds, max_bytes=self.max_output, stop=self.stop, strict=strict, watch=watch
        )
        status_file = self.captures / "status"
        with status_file.open("wb") as status:
            if self._sandbox.bwrap:
                argv = [*self._bwrap_arguments(programs, network, status.fileno()), *argv]
            try:
                ended = supervise(
                    argv,
                    cwd=self.work,
                    env=self._scrubbed_environment() | dict(env or {}),
                    stdin=stdin_file,
                    stdout=self.stdout,
                    stderr=self.stderr,
                    bounds=bounds,
                    append=append,
                    pass_fds=[status.fileno()] if self._sandbox.bwrap else [],
                )
            finally:
                if not self._sandbox.bwrap:
                    end_strays(str(self.root))
        if ended.cause == "full":
            self._save_output(ended.unwritten)
        if self._sandbox.bwrap and ended.cause == "exit":
            return self._exit_inside(ended, status_file.read_bytes())
        return ended

    def _scrubbed_environment(self) -> dict[str, str]:
        return {
            "PATH": os.pathsep.join(toolchains.search_path()),
            "HOME": self.seen(self.home),
            "TMPDIR": "/tmp" if self._sandbox.bwrap else str(self.root / "tmp"),
            "LANG": os.environ.get("LANG", "C.UTF-8"),
            "TERM": "dumb",
        }

    def _exit_inside(self, bwrap: Exit, report: bytes) -> Exit:
        """Return how the program ended, given how bwrap did and what it reported."""
        # bwrap reports an exit code only for a command that it managed to start, and saw to its end.
        if b"exit-code" in report:
            return bwrap
        if bwrap.status is not None and bwrap.status < 0:
            return Exit("stopped", bwrap.status, bwrap.seconds)
        return Exit("unlaunched", why=self.last_error())

    def shell(
        self,
        command: str,
        *,
        seconds: float,
        env: Mapping[str, str],
        network: bool,
        scripts: Iterable[Path] = (),
    ) -> Exit:
        """Run a shell command. Output past the limit is dropped, and does not end it.

        `scripts` are files of the plan's, never the agent's, whose interpreters it needs.
        """
        interpreters = (toolchains.interpreter_of(script) for script in scripts)
        programs = toolchains.named_in(" ".join([command, *interpreters]))
        argv = ["/bin/sh", "-c", command]
        return self.launch(
            argv, seconds=seconds, env=env, programs=programs, network=network, strict=False
        )

    def last_error(self) -> str:
        """Return the last line of stderr that starts with "error", or else the very last."""
        with self.stderr.open("rb") as file:
            file.seek(max(0, self.stderr.stat().st_size - 8192))
            lines = file.read().decode(errors="replace").strip().split("\n")
        errors = [line for line in lines if line.lower().startswith("error")]
        return errors[-1] if errors else lines[-1]

    def _save_output(self, unwritten: Sequence[bytes]) -> None:
        """Make room for the output on a full disk by deleting the work, which cannot be trusted."""
        self.filled = True
        for folder in (self.work, self.root / "tmp"):
            remove(folder)
        for path, rest in zip((self.stdout, self.stderr), unwritten, strict=True):
            with suppress(OSError), path.open("ab") as file:
                file.write(rest)

    def _bwrap_arguments(
        self, programs: Iterable[Path], network: bool, status_fd: int
    ) -> list[str]:
        needed = toolchains.for_programs(programs)
        outside = {path for path in needed if not path.is_relative_to(self.root)}
        arguments = self._sandbox.arguments(self.root / "tmp", outside, network)
        for folder in (self.work, self.home, self.tools):
            arguments += ["--bind", str(folder), self.seen(folder)]
        arguments += ["--chdir", self.seen(self.work)]
        return [*arguments, "--json-status-fd", str(status_fd), "--"]


def passed_through(names: Iterable[str]) -> dict[str, str]:
    """Return those of the variables that are set in this process."""
    return {name: os.environ[name] for name in names if name in os.environ}
