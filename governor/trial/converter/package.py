"""An Office file: a zip of XML parts, each of which is read only as far as it is needed."""

import errno
import posixpath
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import cast
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from .errors import BrokenError, TooLargeError, UnreadableError

_EXPANDED_BYTES = 128 << 20
_CHUNK_BYTES = 16 << 10
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_KINDS = {
    "document": "a Word document",
    "presentation": "a PowerPoint presentation",
    "workbook": "an Excel workbook",
}
_CONTENT_TYPES = "[Content_Types].xml"
_NEEDED_PART = re.compile(r"(?:word|xl|ppt|_rels|docprops)/(?:.*/)?(?!\._)[^/]*\.(?:xml|rels)")
_CELL_OR_NUMBER = re.compile(r"[A-Z]{0,3}[\d.-]{0,7}")


def tag_of(element: Element) -> str:
    """Return the element's name without its namespace."""
    return element.tag.rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """Return the attribute that has this name in any namespace, or "" if there is none."""
    if element is None:
        return ""
    return next((value for key, value in element.items() if key.endswith("}" + name)), "")


class Package:
    """The parts of one file. As in Office, their names ignore letter case."""

    def __init__(self, file: Path) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, UnicodeDecodeError):
            raise _why_no_zip(file) from None
        self._members = {_key(member.filename): member for member in self._zip.infolist()}
        self._room = _EXPANDED_BYTES

    def __contains__(self, part: str) -> bool:
        return _key(part) in self._members

    def main_part(self, root_tag: str, usual: str) -> str:
        """Return the part that holds the document, which must be of the kind with that root."""
        expected = _KINDS[root_tag]
        part = self.first_related("", "officeDocument", usual)
        if part not in self:
            raise BrokenError(f"It is a zip file, but not {expected}: {part} is missing.")
        found = _KINDS.get(tag_of(self.root(part)), expected)
        if found != expected:
            raise BrokenError(f"It is {found}, but is named as {expected}.")
        return part

    def related(self, part: str, *kinds: str) -> dict[str, str]:
        """Return the parts of these kinds that a part refers to, by the id of the reference."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        targets = {}
        for link in self.optional(listing):
            if link.get("Type", "").rpartition("/")[2] in kinds:
                path = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))
                targets[link.get("Id", "")] = path.lstrip("/")
        return {key: target for key, target in targets.items() if target in self}

    def first_related(self, part: str, kind: str, usual: str) -> str:
        """Return the one part of this kind that a part refers to, or else its usual name."""
        return next(iter(self.related(part, kind).values()), usual)

    def listed(
        self, main: str, entry_tag: str, kinds: Collection[str], usual: str
    ) -> Iterator[tuple[Element, str]]:
        """Yield each sheet or slide in order: its entry in the main part, and its own part.

        An entry that refers to no part has the name `usual`, with its number filled in.
        """
        parts = self.related(main, *kinds)
        for number, entry in enumerate(self.elements(main, {entry_tag}), 1):
            # PowerPoint's sections list the slides again, by number alone.
            if entry_tag != "sldId" or attribute(entry, "id"):
                yield entry, parts.get(attribute(entry, "id"), usual.format(number))

    def root(self, part: str) -> Element:
        """Return the root element, for its name and attributes. It may lack its children."""
        return next(self._events(part))[1]

    def whole(self, part: str) -> Element:
        """Return the root element with all that it holds."""
        events = self._events(part)
        _, root = next(events)
        for _ in events:
            pass
        return root

    def optional(self, part: str) -> Element:
        """Return a whole part, or an empty element if the file lacks it."""
        return self.whole(part) if part in self else Element("")

    def elements(self, part: str, tags: Collection[str]) -> Iterator[Element]:
        """Yield the outermost elements with these tags, and hold nothing else in memory."""
        ancestors: list[Element] = []
        wanted = None
        for event, element in self._events(part):
            if wanted is not None and element is not wanted:
                continue
            if event == "start":
                ancestors.append(element)
                wanted = element if tag_of(element) in tags else None
                continue
            if element is wanted:
                yield element
                wanted = None
            ancestors.pop()
            if ancestors:
                ancestors[-1].remove(element)

    def require_sound_parts(self) -> None:
        """Raise BrokenError unless each part that Office reads is well-formed XML.

        A file that a program saved, as its properties show, must still have its content types. A
        bare package of a few parts is read without them.
        """
        parts = [part for part in self._members if _NEEDED_PART.fullmatch(part)]
        # The cells were parsed for their text, and may be too many to parse again.
        parts = [part for part in parts if posixpath.dirname(part) != "xl/worksheets"]
        if _CONTENT_TYPES in self or "docProps/app.xml" in self:
            parts.append(_CONTENT_TYPES)
        for part in parts:
            for _ in self.elements(part, ()):
                pass

    def strings(self) -> Iterator[str]:
        """Yield all that a search of the unpacked file could find: names, text and attributes."""
        for part in self._members:
            yield part
            if part.endswith((".xml", ".rels")):
                for event, element in self._events(part):
                    if event == "end":
                        values = (element.text or "", *element.attrib.values())
                        yield from (v for v in values if not _CELL_OR_NUMBER.fullmatch(v))
                        element.clear()

    def _events(self, part: str) -> Iterator[tuple[str, Element]]:
        if part not in self:
            raise BrokenError(f"It is corrupt: its part {part} is missing.")
        parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
        try:
            with self._zip.open(self._members[_key(part)]) as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    self._room -= len(chunk)
                    if self._room < 0:
                        raise TooLargeError
                    parser.feed(chunk)
                    yield from cast(Iterator[tuple[str, Element]], parser.read_events())
            parser.close()
            yield from cast(Iterator[tuple[str, Element]], parser.read_events())
        except ParseError as error:
            raise BrokenError(f"It is corrupt: {part} is not valid XML ({error}).") from None
        except (zipfile.BadZipFile, zlib.error, EOFError):
            raise BrokenError(f"It is corrupt: its part {part} is damaged.") from None
        except OSError as error:
            if error.errno != errno.EINVAL:  # A damaged zip can place a part before its own start.
                raise
            raise BrokenError(f"It is corrupt: its part {part} is damaged.") from None


def _key(part: str) -> str:
    return unquote(part).replace("\\", "/").lstrip("/").lower()


def _why_no_zip(file: Path) -> Exception:
    """Office keeps both its older formats and a password-protected file in a compound file."""
    with file.open("rb") as stream:
        data = stream.read(_EXPANDED_BYTES)
    if not data.startswith(_COMPOUND_FILE):
        return BrokenError("It is corrupt: the zip file that holds it is cut short or damaged.")
    if _ENCRYPTED in data:
        return UnreadableError("It is protected by a password.")
    return BrokenError("It is in an older Office format than its name says.")
