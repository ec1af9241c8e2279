"""bubblewrap: a file system that shows programs and libraries, and nothing of the experiment."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from governor.agents.cli_network import certificates
from governor.agents.sandbox import toolchains
from governor.model.agent import Agent
from governor.model.errors import InputError
from governor.model.text import one_line

_SYSTEM = tuple(map(Path, ("/usr", "/etc", "/opt", "/nix", "/bin", "/sbin", "/lib", "/lib64")))
_IN_SYSTEM = tuple(f"{top}/" for top in _SYSTEM)
# As uid 0, Codex's own sandbox fails every command while the run still exits 0.
_NAMESPACES = ("--unshare-user", "--uid", "1000", "--gid", "1000", "--unshare-pid", "--unshare-ipc")
_REMEDY = (
    "On Ubuntu 24.04, allow user namespaces with "
    "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. Start Docker with "
    "`--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
    "--security-opt systempaths=unconfined`"
)


def why_unavailable() -> str | None:
    """Return why bubblewrap does not work on this machine and what to do, or None if it works."""
    program = shutil.which("bwrap")
    if program is None:
        if sys.platform != "linux":
            return "bubblewrap runs only on Linux"
        return f"bwrap is not on the PATH; install the package bubblewrap. {_REMEDY}"
    argv = [program, *_NAMESPACES, "--unshare-net", *_system_mounts(), "--", "/bin/sh", "-c", ":"]
    probe = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if probe.returncode == 0:
        return None
    return f"bwrap failed ({one_line(probe.stderr.decode(errors='replace'), 200)}). {_REMEDY}"


class Sandbox:
    """Decides whether an agent's processes are isolated, and what of this machine they see.

    `private` folders are hidden but for the toolchains inside them. `isolated` ones are hidden whole.
    With `only`, those programs are shown instead of any that a launch names, and bubblewrap is a must.
    """

    def __init__(
        self,
        agent: Agent,
        base: Path,
        private: Iterable[Path],
        isolated: Iterable[Path],
        only: Iterable[str] | None = None,
    ) -> None:
        self._agent = agent
        self._only = None
        if only is not None:
            self._only = frozenset(toolchains.for_programs(map(Path, only)))
        self._mounts = {
            Path(os.path.abspath(base / os.path.expanduser(mount))) for mount in agent.mounts
        }
        always_private = (Path.home(), Path(tempfile.gettempdir()), base)
        self._private = {path.resolve() for path in (*always_private, *private)}
        self._isolated = {path.resolve() for path in isolated}
        self._views: dict[frozenset[Path], list[str]] = {}
        self._views_lock = threading.Lock()

    @cached_property
    def bwrap(self) -> str | None:
        """The program, or None where trials run without it."""
        if self._agent.isolation == "none":
            return None
        for path in self._mounts:
            if not path.exists():
                raise InputError(f"mounts: {path} does not exist")
        why = why_unavailable()
        if why is None:
            return shutil.which("bwrap")
        if self._only is not None:
            raise InputError(f"a runner needs isolation, but {why}")
        if self._agent.isolation == "bubblewrap":
            raise InputError(f'the plan asks for isolation = "bubblewrap", but {why}')
        return None

    @cached_property
    def _always_needed(self) -> set[Path]:
        needed = toolchains.on_path() | self._mounts | {Path("/etc/resolv.conf").resolve()}
        needed |= set(certificates().values())
        for name in self._agent.env:
            if name.endswith(("_HOME", "ROOT")):  # Such as JAVA_HOME and GOROOT.
                programs = Path(os.environ.get(name, ""), "bin")
                if programs.is_absolute() and programs.is_dir():
                    needed |= toolchains.for_folder(programs)
        return needed

    def arguments(self, tmp: Path, programs: set[Path], network: bool) -> list[str]:
        """Return bwrap's command line, up to the trial's own folders, which the caller adds."""
        arguments = [self.bwrap or "bwrap", *_NAMESPACES]
        if not network:
            arguments.append("--unshare-net")
        arguments += ["--die-with-parent", "--new-session"]
        arguments += _system_mounts()
        arguments += ["--bind", str(tmp), "/tmp"]
        return arguments + self.view(frozenset(programs))

    def view(self, programs: frozenset[Path] = frozenset()) -> list[str]:
        """Return the arguments that show the toolchains and these programs. They are cached."""
        if self._only is not None:
            programs = self._only
        with self._views_lock:
            if programs not in self._views:
                self._views[programs] = self._mount_arguments(self._always_needed | programs)
            return self._views[programs]

    def _mount_arguments(self, needed: set[Path]) -> list[str]:
        # 1. Mask the private folders that lie in a system folder, which every sandbox shows.
        masked = _outermost(path for path in self._private if in_system(path) and path.is_dir())
        arguments = []
        for folder in masked:
            arguments += ["--tmpfs", str(folder)]

        # 2. Show what is needed and not yet visible.
        shown = _outermost(path for path in needed if self._must_mount(path, masked))
        for path in shown:
            if path.is_symlink() and path.is_file():
                arguments += ["--symlink", os.readlink(path), str(path)]
            else:
                arguments += ["--ro-bind", str(path), str(path)]

        # 3. Cover each isolated path wherever it has become visible.
        for secret in _outermost(path for path in self._isolated if path.exists()):
            cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", "/dev/null"]
            for mount in shown:
                if mount.resolve() in secret.parents:
                    arguments += [*cover, str(mount / secret.relative_to(mount.resolve()))]
            if _is_visible(secret, masked):
                arguments += [*cover, str(secret)]
        return arguments

    def _must_mount(self, path: Path, masked: list[Path]) -> bool:
        if not path.exists() or path in _SYSTEM or _is_visible(path, masked):
            return False
        return path in self._mounts or not self._exposes_private(path)

    def _exposes_private(self, path: Path) -> bool:
        """Return whether a path is isolated, or holds the home or the temporary folder."""
        real = path.resolve()
        tops = (Path.home().resolve(), Path(tempfile.gettempdir()).resolve())
        return any(top.is_relative_to(real) for top in tops) or real in self._isolated


def in_system(path: Path) -> bool:
    """Return whether a path lies in a folder that every sandbox shows."""
    return str(path).startswith(_IN_SYSTEM)


def _is_visible(path: Path, masked: list[Path]) -> bool:
    """Return whether a sandbox shows a path without a mount of its own."""
    return in_system(path) and not any(path.is_relative_to(folder) for folder in masked)


@cache
def _system_mounts() -> list[str]:
    arguments = ["--dev", "/dev", "--proc", "/proc"]
    for path in _SYSTEM:
        if path.is_symlink():
            arguments += ("--symlink", os.readlink(path), str(path))
        elif path.is_dir():
            arguments += ("--ro-bind", str(path), str(path))
    return arguments


def _outermost(paths: Iterable[Path]) -> list[Path]:
    """Return the paths that lie inside no other of them, sorted."""
    every = set(paths)
    return sorted(path for path in every if every.isdisjoint(path.parents))
