"""Finds what a sandbox must show for the programs on the PATH to work.

Toolchains live outside /usr: pyenv, nvm, conda, a virtual environment. Only the folders that hold
programs and libraries are shown, never the one above them, where a login may sit (~/.cargo).
"""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from governor.model.errors import InputError
from governor.seal.digests import digest_of_file

_PROGRAM_FOLDERS = ("bin", "sbin", "shims", ".bin")
# What is shown of the folder above a folder of programs.
_PARTS = (
    *("bin", "sbin", "shims", "lib", "lib64", "libexec", "include", "share", "conf", "ssl"),
    *("pyvenv.cfg", "version", "versions", "plugins", "pyenv.d", "installs", "Cellar", "opt"),
    *("codex-package.json", "codex-path", "codex-resources"),  # Codex outside npm, with its rg
)
_GO_PARTS = ("pkg", "src", "go.env", "VERSION")


def search_path() -> list[str]:
    """Return the PATH without relative entries, which would point into the trial's workspace."""
    entries = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return list(dict.fromkeys(entry for entry in entries if os.path.isabs(entry)))


def find_program(name: str, base: Path) -> Path:
    """Return the program with this name on the PATH, or at this path from `base`.

    Links are not followed, because a virtual environment's Python is known by its link.
    """
    is_path = "/" in name
    wanted = os.path.abspath(base / os.path.expanduser(name)) if is_path else name
    found = shutil.which(wanted, path=os.pathsep.join(search_path()))
    if found is None:
        problem = "is not an executable file" if is_path else "is not on the PATH"
        raise InputError(f"the agent's program {name} {problem}")
    return Path(found)


def named_in(command: str) -> list[Path]:
    """Return the programs that a shell command names by an absolute path."""
    words = re.findall(r"""(?<![^\s"'=(])/[^\s"';&|<>()]+""", command)
    return [Path(word) for word in words if os.access(word, os.X_OK)]


def program_pin(program: Path) -> str:
    """Return the name and the digest of the file that a program's path leads to."""
    real = program.resolve()
    return f"{real.name} {digest_of_file(real)}"


def on_path() -> set[Path]:
    """Return what the PATH's programs need, and what the Python that runs governor needs."""
    needed = for_program(Path(sys.executable))
    cached_for_folder = cache(for_folder)
    for folder in map(Path, search_path()):
        if not folder.is_dir():
            continue
        needed |= cached_for_folder(folder)
        # The distribution's own links stay inside /usr. Any other may lead anywhere.
        if folder.resolve().is_relative_to("/usr") and not folder.is_relative_to("/usr/local"):
            continue
        for link in _links_in(folder):
            needed |= for_program(link, cached_for_folder)
    return needed


def for_folder(folder: Path) -> set[Path]:
    """Return a folder of programs, and the libraries that are installed beside it."""
    if "node_modules" in folder.parts:
        return {Path(*folder.parts[: folder.parts.index("node_modules") + 1])}
    prefix = folder.parent
    if folder.name not in _PROGRAM_FOLDERS or Path.home().is_relative_to(prefix):
        return {folder}
    parts: tuple[str, ...] = ("bin", "lib") if prefix == Path.home() / ".local" else _PARTS
    if (folder / "gofmt").exists():
        parts += _GO_PARTS
    needed = {folder} | {prefix / part for part in parts if os.path.exists(prefix / part)}
    if (prefix / "pyvenv.cfg").exists():  # A virtual environment needs the Python that made it.
        python = (folder / "python").resolve()
        if python.parent != folder.resolve():
            needed |= for_folder(python.parent)
    return needed


def for_program(program: Path, beside: Callable[[Path], set[Path]] = for_folder) -> set[Path]:
    """Return each link on the way to a program, what is installed with it, and its interpreter."""
    needed: set[Path] = set()
    while os.path.isfile(program) and program not in needed:
        needed.add(program)
        if program.parent.name in _PROGRAM_FOLDERS or "node_modules" in program.parts:
            needed |= beside(program.parent)
        following = os.readlink(program) if program.is_symlink() else interpreter_of(program)
        program = Path(os.path.normpath(program.parent / following))
    return needed


def for_programs(programs: Iterable[Path]) -> set[Path]:
    """Return all that these programs need."""
    return {path for program in programs for path in for_program(program)}


def interpreter_of(script: Path) -> str:
    """Return the program in a script's `#!` line, or "" if it has none."""
    try:
        with script.open("rb") as file:
            line = file.readline(512)
    except OSError:
        return ""
    words = line[2:].split() if line.startswith(b"#!") else []
    return os.fsdecode(words[0]) if words else ""


def _links_in(folder: Path) -> list[Path]:
    if not os.access(folder, os.R_OK):
        return []
    return [path for path in folder.iterdir() if path.is_symlink()]
