"""Which of a trial's files a packet shows, and the blind copy of each.

Conversions are execution, so they are only read here: each is a folder of the packet's sealed
`renditions` tree, with any of the files `text`, `copy`, `strings`, `problem` and `picture-N`.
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
from governor.packets.blind_text import NO_TERMS, Cleaner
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
_MARGIN = 4096  # Read past a cut, so that no name is split before it is masked.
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


class Copier:
    """Makes one trial's copies. `limit` bounds their text, and `room` their bytes.

    `telling` gathers the kinds of file whose bytes hold a name, which cannot be masked there.
    `pictured` gathers the files that hold one and that a view made pictures of.
    """

    def __init__(
        self, objects: Objects, renditions: Node, cleaner: Cleaner, limit: int, room: int
    ) -> None:
        self._objects, self._renditions, self._cleaner = objects, renditions, cleaner
        self._limit, self._room = limit, room
        self.telling: set[Media] = set()
        self.pictured: list[str] = []

    def copies(self, trial: Trial, files: list[Chosen], views: tuple[View, ...]) -> list[ShownFile]:
        made = [[(v, view_key(trial, f, v)) for v in views if applies(v, f)] for f in files]
        texts = [self._source(file) for file in files]
        texts += [self._made(key).get(b"text") for own in made for _, key in own]
        given = iter(shares([text.size if text else 0 for text in texts], self._limit))
        copies, changed = list[ShownFile](), set[str]()
        for file in files:
            before = self._cleaner.found.total()
            copy = self._copy(file, next(given))
            if any(copy.path == other.path for other in copies):  # Masking made two names alike.
                copy = replace(copy, path=f"{copy.path} ({len(copies) + 1})")
            copies.append(copy)
            if self._cleaner.found.total() > before:
                changed.add(copies[-1].path)
        copies = [
            replace(copy, views=tuple(self._view(view, key, next(given)) for view, key in own))
            for copy, own in zip(copies, made, strict=True)
        ]
        drawn = (copy.path for copy in copies if any(view.pictures for view in copy.views))
        self.pictured += (path for path in drawn if path in changed)
        return copies

    def _made(self, key: bytes) -> Node:
        entry = self._renditions.get(key)
        node = read_node(self._objects, entry.digest) if entry and entry.kind == FOLDER else {}
        return {name: part for name, part in node.items() if part.kind == FILE}

    def _source(self, file: Chosen) -> Entry | None:
        if file.is_converted:
            return self._made(conversion_key(file)).get(b"text")
        return file.entry if file.media in TEXTS else None

    def _text(self, entry: Entry | None, limit: int) -> tuple[str, bool]:
        if entry is None:
            return "", False
        text = self._cleaner.text(self._objects.excerpt(entry.digest, limit + _MARGIN)[0])
        cut = entry.size > limit
        return text.encode()[:limit].decode(errors="ignore") if cut else text, cut

    def _bytes(self, entry: Entry | None) -> bytes | None:
        if entry is None or entry.size > self._room:
            return None
        self._room -= entry.size
        return self._objects.read(entry.digest, entry.size)

    def _copy(self, file: Chosen, share: int) -> ShownFile:
        path, entry = self._cleaner.name(file.path), file.entry
        if entry is None:
            return ShownFile(path, written=False, problem="The agent did not write this file.")
        copy = ShownFile(path, file.media, entry.size, mime=file.mime)
        if entry.kind == LINK:
            return replace(copy, text=self._cleaner.name(f"link to {shown(entry.target)}\n"))
        if entry.kind != FILE:
            return replace(copy, text="", problem="It is not a regular file.")
        if file.media not in TEXTS:
            return self._binary(file, copy, share)
        is_offered = share < entry.size <= min(_WHOLE_TEXT_BYTES, self._room)
        text, cut = self._text(entry, entry.size if is_offered else share)
        whole = text.encode()
        if not is_offered:  # The size of the file itself would tell that words were taken out.
            return replace(copy, text=text, cut=cut, size=entry.size if cut else len(whole))
        self._room -= entry.size
        start = whole[:share].decode(errors="ignore")
        return replace(copy, text=start, cut=True, size=len(whole), data=whole)

    def _binary(self, file: Chosen, copy: ShownFile, share: int) -> ShownFile:
        made = self._made(conversion_key(file)) if file.is_converted else {}
        problem = self._text(made.get(b"problem"), 300)[0]
        if b"text" in made:
            text, cut = self._text(made[b"text"], share)
            copy = replace(copy, text=text, cut=cut)
        is_blind = self._cleaner.terms is not NO_TERMS
        source = made.get(b"copy") if file.is_converted and is_blind else file.entry
        if (data := self._bytes(source)) is None:
            return replace(copy, problem=problem or "It is too large to copy.")
        if is_blind and (found := self._cleaner.terms.names.search(self._strings(made, data))):
            self._cleaner.note("removed", f"the bytes of {file.path}, which hold {found[0]}")
            self.telling.add(file.media)
        return replace(copy, data=data, size=len(data), problem=problem)

    def _strings(self, made: Node, data: bytes) -> str:
        if strings := made.get(b"strings"):
            return self._objects.excerpt(strings.digest, limits.TEXT_BYTES)[0]
        narrow = data.replace(b"\0", b"")  # Without its zero bytes, UTF-16 reads as ASCII.
        return b"\n".join([*_STRINGS.findall(narrow), *_STRINGS.findall(data)]).decode()

    def _view(self, view: View, key: bytes, share: int) -> ShownView:
        made = self._made(key)
        text, cut = self._text(made.get(b"text"), share)
        pictures = list(self._pictures(made))
        cut |= len(pictures) < sum(name.startswith(b"picture-") for name in made)
        return ShownView(
            view.name, text, tuple(pictures), cut, self._text(made.get(b"problem"), 300)[0]
        )

    def _pictures(self, made: Node) -> Iterator[Picture]:
        entries = [entry for name, entry in made.items() if name.startswith(b"picture-")]
        for entry in entries[:PICTURES]:
            if (data := self._bytes(entry)) and (mime := image_type(data)):
                yield Picture(mime, data)
