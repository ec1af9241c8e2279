"""Writes a file that the user named, and never over one that governor did not write."""

import re
from pathlib import Path

from governor.model import limits
from governor.model.errors import InputError
from governor.seal.user_files import read_bytes

_PAGE = rb'<!doctype html>\n<html lang="en">\n.{0,500}base-uri \'none\'; form-action \'none\';'
# How each file that any release wrote begins and ends. A changed file adds a form, and keeps the old.
_FORMS = (
    (_PAGE + rb".{0,500}<title>[^<]*(: provisional decision|Blind review)</title>", b"</html>"),
    (rb"# [^\n]*: provisional decision\n", b"governor verify checks the evidence itself."),
    (
        rb"<\?xml [^>]*>\n<testsuites [^>]*>\s*<testsuite [^>]*>\s*<testcase [^>]* earns its cost\"",
        b"</testsuites>",
    ),
    (rb"\xef\xbb\xbfrun,case,arm,repeat,outcome,analysed,score,", b""),
    (rb'\{\n  "ok": \w+,\n  "files": \d+,\n  "problems": ', b"}"),
    (rb"(problem \(.*\n)?EVIDENCE: (VERIFIED \d+ FILES|NOT VERIFIED)\n", b""),
)
_STREAMS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def require_replaceable(path: Path, remedy: str = "choose another place with --output") -> None:
    """Raise InputError unless the path may be written.

    It may be a new or empty file, a device, a pipe, or an unsealed file that governor wrote.
    """
    if path.parent in _STREAMS or not path.is_file():
        return
    data = read_bytes(path, limits.PACKET_BYTES).replace(b"\r\n", b"\n").rstrip() + b"\n"
    if data.strip() and not _is_our_output(data):
        raise InputError(f"{path} exists, and is not as governor wrote it; move it, or {remedy}")
    for folder in path.resolve().parents:
        if folder.name == "runs" and any(folder.parent.glob("ledger/000001-*.dsse")):
            raise InputError(f"{path} is among the sealed files of {folder.parent}; {remedy}")


def _is_our_output(data: bytes) -> bool:
    return any(
        data.endswith(end + b"\n") and re.match(start, data, re.DOTALL) for start, end in _FORMS
    )


def write_output(path: Path, data: bytes) -> None:
    """Write a file. A stream is appended to, since the shell may have opened it with `>>`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab" if path.parent in _STREAMS else "wb") as file:
        file.write(data)
