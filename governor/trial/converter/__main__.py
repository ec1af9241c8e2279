"""Usage: converter KIND FILE FOLDER, where KIND is docx, pptx, xlsx, pdf or utf-16.

It writes any of these files into FOLDER:

text     the document's text, or as much of it as could be read
cut      an empty file, if some of the text is left out
problem  a sentence on why there is no text, or not all of it
broken   an empty file, if the problem is the document's own fault
strings  what a search of the unpacked document would find, such as its author
"""

import resource
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from . import office, pdf, workbook
from .errors import BrokenError, TooLargeError, UnreadableError
from .package import Package

_MEMORY_BYTES = 2 << 30
_TEXT_BYTES = 1 << 20
_TEXT_SECONDS = 40
_STRINGS_BYTES = 16 << 20
_STRINGS_SECONDS = 10
_OFFICE_READERS = {"docx": office.word_lines, "pptx": office.slide_lines, "xlsx": workbook.lines}


def convert(kind: str, file: Path, folder: Path) -> None:
    """Write what can be read of the file. Text that precedes a fault or a limit is kept."""
    signal.signal(signal.SIGALRM, _out_of_time)
    try:
        signal.alarm(_TEXT_SECONDS)
        _write_text(_lines(kind, file), folder)
    except (TooLargeError, MemoryError):
        _mark_cut(folder)
    except BrokenError as error:
        _mark_broken(folder, error)
    except UnreadableError as error:
        (folder / "problem").write_text(str(error), "utf-8")
    except Exception as error:
        problem = f"The converter failed ({type(error).__name__}). The file may be sound."
        _mark_cut(folder)
        (folder / "problem").write_text(problem, "utf-8")
    try:
        signal.alarm(_STRINGS_SECONDS)
        if kind in _OFFICE_READERS and not (folder / "problem").exists():
            _check_parts(file, folder)
        _write_strings(_strings(kind, file), folder)
    except (TooLargeError, Exception):
        pass  # The lack of `strings` says that the file could not be searched.
    finally:
        signal.alarm(0)


def _lines(kind: str, file: Path) -> Iterator[str | None]:
    if kind == "pdf":
        return pdf.lines(file)
    if kind == "utf-16":
        return _utf_16_lines(file)
    return _OFFICE_READERS[kind](Package(file))


def _strings(kind: str, file: Path) -> Iterator[str]:
    if kind == "pdf":
        return pdf.strings(file)
    if kind == "utf-16":
        return _utf_16_lines(file)
    return Package(file).strings()


def _utf_16_lines(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-16", errors="backslashreplace", newline="\n") as text:
        yield from (line.removesuffix("\n") for line in text)


def _write_text(lines: Iterable[str | None], folder: Path) -> None:
    """Write each line as it comes. A reader yields None where it has left something out."""
    room = _TEXT_BYTES
    with (folder / "text").open("wb") as text:
        for line in lines:
            if line is None:
                (folder / "cut").touch()
                continue
            data = f"{line}\n".encode(errors="replace")
            text.write(data[:room])
            room -= len(data)
            if room < 0:
                raise TooLargeError


def _check_parts(file: Path, folder: Path) -> None:
    """Office refuses a file for a fault in a part that holds no text, such as its styles."""
    try:
        Package(file).require_sound_parts()
    except BrokenError as error:
        _mark_broken(folder, error)


def _mark_broken(folder: Path, error: BrokenError) -> None:
    (folder / "broken").touch()
    (folder / "problem").write_text(str(error), "utf-8")


def _mark_cut(folder: Path) -> None:
    (folder / "cut").touch()
    with (folder / "text").open("ab") as text:
        if text.tell():
            text.write(b"[cut]\n")


def _write_strings(strings: Iterable[str], folder: Path) -> None:
    """Write each distinct string, or nothing if there are too many."""
    distinct: dict[bytes, None] = {}
    room = _STRINGS_BYTES
    for string in strings:
        line = f"{string}\n".encode(errors="replace")
        if line not in distinct:
            distinct[line] = None
            room -= len(line)
        if room < 0:
            raise TooLargeError
    (folder / "strings").write_bytes(b"".join(distinct))


def _out_of_time(*_: object) -> NoReturn:
    raise TooLargeError


if __name__ == "__main__":
    with suppress(ValueError, OSError):  # macOS does not take this limit.
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    convert(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
