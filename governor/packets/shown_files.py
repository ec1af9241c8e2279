"""Which of a trial's files a packet shows, and the copy of each.

Conversions and views are execution, so they are only read here. Each is a folder of the packet's
sealed `renditions` tree, whose files trial/renditions.py describes.
"""

import codecs
import posixpath
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec.structs import replace

from governor.decision.spans import as_text, first_bytes
from governor.model import limits
from governor.model.packet import Media, Picture, ShownFile, ShownView
from governor.model.plan import View
from governor.packets.diffs import work
from governor.packets.file_kinds import (
    BINARY,
    DOCUMENTS,
    NOT_UTF_8,
    PARSED,
    START_BYTES,
    TEXTS,
    UTF_16,
    identify,
    parse_fault,
    promises_a_format,
)
from governor.packets.ignored import IgnoredInTree
from governor.packets.pictures import is_damaged, picture_type
from governor.packets.shared_diff import is_generated, shares
from governor.seal.digests import PREFIX, digest_of
from governor.seal.store import Objects
from governor.seal.tree import FILE, FOLDER, LINK, Entry, Node, lookup, read_node, shown, walk
from governor.state.attempts import Trial

WITHHELD = "It is not offered for download, because it may hold a secret."

_MOST_FILES = 100
_PROBLEM_BYTES = 300
_PARSED_BYTES = 8 * limits.MIB
_PRINTABLE_RUN = re.compile(rb"[ -~]{8,}")
_EMPTY = "It is empty."
_DANGLING = "It is a link to a file that does not exist."
_TOO_LARGE = "It is too large to copy."
_DAMAGED_BY_REDACTION = "A secret was taken out of it, and it cannot be read without it."


class Chosen(NamedTuple):
    """A file to show. `entry` is None for a named file that is not there.

    `fault` is a sentence, if the file's bytes show that it is broken.
    """

    path: str
    entry: Entry | None
    media: Media = BINARY.media
    mime: str = BINARY.mime
    fault: str = ""

    @property
    def is_converted(self) -> bool:
        """Whether its text comes from the converter."""
        return self.media in DOCUMENTS or self.mime == UTF_16.mime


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


def chosen_files(
    objects: Objects, trial: Trial, arm_paths: tuple[bytes, ...]
) -> tuple[list[Chosen], bool]:
    """Return the files to show, and whether there were more.

    They are those that the case names, or else those that the trial added or changed. What an arm
    installs under `arm_paths` is left out.
    """
    if trial.after is None:
        return [], False
    if trial.case.outputs:
        found = dict(_named_files(objects, trial.after, trial.case.outputs, arm_paths))
    else:
        found = dict(_changed_files(objects, trial.before, trial.after, arm_paths))
    first = list(found.items())[:_MOST_FILES]
    files = [_chosen(objects, trial.after, path, entry) for path, entry in first]
    return files, len(found) > _MOST_FILES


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
    drafts = [_draft(objects, renditions, trial, file, views) for file in files]
    texts = [text for draft in drafts for text in draft.texts()]
    kept = shares([text.size for text in texts], text_bytes)
    sources = {
        text.digest: TextSource(text.digest, keep)
        # Equal texts get the same share, which is the smallest of theirs.
        for keep, text in sorted(zip(kept, texts, strict=True), key=lambda pair: -pair[0])
    }
    copier = _Copier(objects, trial, sources, copy_bytes)
    by_need = sorted(range(len(drafts)), key=lambda index: _need_of_room(files[index]))
    copies = {index: copier.copy(drafts[index]) for index in by_need}
    return [copies[index] for index in range(len(drafts))]


def bytes_to_copy(
    objects: Objects, renditions: Node, trial: Trial, files: list[Chosen], views: tuple[View, ...]
) -> int:
    """Return the `copy_bytes` with which no file and no view's picture would be left out."""
    entries = [file.entry for file in files if file.entry]
    for file in files:
        for _, parts in _draft(objects, renditions, trial, file, views).views:
            entries += _pictures(parts)
    return sum(entry.size for entry in entries)


def applies(view: View, file: Chosen) -> bool:
    """Return whether one of the view's patterns matches the file's path or name."""
    if file.entry is None or file.entry.kind != FILE:
        return False
    names = (file.path.lower(), posixpath.basename(file.path).lower())
    return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in view.files)


def conversion_key(file: Chosen) -> bytes:
    """Return the name of the file's conversion in the renditions tree."""
    assert file.entry is not None
    return _key(file.media, file.entry.digest)


def view_key(trial: Trial, file: Chosen, view: View) -> bytes:
    """Return the name of what the view made of the file, in the renditions tree."""
    return _key(view.name, trial.after or "", file.path)


def _key(*parts: str) -> bytes:
    return digest_of("\0".join(parts).encode()).removeprefix(PREFIX).encode()


def _named_files(
    objects: Objects, tree: str, names: tuple[str, ...], arm_paths: tuple[bytes, ...]
) -> Iterator[tuple[bytes, Entry | None]]:
    """Yield each named file, and the files in each named folder. An empty folder counts as absent."""
    for name in names:
        entry = lookup(objects, tree, name)
        if entry is None or entry.kind != FOLDER:
            yield name.encode(), entry
            continue
        folder = posixpath.normpath(name).encode()
        prefix = b"" if folder == b"." else folder + b"/"
        files = [
            (path, inner)
            for path, inner in walk(objects, entry.digest, prefix)
            if inner.kind == FILE and not (path + b"/").startswith(arm_paths)
        ]
        yield from files
        if not files:
            yield folder, None


def _changed_files(
    objects: Objects, before: str | None, after: str, arm_paths: tuple[bytes, ...]
) -> Iterator[tuple[bytes, Entry | None]]:
    """Yield the new and changed files that git does not ignore, with generated ones last."""
    is_ignored = IgnoredInTree(objects, after)
    files = [
        (path, entry)
        for path, _, entry in work(objects, before, after, arm_paths)
        if entry and (entry.kind == FILE or _is_dangling(objects, after, path, entry))
        if not is_ignored(path)
    ]
    yield from sorted(files, key=lambda file: is_generated(file[0]))


def _is_dangling(objects: Objects, tree: str, path: bytes, entry: Entry) -> bool:
    """Return whether a link that is named like a document leads to nothing in the tree."""
    if entry.kind != LINK or not promises_a_format(shown(path)):
        return False
    target = posixpath.normpath(posixpath.join(posixpath.dirname(path), entry.target))
    names = target.split(b"/")
    if names[0] in (b"", b".", b".."):
        return False
    for depth in range(1, len(names) + 1):
        step = lookup(objects, tree, b"/".join(names[:depth]))
        if step is None or step.kind == LINK:
            return step is None
    return False


def _chosen(objects: Objects, tree: str, name: bytes, entry: Entry | None) -> Chosen:
    path = shown(name)
    if entry is not None and entry.kind == LINK:
        is_dangling = _is_dangling(objects, tree, name, entry)
        return Chosen(path, entry, "text", fault=_DANGLING if is_dangling else "")
    if entry is None or entry.kind != FILE:
        return Chosen(path, entry)
    start = next(objects.chunks(entry.digest), b"")[:START_BYTES]
    kind, fault = identify(path, start)
    if not fault and kind in PARSED and entry.size <= _PARSED_BYTES:
        fault = parse_fault(path, kind, objects.read(entry.digest, entry.size))
    return Chosen(path, entry, kind.media, kind.mime, fault)


def _need_of_room(file: Chosen) -> tuple[bool, int]:
    """Return the key by which files take their turn for room.

    A large file must not crowd out small ones, nor a text one that cannot be shown as text.
    """
    return file.media in TEXTS, file.entry.size if file.entry else 0


class _Draft(NamedTuple):
    """A file, with the parts of its conversion and of each of its views."""

    file: Chosen
    conversion: Node
    views: list[tuple[View, Node]]

    def text(self) -> Entry | None:
        entry = self.file.entry
        if self.file.media in TEXTS and entry is not None and entry.kind == FILE:
            return entry
        return self.conversion.get(b"text")

    def texts(self) -> Iterator[Entry]:
        return filter(None, [self.text(), *(parts.get(b"text") for _, parts in self.views)])


def _draft(
    objects: Objects, renditions: Node, trial: Trial, file: Chosen, views: tuple[View, ...]
) -> _Draft:
    def parts(key: bytes) -> Node:
        entry = renditions.get(key)
        if entry is None or entry.kind != FOLDER:
            return {}
        node = read_node(objects, entry.digest)
        return {name: part for name, part in node.items() if part.kind == FILE}

    conversion = parts(conversion_key(file)) if file.is_converted else {}
    made = [(view, parts(view_key(trial, file, view))) for view in views if applies(view, file)]
    return _Draft(file, conversion, made)


class _Copier:
    """Copies one trial's files, until their data have used up `room`."""

    def __init__(
        self, objects: Objects, trial: Trial, sources: Mapping[str, TextSource], room: int
    ) -> None:
        self._objects = objects
        self._named = trial.case.outputs
        self._redacted = {name for call in trial.calls for name in call.redacted}
        self._sources = sources
        self._room = room

    def copy(self, draft: _Draft) -> Copy:
        path = draft.file.path
        entry = draft.file.entry
        if entry is None:
            problem = "The agent did not write this file."
            return Copy(ShownFile(path, written=False, problem=problem))
        file = ShownFile(path, draft.file.media, entry.size, mime=draft.file.mime)
        if draft.file.fault:
            file = self._as_broken(file, draft.file.fault)
        if entry.kind == LINK:
            return Copy(replace(file, text=f"link to {entry.target.decode(errors='replace')}\n"))
        if entry.kind != FILE:
            return Copy(replace(file, text="", problem="It is not a regular file."))
        source = self._source(draft.text())
        if source:
            file = self._with_text(file, source, is_cut=b"cut" in draft.conversion)
        if file.media in TEXTS:
            file = self._with_text_data(file, entry)
            strings = ""
        else:
            file = self._with_binary_data(file, entry, draft.conversion)
            strings = self._strings(file.data, draft.conversion)
        return Copy(
            file=replace(file, views=tuple(self._view(*made) for made in draft.views)),
            text_source=source,
            view_sources=tuple(self._source(parts.get(b"text")) for _, parts in draft.views),
            strings=strings,
        )

    def _source(self, text: Entry | None) -> TextSource | None:
        return self._sources[text.digest] if text else None

    def _data(self, entry: Entry) -> bytes | None:
        """Return the whole file, if there is still room for it."""
        if entry.size > self._room:
            return None
        self._room -= entry.size
        return self._objects.read(entry.digest, entry.size)

    def _problem(self, parts: Node) -> str:
        problem = parts.get(b"problem")
        return self._objects.excerpt(problem.digest, _PROBLEM_BYTES)[0] if problem else ""

    def _with_text(self, file: ShownFile, source: TextSource, *, is_cut: bool) -> ShownFile:
        """Add the start of the text, and a note if it is not UTF-8."""
        start = first_bytes(self._objects, source.digest, source.keep)
        is_whole = len(start) == self._objects.size(source.digest)
        # A cut may split a character, which says nothing about the encoding.
        try:
            text, _ = codecs.utf_8_decode(start, "strict", is_whole)
        except UnicodeDecodeError:
            text = as_text(start)
            file = _with_problem(file, NOT_UTF_8)
        return replace(file, text=text, cut=is_cut or not is_whole)

    def _with_text_data(self, file: ShownFile, entry: Entry) -> ShownFile:
        """Add a text file's bytes, if its text is cut or is not valid UTF-8."""
        if not entry.size and file.path in self._named:
            return replace(file, problem=_EMPTY)
        if file.cut or NOT_UTF_8 in file.problem:
            return replace(file, data=self._data(entry))
        return file

    def _with_binary_data(self, file: ShownFile, entry: Entry, conversion: Node) -> ShownFile:
        if b"broken" in conversion:
            file = self._as_broken(file, self._problem(conversion))
        else:
            file = _with_problem(file, self._problem(conversion))
        if b"withheld" in conversion:
            return _with_problem(file, WITHHELD)
        data = self._data(entry)
        if data is None:
            return _with_problem(file, _TOO_LARGE)
        file = replace(file, data=data)
        if file.media == "image" and is_damaged(data):
            # A provider refuses the whole request that holds such a picture.
            file = replace(file, media=BINARY.media, mime=BINARY.mime)
            return self._as_broken(file, "It is corrupt: the picture is cut short or damaged.")
        return file

    def _as_broken(self, file: ShownFile, problem: str) -> ShownFile:
        """Blame the agent for the damage, unless redacting a secret may have done it."""
        if f"./{file.path}" in self._redacted:
            return _with_problem(file, _DAMAGED_BY_REDACTION)
        return replace(_with_problem(file, problem), broken=True)

    def _strings(self, data: bytes | None, conversion: Node) -> str:
        if data is None:
            return ""
        narrow = data.replace(b"\0", b"")  # Without its zero bytes, UTF-16 reads as ASCII.
        runs = b"\n".join([*_PRINTABLE_RUN.findall(narrow), *_PRINTABLE_RUN.findall(data)])
        unpacked = conversion.get(b"strings")
        if unpacked is None:
            return runs.decode()
        return f"{runs.decode()}\n{self._objects.excerpt(unpacked.digest, limits.TEXT_BYTES)[0]}"

    def _view(self, view: View, parts: Node) -> ShownView:
        source = self._source(parts.get(b"text"))
        text, is_cut = self._objects.excerpt(*source) if source else ("", False)
        entries = _pictures(parts)
        pictures = []
        for entry in entries[: limits.PICTURES]:
            data = self._data(entry) or b""
            mime = picture_type(data)
            if mime:
                pictures.append(Picture(mime, data))
        return ShownView(
            name=view.name,
            text=text,
            pictures=tuple(pictures),
            cut=is_cut or b"cut" in parts or len(pictures) < len(entries),
            problem=self._problem(parts),
        )


def _pictures(parts: Node) -> list[Entry]:
    return [entry for name, entry in parts.items() if name.startswith(b"picture-")]


def _with_problem(file: ShownFile, problem: str) -> ShownFile:
    return replace(file, problem=f"{file.problem} {problem}".strip())
