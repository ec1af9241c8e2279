"""The file or folder that is imported, and the parsing of its JSON."""

import io
import json
import re
import zipfile
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from governor.formats.convert import convert
from governor.model import limits
from governor.model.text import as_text, inert
from governor.seal.user_files import read_bytes

T = TypeVar("T")

_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\{|\[\s*[\]{["\d])')


class ResultFiles:
    """A file or a folder of results. It remembers what was read, so that only that is sealed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_folder = path.is_dir()
        self._read: dict[Path, bytes] = {}
        self._size = 0

    def name_of(self, file: Path) -> str:
        """Return a file's name within the source, safe to print."""
        return inert(file.relative_to(self.path).as_posix() if self.is_folder else file.name)

    def find(self, *patterns: str) -> list[Path]:
        """Return the paths in the folder that match the globs, with run-2 before run-10."""
        found = {path for pattern in patterns for path in self.path.glob(pattern)}
        return sorted(found, key=_natural_order)

    def data(self, file: Path) -> bytes:
        """Return a file's bytes, which are read only once."""
        if file not in self._read:
            is_log = self.is_folder or file.suffix.lower() in (".json", ".eval")
            self._read[file] = read_bytes(file, limits.LOG_BYTES if is_log else limits.TABLE_BYTES)
            self._size += len(self._read[file])
            if self._size > limits.LOG_BYTES:
                raise ValueError(f"its results are over the limit of {limits.LOG_BYTES:,} bytes")
        return self._read[file]

    @cached_property
    def is_json(self) -> bool:
        """Whether the source is one JSON file, by its suffix or its first bytes."""
        if self.is_folder:
            return False
        return self.path.suffix.lower() == ".json" or bool(_JSON.match(self.data(self.path)))

    @property
    def top_level(self) -> Mapping[str, object]:
        """The object in a JSON file. For any other source it is empty."""
        if self.is_json and isinstance(self._document, dict):
            return self._document
        return {}

    def load(self, file: Path, kind: type[T]) -> T:
        """Return a JSON file of the source as a `kind`, or raise ValueError."""
        if not self.is_folder:
            return convert(self._document, kind)
        return decode(self.data(file), kind, self.name_of(file))

    @property
    def sealed(self) -> bytes:
        """The bytes to seal: the file itself, or a zip of the folder's files that were read."""
        if not self.is_folder:
            return self.data(self.path)
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for file in sorted(self._read):
                archive.writestr(zipfile.ZipInfo(self.name_of(file)), self._read[file])
        return packed.getvalue()

    @cached_property
    def _document(self) -> object:
        return _parse_json(self.data(self.path), self.path)


def decode(data: bytes, kind: type[T], name: str) -> T:
    """Return JSON as a `kind`, or raise a ValueError that starts with `name`."""
    try:
        return convert(_parse_json(data, name), kind)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _parse_json(data: bytes, name: object) -> object:
    """Parse JSON with exact decimals. NaN, which Python's tools write for "no score", is null."""
    try:
        return json.loads(as_text(data, name), parse_float=_number, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None


def _number(text: str) -> int | Decimal:
    # A model that writes these files may give a count or an id as 2.0.
    return int(text.removesuffix(".0")) if text.endswith(".0") else Decimal(text)


def _natural_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
