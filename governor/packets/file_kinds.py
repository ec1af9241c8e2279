"""Tells what a file is from its bytes, and whether that is what its name says."""

import codecs
import io
import json
import posixpath
import re
import zipfile
from typing import NamedTuple
from xml.parsers import expat

from governor.model.packet import Media
from governor.packets.pictures import picture_type

START_BYTES = 8192
"""How much of a file `identify` needs."""

NOT_UTF_8 = (
    "Its text is not UTF-8, so each byte that could not be read is written here as \\xNN. "
    "The file itself has the bytes, and may be sound in another encoding."
)

DOCUMENTS = ("docx", "pptx", "xlsx", "pdf")
TEXTS = ("text", "markdown", "csv", "html", "svg")


class FileKind(NamedTuple):
    """How a file is shown, its MIME type, and what a sentence calls it."""

    media: Media
    mime: str
    words: str


TEXT = FileKind("text", "text/plain", "plain text")
BINARY = FileKind("other", "application/octet-stream", "binary data")
UTF_16 = FileKind("other", "text/plain;charset=utf-16", "UTF-16 text")
"""A packet reads a file's own bytes as UTF-8, so this kind is converted as a document is."""

_ZIP_FILE = FileKind("other", BINARY.mime, "a zip file")
_JSON = FileKind("text", "text/plain", "JSON")
_XML = FileKind("text", "text/plain", "XML")
_SVG = FileKind("svg", "image/svg+xml", "an SVG picture")
PARSED = (_ZIP_FILE, _JSON, _XML, _SVG)
"""The kinds that `parse_fault` reads."""

_OFFICE = "application/vnd.openxmlformats-officedocument."
_BY_EXTENSION = {
    ".md": FileKind("markdown", "text/markdown", "Markdown"),
    ".markdown": FileKind("markdown", "text/markdown", "Markdown"),
    ".csv": FileKind("csv", "text/csv", "a CSV table"),
    ".tsv": FileKind("csv", "text/tab-separated-values", "a TSV table"),
    ".html": FileKind("html", "text/html", "HTML"),
    ".htm": FileKind("html", "text/html", "HTML"),
    ".svg": _SVG,
    ".json": _JSON,
    ".ipynb": _JSON,
    ".xml": _XML,
    **dict.fromkeys((".zip", ".jar", ".whl", ".epub", ".odt", ".ods", ".odp"), _ZIP_FILE),
    ".png": FileKind("image", "image/png", "a PNG picture"),
    ".jpg": FileKind("image", "image/jpeg", "a JPEG picture"),
    ".jpeg": FileKind("image", "image/jpeg", "a JPEG picture"),
    ".gif": FileKind("image", "image/gif", "a GIF picture"),
    ".webp": FileKind("image", "image/webp", "a WebP picture"),
    ".pdf": FileKind("pdf", "application/pdf", "a PDF"),
    ".docx": FileKind("docx", _OFFICE + "wordprocessingml.document", "a Word document"),
    ".pptx": FileKind("pptx", _OFFICE + "presentationml.presentation", "a PowerPoint presentation"),
    ".xlsx": FileKind("xlsx", _OFFICE + "spreadsheetml.sheet", "an Excel workbook"),
    ".xlsm": FileKind(
        "xlsx", "application/vnd.ms-excel.sheet.macroEnabled.12", "an Excel workbook"
    ),
}
_BY_MIME = {kind.mime: kind for kind in _BY_EXTENSION.values()}
_ZIP_STARTS = (b"PK\3\4", b"PK\5\6")
_COMPOUND_FILE_START = b"\xd0\xcf\x11\xe0"  # Office's older formats, and its encrypted files
_UTF_16_STARTS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# A test's data may be malformed on purpose, and tools read their own settings leniently.
_TEST_DATA = re.compile(r"(?:^|/)_*(?:tests?|testdata|fixtures?)_*/")
_LENIENT_JSON = re.compile(r"(?:^|/)(?:\.|[jt]sconfig|devcontainer)")


def identify(path: str, start: bytes) -> tuple[FileKind, str]:
    """Return what the file is, and a sentence if it is empty or not what its name says.

    A name that promises no format, such as `__init__.py`, is never at fault.
    """
    named = _BY_EXTENSION.get(posixpath.splitext(path)[1].lower())
    found = _kind_of_content(start, named or TEXT)
    if named is None:
        return found, ""
    if len(start) < START_BYTES and not start.strip():
        return found, "It is empty."
    if found == named or (found == UTF_16 and named.media in TEXTS):
        return found, ""
    return found, f"It is named as {named.words}, but it is {found.words}."


def parse_fault(path: str, kind: FileKind, data: bytes) -> str:
    """Return a sentence if the standard parser of this kind refuses the whole file."""
    if _TEST_DATA.search(path):
        return ""
    try:
        if kind == _ZIP_FILE:
            zipfile.ZipFile(io.BytesIO(data)).close()
        elif kind == _JSON and not _LENIENT_JSON.search(path):
            json.loads(data)
        elif kind in (_XML, _SVG) and b"<!ENTITY" not in data:  # Entities can expand without end.
            expat.ParserCreate().Parse(data, True)
    except zipfile.BadZipFile:
        return "It is corrupt: the zip file is cut short or damaged."
    except json.JSONDecodeError as error:
        is_comment = error.doc.startswith(("//", "/*"), error.pos)
        return "" if is_comment else f"It is not valid JSON ({error})."
    except expat.ExpatError as error:
        return f"It is not valid XML ({error})."
    except (ValueError, LookupError, RecursionError, NotImplementedError):
        pass  # The parser met a limit of its own, such as an encoding that it lacks.
    return ""


def promises_a_format(path: str) -> bool:
    """Return whether the name says what the file must hold."""
    return posixpath.splitext(path)[1].lower() in _BY_EXTENSION


def _kind_of_content(start: bytes, named: FileKind) -> FileKind:
    """Return the kind that a file's first bytes show.

    The name decides only between kinds that start alike.
    """
    picture = picture_type(start)
    if picture:
        return _BY_MIME[picture]
    # A PDF reader looks for the header in the first kilobyte.
    if start.startswith(b"%PDF-") or (named.media == "pdf" and b"%PDF-" in start[:1024]):
        return _BY_EXTENSION[".pdf"]
    is_office = named.media in DOCUMENTS and named.media != "pdf"
    if is_office and start.startswith((*_ZIP_STARTS, _COMPOUND_FILE_START)):
        return named
    if start.startswith(_ZIP_STARTS):
        return _ZIP_FILE
    if start.startswith(_UTF_16_STARTS):
        return UTF_16
    if b"\0" in start:
        return BINARY
    return named if named.media in TEXTS else TEXT
