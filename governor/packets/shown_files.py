"""Which of a trial's files a packet shows, and the copy of each.

Conversions are execution, so they are only read here: each is a folder of the packet's sealed
`renditions` tree, with any of the files `text`, `strings`, `problem` and `picture-N`.
"""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec.structs import replace

from governor.model import limits
from governor.model.plan import View
from governor.model.review import Media, Picture, ShownFile, ShownView
from governor.packets.diffs import work
from governor.packets.ignored import IgnoredInTree
from governor.packets.shared_diff import is_generated, shares
from governor.seal.digests import PREFIX, digest_of
from governor.seal.store import Objects
from governor.seal.tree import FILE, FOLDER, LINK, Entry, Node, lookup, read_node, shown, walk
from governor.state.attempts import Trial

DOCUMENTS = ("docx", "pptx", "xlsx", "pdf")
TEXTS = ("text", "markdown", "csv", "html", "svg")
PICTURES = 8
_FILES = 100
_WHOLE_TEXT_BYTES = 4 * limits.MIB
_OFFICE = "application/vnd.openxmlformats-officedocument."
_KINDS: dict[str, tuple[Media, str]] = {
    ".md": ("markdown", "text/markdown"),
    ".markdown": ("markdown", "text/markdown"),
    ".csv": ("csv", "text/csv"),
    ".tsv": ("csv", "text/tab-separated-values"),
    ".html": ("html", "text/html"),
    ".htm": ("html", "text/html"),
    ".svg": ("svg", "image/svg+xml"),
    ".docx": ("docx", _OFFICE + "wordprocessingml.document"),
    ".pptx": ("pptx", _OFFICE + "presentationml.presentation"),
    ".xlsx": ("xlsx", _OFFICE + "spreadsheetml.sheet"),
    ".xlsm": ("xlsx", "application/vnd.ms-excel.sheet.macroEnabled.12"),
}
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)
_STRINGS = re.compile(rb"[ -~]{8,}")


class Chosen(NamedTuple):
    """`entry` is None for a named file that is not there."""

    path: str
    entry: Entry | None
    media: Media = "other"
    mime: str = "application/octet-stream"

    @property
    def is_converted(self) -> bool:
        return self.media in (*DOCUMENTS, "image")


def image_type(start: bytes) -> str | None:
    return f"image/{found.lastgroup}" if (found := _IMAGE.match(start)) else None


def applies(view: View, file: Chosen) -> bool:
    names = file.path.lower(), posixpath.basename(file.path).lower()
    matches = any(fnmatchcase(name, pattern.lower()) for name in names for pattern in view.files)
    return matches and file.entry is not None and file.entry.kind == FILE


def conversion_key(file: Chosen) -> bytes:
    assert file.entry is not None
    return _key(file.media, file.entry.digest)


def view_key(trial: Trial, file: Chosen, view: View) -> bytes:
    return _key(view.name, trial.after or "", file.path)


def _key(*parts: str) -> bytes:
    return digest_of("\0".join(parts).encode()).removeprefix(PREFIX).encode()


def chosen_files(
    objects: Objects, trial: Trial, own: tuple[bytes, ...]
) -> tuple[list[Chosen], bool]:
    """The files to show, and whether there were more."""
    if trial.after is None:
        return [], False
    found: dict[bytes, Entry | None] = {}
    for name in trial.case.outputs:
        path, entry = posixpath.normpath(name).encode(), lookup(objects, trial.after, name)
        if entry is None or entry.kind != FOLDER:
            found[name.encode()] = entry
            continue
        inside = walk(objects, entry.digest, b"" if path == b"." else path + b"/")
        files = {p: e for p, e in inside if e.kind == FILE and not (p + b"/").startswith(own)}
        found.update(files if files else [(path, None)])
    if not trial.case.outputs:
        ignored = IgnoredInTree(objects, trial.after)
        left = [
            (path, now)
            for path, _, now in work(objects, trial.before, trial.after, own)
            if now and now.kind == FILE and not ignored(path)
        ]
        found |= sorted(left, key=lambda file: is_generated(file[0]))
    first = list(found.items())[:_FILES]
    return [_chosen(objects, shown(path), entry) for path, entry in first], len(found) > _FILES


def _chosen(objects: Objects, path: str, entry: Entry | None) -> Chosen:
    """The first bytes decide what is no text, so a text file that is named .xlsx shows as text."""
    if entry is None or entry.kind != FILE:
        return Chosen(path, entry, "text" if entry and entry.kind == LINK else "other")
    start = next(objects.chunks(entry.digest), b"")[:8192]
    media, mime = _KINDS.get(posixpath.splitext(path)[1].lower(), ("text", "text/plain"))
    if image := image_type(start):
        return Chosen(path, entry, "image", image)
    if start.startswith(b"%PDF-"):
        return Chosen(path, entry, "pdf", "application/pdf")
    if media in DOCUMENTS and start.startswith(b"PK"):
        return Chosen(path, entry, media, mime)
    if b"\0" in start:
        return Chosen(path, entry)
    return Chosen(path, entry, *((media, mime) if media in TEXTS else ("text", "text/plain")))


class TextSource(NamedTuple):
    """The object that a text is the start of, and how many of its bytes are shown."""

    digest: str
    keep: int


class Copy(NamedTuple):
    """A file with nothing masked, and where its text and each view's text come from.

    `strings` is what a search through the bytes of a binary file would find.
    """

    file: ShownFile
    text_source: TextSource | None = None
    view_sources: tuple[TextSource | None, ...] = ()
    strings: str = ""


def copies_of(
    objects: Objects,
    renditions: Node,
    trial: Trial,
    files: list[Chosen],
    views: tuple[View, ...],
    *,
    text_bytes: int,
    copy_bytes: int,
) -> list[Copy]:
    """Return a copy of each file. Their texts share `text_bytes`, and their data `copy_bytes`."""
    return _Copier(objects, renditions, text_bytes, copy_bytes).copies(trial, files, views)


class _Copier:
    def __init__(self, objects: Objects, renditions: Node, limit: int, room: int) -> None:
        self._objects, self._renditions = objects, renditions
        self._limit, self._room = limit, room

    def copies(self, trial: Trial, files: list[Chosen], views: tuple[View, ...]) -> list[Copy]:
        made = [[(v, view_key(trial, f, v)) for v in views if applies(v, f)] for f in files]
        texts = [self._source(file) for file in files]
        texts += [self._made(key).get(b"text") for own in made for _, key in own]
        given = shares([text.size if text else 0 for text in texts], self._limit)
        sources = (
            TextSource(text.digest, share) if text and text.kind == FILE else None
            for text, share in zip(texts, given, strict=True)
        )
        copies = [self._copy(file, next(sources)) for file in files]
        for index, own in enumerate(made):
            of_views = tuple(next(sources) for _ in own)
            seen = (self._view(*each, at) for each, at in zip(own, of_views, strict=True))
            file = replace(copies[index].file, views=tuple(seen))
            copies[index] = copies[index]._replace(file=file, view_sources=of_views)
        return copies

    def _made(self, key: bytes) -> Node:
        entry = self._renditions.get(key)
        node = read_node(self._objects, entry.digest) if entry and entry.kind == FOLDER else {}
        return {name: part for name, part in node.items() if part.kind == FILE}

    def _source(self, file: Chosen) -> Entry | None:
        if file.is_converted:
            return self._made(conversion_key(file)).get(b"text")
        return file.entry if file.media in TEXTS else None

    def _text(self, source: TextSource | None) -> tuple[str, bool]:
        return self._objects.excerpt(*source) if source else ("", False)

    def _problem(self, made: Node) -> str:
        return self._objects.excerpt(made[b"problem"].digest, 300)[0] if b"problem" in made else ""

    def _bytes(self, entry: Entry | None) -> bytes | None:
        if entry is None or entry.size > self._room:
            return None
        self._room -= entry.size
        return self._objects.read(entry.digest, entry.size)

    def _copy(self, file: Chosen, source: TextSource | None) -> Copy:
        path, entry = file.path, file.entry
        if entry is None:
            problem = "The agent did not write this file."
            return Copy(ShownFile(path, written=False, problem=problem))
        copy = ShownFile(path, file.media, entry.size, mime=file.mime)
        if entry.kind == LINK:
            return Copy(replace(copy, text=f"link to {entry.target.decode(errors='replace')}\n"))
        if entry.kind != FILE:
            return Copy(replace(copy, text="", problem="It is not a regular file."))
        if source:
            text, cut = self._text(source)
            copy = replace(copy, text=text, cut=cut)
        if file.media in TEXTS:
            is_offered = copy.cut and entry.size <= _WHOLE_TEXT_BYTES
            return Copy(replace(copy, data=self._bytes(entry) if is_offered else None), source)
        made = self._made(conversion_key(file)) if file.is_converted else {}
        problem = self._problem(made)
        # A document's secrets are packed, so only its conversion can tell that it is safe to copy.
        is_unsafe = file.is_converted and bool(self._renditions) and b"copy" not in made
        if is_unsafe or (data := self._bytes(entry)) is None:
            return Copy(replace(copy, problem=problem or "It is too large to copy."), source)
        copy = replace(copy, data=data, problem=problem)
        return Copy(copy, source, strings=self._strings(made, data))

    def _strings(self, made: Node, data: bytes) -> str:
        narrow = data.replace(b"\0", b"")  # Without its zero bytes, UTF-16 reads as ASCII.
        found = b"\n".join([*_STRINGS.findall(narrow), *_STRINGS.findall(data)]).decode()
        if strings := made.get(b"strings"):
            found += "\n" + self._objects.excerpt(strings.digest, limits.TEXT_BYTES)[0]
        return found

    def _view(self, view: View, key: bytes, source: TextSource | None) -> ShownView:
        made = self._made(key)
        text, cut = self._text(source)
        pictures = list(self._pictures(made))
        cut |= len(pictures) < sum(name.startswith(b"picture-") for name in made)
        return ShownView(view.name, text, tuple(pictures), cut, self._problem(made))

    def _pictures(self, made: Node) -> Iterator[Picture]:
        entries = [entry for name, entry in made.items() if name.startswith(b"picture-")]
        for entry in entries[:PICTURES]:
            if (data := self._bytes(entry)) and (mime := image_type(data)):
                yield Picture(mime, data)
