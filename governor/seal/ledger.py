"""The ledger: signed manifests, each naming the digest of the one before.

A record is NNNNNN-KIND.json and NNNNNN-KIND.dsse. Writing the second commits it, so a last
manifest without its envelope is a write that was cut off, and not part of the ledger.
"""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from governor.model import limits
from governor.model.errors import EvidenceError, cause_of
from governor.seal import envelope
from governor.seal.container import Container
from governor.seal.digests import head_of
from governor.seal.files import PARTIAL
from governor.seal.keys import PublicKey

RECORD_FILE = re.compile(r"([0-9]{6,9})-([a-z0-9-]+)\.(json|dsse)")
_THREADS = 2
_THREADS_FROM = 300  # records; fewer do not repay the start
_BATCH = 64


class _Version(msgspec.Struct):
    format: int


class _Header(_Version):
    seq: int
    prev: str | None
    kind: str
    signer: str
    features: tuple[str, ...] = ()


class Manifest(NamedTuple):
    """A manifest's bytes, with its head and its path from the experiment's folder."""

    file: str
    kind: str
    head: str
    data: bytes


class _Unchecked(NamedTuple):
    stem: str
    signatures: envelope.Signatures


_Item = Manifest | EvidenceError | _Unchecked


class Ledger:
    """The files of a ledger. `format` and `features` are what the reader understands."""

    def __init__(
        self, files: Container, format: int, features: frozenset[str] = frozenset()
    ) -> None:
        self.folder = files.path
        self._files = files
        self._format = format
        self._features = features
        self._strays: list[str] = []
        self.leftovers: list[str] = []
        stems = set()
        for name in files.names():
            match = RECORD_FILE.fullmatch(name)
            if match:
                stems.add((int(match[1]), name.rpartition(".")[0]))
            elif name.endswith(PARTIAL):
                self.leftovers.append(name)
            else:
                self._strays.append(name)
        self.stems = sorted(stems)
        last = [(seq, stem) for seq, stem in self.stems if seq == self.stems[-1][0]]
        uncommitted = [(seq, stem) for seq, stem in last if not files.exists(f"{stem}.dsse")]
        if uncommitted:
            self.stems.remove(uncommitted[-1])
            self.leftovers.append(f"{uncommitted[-1][1]}.json")

    def __len__(self) -> int:
        return len(self.stems)

    def read(self) -> Iterator[Manifest | EvidenceError]:
        """Yield each manifest that can be read, after the problems found with it."""
        batches = _batches(self._items())
        is_long = len(self) >= _THREADS_FROM
        checked = _check_in_threads(batches) if is_long else map(_check, batches)
        for batch in checked:
            yield from batch

    def _items(self) -> Iterator[_Item]:
        for name in self._strays:
            yield EvidenceError("chain", f"ledger/{name}: does not belong in a ledger")
        prev: str | None = None
        expected = 1
        for seq, stem in self.stems:
            file = f"ledger/{stem}.json"
            if seq != expected:
                yield EvidenceError("chain", f"{file}: record {expected} should come here")
            expected = seq + 1
            try:
                data = self._files.read(f"{stem}.json", limits.MANIFEST_BYTES)
            except OSError as error:
                yield EvidenceError("chain", f"{file}: {error.strerror}")
                continue
            sealed = Manifest(file, stem.partition("-")[2], head_of(data), data)
            try:
                header = self._header(sealed)
            except EvidenceError as problem:
                yield problem
            else:
                yield from self._problems(sealed, header, stem, prev)
                yield sealed
            prev = sealed.head

    def _header(self, sealed: Manifest) -> _Header:
        try:
            version = msgspec.json.decode(sealed.data, type=_Version).format
            if version > self._format:
                raise EvidenceError(
                    "newer-format",
                    f"{sealed.file}: evidence format {version} is newer than format "
                    f"{self._format}, which this governor reads; upgrade governor",
                )
            if version < 1:
                raise ValueError(f"there is no format {version}")
            header = msgspec.json.decode(sealed.data, type=_Header)
            unknown = set(header.features) - self._features
            if version > 1 and unknown:
                raise EvidenceError(
                    "newer-format",
                    f"{sealed.file}: it needs the feature {min(unknown)}, which this governor "
                    "does not know; upgrade governor",
                )
            return header
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise EvidenceError("malformed", f"{sealed.file}: {error}") from None

    def _problems(
        self, sealed: Manifest, header: _Header, stem: str, prev: str | None
    ) -> Iterator[EvidenceError | _Unchecked]:
        try:
            signed = self._files.read(f"{stem}.dsse", limits.ENVELOPE_BYTES)
            key = PublicKey.parse(header.signer)
            if key.text != header.signer:
                raise ValueError("the signer is not written as a bare public key")
            statement, signatures = envelope.parse(signed, key)
            statement.require(envelope.MANIFEST, f"{stem}.json", sealed.head)
            yield _Unchecked(stem, signatures)
        except (OSError, ValueError) as error:
            yield _unsigned(stem, cause_of(error))
        if stem != stem_of(header.seq, header.kind):
            yield EvidenceError("chain", f"{sealed.file}: says it is {header.kind} {header.seq}")
        if header.prev != prev:
            yield EvidenceError("chain", f"{sealed.file}: does not follow the record before it")

    def files(self) -> list[str]:
        """Return the names of the committed manifests and envelopes."""
        return [stem + suffix for _, stem in self.stems for suffix in (".json", ".dsse")]


def _batches(items: Iterator[_Item]) -> Iterator[list[_Item]]:
    batch: list[_Item] = []
    for item in items:
        batch.append(item)
        if len(batch) == _BATCH or (isinstance(item, Manifest) and len(item.data) > limits.MIB):
            yield batch
            batch = []
    yield batch


def _check(batch: list[_Item]) -> list[Manifest | EvidenceError]:
    """Return the batch with each good signature left out, and each bad one as a problem."""
    results: list[Manifest | EvidenceError] = []
    for item in batch:
        if not isinstance(item, _Unchecked):
            results.append(item)
            continue
        try:
            item.signatures.check()
        except ValueError as error:
            results.append(_unsigned(item.stem, error))
    return results


def _check_in_threads(batches: Iterator[list[_Item]]) -> Iterator[list[Manifest | EvidenceError]]:
    """Yield each batch checked and in order, while other threads check the next few."""
    from concurrent.futures import Future, ThreadPoolExecutor

    ahead: deque[Future[list[Manifest | EvidenceError]]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for batch in batches:
            ahead.append(pool.submit(_check, batch))
            if len(ahead) > 2 * _THREADS:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _unsigned(stem: str, cause: object) -> EvidenceError:
    return EvidenceError("signature", f"ledger/{stem}.json, ledger/{stem}.dsse: {cause}")


def stem_of(seq: int, kind: str) -> str:
    """Return the name of a record's files, without their suffix."""
    return f"{seq:06d}-{kind}"
