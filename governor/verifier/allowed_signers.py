"""Reads OpenSSH's allowed_signers, as ssh-keygen(1) describes it, and bare public keys."""

import calendar
import math
import re
import time
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from governor.model.codec import require_unique
from governor.model.errors import InputError
from governor.seal.keys import ED25519
from governor.seal.sshsig import KEY_TYPES, NAMESPACE, SshKey
from governor.seal.user_files import read_text

RUNNERS = "governor-runner"

_QUOTED = r'"(?:\\"|[^"])*+"?'
_FIELD = re.compile(rf"(?:{_QUOTED}|\S)++")
_OPTION = re.compile(rf"([^\s,=]+)(?:=({_QUOTED}|[^\s,]*))?")
_OPTIONS = {"cert-authority", "namespaces", "valid-after", "valid-before"}
_TIME = re.compile(
    r"([1-9]\d{3})(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:([01]\d|2[0-3])([0-5]\d)([0-5]\d|6[01])?)?(Z|UTC)?",
    re.ASCII | re.IGNORECASE,
)


class Trusted(NamedTuple):
    """A key that one line trusts.

    `after` and `before` are in seconds since 1970, and both are included.
    A runner's line names the runners' namespace in full: a pattern, or no option, does not do.
    """

    name: str
    key: str
    after: float = -math.inf
    before: float = math.inf
    is_runner: bool = False

    def covers(self, key: str, when: datetime) -> bool:
        """Return whether this line trusts that key at that time."""
        return key == self.key and self.after <= math.floor(when.timestamp()) <= self.before


def read_signers(path: Path) -> list[Trusted]:
    """Return the keys that a file trusts.

    Lines for DSA keys, certificate authorities and other namespaces grant nothing.
    """
    trusted = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            entry = _parse_line(line) if line else None
        except ValueError as error:
            raise InputError(f"{path}: line {number}: {error}") from None
        if entry is not None:
            trusted.append(entry)
    if not trusted:
        raise InputError(
            f'{path}: no line trusts a key in the namespace "{NAMESPACE}"; '
            'a line reads "NAME ssh-ed25519 AAAA…"'
        )
    return trusted


def _parse_line(line: str) -> Trusted | None:
    """Read principals, options, the key's type, the key and a comment. Raises ValueError."""
    fields = [] if line.lstrip().startswith("#") else _FIELD.findall(line)
    at = next((at for at, pair in enumerate(pairwise(fields)) if _is_key(*pair)), None)
    if at is None or fields[at] not in KEY_TYPES:
        return None
    try:
        key = SshKey.parse(" ".join(fields[at : at + 2]))
    except ValueError:
        if fields[at] == ED25519:
            raise
        return None
    options = _options(" ".join(fields[1:at]))
    after = _seconds(options["valid-after"]) if "valid-after" in options else -math.inf
    before = _seconds(options["valid-before"]) if "valid-before" in options else math.inf
    namespaces = options.get("namespaces", "*")
    is_runner = RUNNERS in namespaces.split(",") and _matches(RUNNERS, namespaces)
    if "cert-authority" in options or not (is_runner or _matches(NAMESPACE, namespaces)):
        return None
    if at and not _admits_someone(fields[0].strip('"')):
        return None
    comment = " ".join(fields[at + 2 :])
    name = fields[0] if at else comment or key.fingerprint
    return Trusted(name.strip('"'), key.text, after, before, is_runner)


def _is_key(kind: str, data: str) -> bool:
    return kind == ED25519 or (kind.startswith(("ssh-", "ecdsa-", "sk-")) and data[:4] == "AAAA")


def _options(text: str) -> dict[str, str]:
    given = [(name.lower(), value) for name, value in _OPTION.findall(text)]
    unknown = {name for name, _ in given} - _OPTIONS
    if unknown:
        raise ValueError(f'unknown option "{min(unknown)}"')
    require_unique("option", (name for name, _ in given))
    return {name: value.removeprefix('"').removesuffix('"') for name, value in given}


def _matches(text: str, patterns: str) -> bool:
    """Match as ssh_config(5) does: only * and ? are special, and a match after ! overrules."""
    matched = [
        pattern
        for pattern in patterns.split(",")
        if fnmatchcase(text, pattern.removeprefix("!").replace("[", "[[]"))
    ]
    return bool(matched) and not any(pattern.startswith("!") for pattern in matched)


def _admits_someone(principals: str) -> bool:
    """Evidence names no principal, so a line counts unless it excludes all whom it names."""
    patterns = set(principals.split(","))
    excluded = {pattern[1:] for pattern in patterns if pattern.startswith("!")}
    return "*" not in excluded and any(not p.startswith("!") for p in patterns - excluded)


def _seconds(text: str) -> float:
    found = _TIME.fullmatch(text)
    if found is None:
        raise ValueError(f'"{text}" is not a time of the form YYYYMMDD[HHMM[SS]][Z]')
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    when = (year, month, day, hour, minute, second, 0, 0, -1)
    return calendar.timegm(when) if found[7] else time.mktime(when)
