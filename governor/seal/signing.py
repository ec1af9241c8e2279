"""Signs envelopes, and appends signed manifests to a ledger."""

import base64
from typing import Protocol

import msgspec

from governor.seal.digests import head_of
from governor.seal.durable import publish, sync_folder, write_synced
from governor.seal.envelope import (
    MANIFEST,
    PAYLOAD_TYPE,
    Envelope,
    Signature,
    Statement,
    signed_bytes,
    subject_of,
)
from governor.seal.files import PARTIAL
from governor.seal.keys import PublicKey
from governor.seal.ledger import RECORD_FILE, Ledger, stem_of


class SigningKey(Protocol):
    """A private key, wherever it is kept."""

    @property
    def public(self) -> PublicKey: ...

    def sign(self, message: bytes) -> bytes: ...


def sign(
    signer: SigningKey, predicate_type: str, name: str, head: str, predicate: dict[str, str]
) -> bytes:
    """Return an envelope that signs the file of this name and head."""
    statement = Statement(
        "https://in-toto.io/Statement/v1", subject_of(name, head), predicate_type, predicate
    )
    payload = msgspec.json.encode(statement)
    signed = signer.sign(signed_bytes(payload))
    signature = Signature(keyid=signer.public.fingerprint, sig=base64.b64encode(signed).decode())
    envelope = Envelope(PAYLOAD_TYPE, base64.b64encode(payload).decode(), (signature,))
    return msgspec.json.encode(envelope)


def append_manifest(ledger: Ledger, seq: int, kind: str, data: bytes, signer: SigningKey) -> None:
    """Sign a manifest and commit it. The caller holds the experiment's lock."""
    for name in list(ledger.leftovers):
        match = RECORD_FILE.fullmatch(name.removesuffix(PARTIAL))
        if match and int(match[1]) <= seq:
            (ledger.folder / name).unlink(missing_ok=True)
            ledger.leftovers.remove(name)
    stem = stem_of(seq, kind)
    envelope = sign(signer, MANIFEST, f"{stem}.json", head_of(data), {"kind": kind})
    write_synced(ledger.folder / f"{stem}.json", data)
    sync_folder(ledger.folder)
    publish(ledger.folder / f"{stem}.dsse", envelope)
    ledger.stems.append((seq, stem))
