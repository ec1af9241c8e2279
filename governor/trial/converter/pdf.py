"""The text of a PDF, read with pypdf."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import BrokenError, TooLargeError, UnreadableError

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

_PAGES = 500


def lines(file: Path) -> Iterator[str | None]:
    """Yield the text and comments of each page, and then the form's fields."""
    reader = _open(file)
    has_text = False
    held_back: list[str] = []  # Headings alone would pass for the text of a scan.
    for number, page in enumerate(reader.pages, 1):
        if number > _PAGES:
            raise TooLargeError
        text = "\n".join([page.extract_text(), *_comments(page)])
        held_back += [f"## Page {number}", text]
        has_text = has_text or bool(text.strip())
        if has_text:
            yield from held_back
            held_back.clear()
    fields = reader.get_fields()
    if fields:
        yield "## Form fields"
        yield from (f"{name}: {field.get('/V', '')}" for name, field in fields.items())
    elif not has_text:
        raise UnreadableError("It holds no text, and may be a scan.")


def strings(file: Path) -> Iterator[str]:
    """Yield what a PDF viewer shows or finds: properties, bookmarks, text and annotations."""
    reader = _open(file)
    yield from (str(value) for value in (reader.metadata or {}).values())
    yield str(reader.outline)
    for page in reader.pages:
        yield page.extract_text()
        yield from (str(note.get_object()) for note in page.annotations or ())


def _open(file: Path) -> "PdfReader":
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, FileNotDecryptedError, LimitReachedError

    try:
        reader = PdfReader(file)
        pages = len(reader.pages)
    except (FileNotDecryptedError, DependencyError):
        raise UnreadableError("It is encrypted.") from None
    except (LimitReachedError, MemoryError):
        raise TooLargeError from None
    except (OSError, NotImplementedError, RecursionError):
        raise
    except Exception:  # pypdf repairs what it can, and raises all kinds of errors for the rest.
        raise BrokenError("It is corrupt: its pages cannot be found.") from None
    if not pages:
        raise BrokenError("It is empty: it has no pages.")
    return reader


def _comments(page: "PageObject") -> Iterator[str]:
    from pypdf.generic import DictionaryObject

    for reference in page.annotations or ():
        note = reference.get_object()
        if isinstance(note, DictionaryObject) and note.get("/Contents"):
            yield f"Comment: {note['/Contents']}"
