"""DSSE envelopes around in-toto statements, as cosign and securesystemslib read them."""

import base64
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

import msgspec

from governor.model.codec import Struct, decode
from governor.seal.keys import PublicKey

MANIFEST = "urn:governor:manifest:v1"
APPROVAL = "urn:governor:approval:v1"

PAYLOAD_TYPE: Literal["application/vnd.in-toto+json"] = "application/vnd.in-toto+json"


# DSSE lets an envelope and its signatures carry other fields, which a reader must ignore.
class Signature(Struct, frozen=True, kw_only=True, forbid_unknown_fields=False):
    """One signature in an envelope."""

    keyid: str | None = None
    sig: str


class Envelope(Struct, frozen=True, rename="camel", forbid_unknown_fields=False):
    """A statement in base64, with its signatures."""

    payload_type: Literal["application/vnd.in-toto+json"]
    payload: str
    signatures: Annotated[tuple[Signature, ...], msgspec.Meta(min_length=1)]


class Subject(Struct, frozen=True):
    """The file that a statement is about."""

    name: str
    digest: dict[str, str]


class Statement(Struct, frozen=True, rename={"type": "_type", "predicate_type": "predicateType"}):
    """What an envelope signs."""

    type: Literal["https://in-toto.io/Statement/v1"]
    subject: tuple[Subject]
    predicate_type: str
    predicate: dict[str, str]

    def require(self, predicate_type: str, name: str, head: str) -> None:
        """Raise ValueError unless this statement is of that type and about that file."""
        if self.predicate_type != predicate_type:
            raise ValueError(f"the statement is of type {self.predicate_type}")
        if self.subject != subject_of(name, head):
            raise ValueError(f"what was signed is not this {name}")


class Signatures(NamedTuple):
    """The signatures in an envelope that may be this key's. Any thread may check them."""

    key: PublicKey
    candidates: list[str]
    message: bytes

    def check(self) -> None:
        """Raise ValueError unless one of them holds."""
        for candidate in self.candidates[:-1]:
            with suppress(ValueError):
                return self.key.verify(_from_base64(candidate), self.message)
        return self.key.verify(_from_base64(self.candidates[-1]), self.message)


def verified(envelope: bytes, key: PublicKey) -> Statement:
    """Return the statement if this key signed it, alone or not. Otherwise raise ValueError."""
    statement, signatures = parse(envelope, key)
    signatures.check()
    return statement


def parse(envelope: bytes, key: PublicKey) -> tuple[Statement, Signatures]:
    """Return the statement, and the signatures that are still to be checked."""
    parsed = decode(envelope, Envelope)
    payload = _from_base64(parsed.payload)
    candidates = [s.sig for s in parsed.signatures if s.keyid in (None, "", key.fingerprint)]
    if not candidates:
        named = parsed.signatures[0].keyid
        raise ValueError(f"the envelope names the key {named}, not {key.fingerprint}")
    return decode(payload, Statement), Signatures(key, candidates, signed_bytes(payload))


def claimed(envelope: bytes) -> Statement:
    """Return the statement unverified, only to learn which key to verify it with."""
    return decode(_from_base64(decode(envelope, Envelope).payload), Statement)


def subject_of(name: str, head: str) -> tuple[Subject]:
    """Return the subject of a statement about the file of this name and head."""
    return (Subject(name, {"sha256": head.removeprefix("sha256:")}),)


def signed_bytes(payload: bytes) -> bytes:
    """Return what a signature of this statement signs."""
    kind = PAYLOAD_TYPE.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def _from_base64(text: str) -> bytes:
    """Decode base64 of either alphabet. Spare bits must be zero, so that it has one spelling."""
    data = base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        spelling = encode(data).decode()
        if text in (spelling, spelling.rstrip("=")):
            return data
    raise ValueError("malformed base64")
