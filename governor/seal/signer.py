"""Private Ed25519 keys, in OpenSSH's format."""

import os
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from governor.model.errors import InputError
from governor.seal.durable import sync_folder, write_synced
from governor.seal.keys import PublicKey


class Signer:
    """A private key, and the file that it came from."""

    def __init__(self, key: Ed25519PrivateKey, path: Path | None = None) -> None:
        self._key = key
        self.path = path
        self.public = PublicKey.of(key.public_key())

    def sign(self, message: bytes) -> bytes:
        """Return the signature of the message."""
        return self._key.sign(message)


def load_key(path: Path, passphrase: Callable[[], str]) -> Signer:
    """Read a private key. `passphrase` is called only if the key has one."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"key {path}: {error.strerror}; `governor keygen` makes one") from None
    problem = "is not an OpenSSH Ed25519 private key"
    try:
        try:
            key = serialization.load_ssh_private_key(data, None)
        except TypeError:  # The key is encrypted.
            problem = "could not be opened: wrong passphrase"
            key = serialization.load_ssh_private_key(data, passphrase().encode())
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(f"key {path} {problem}") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"key {path} is not an Ed25519 key; `governor keygen` makes one")
    return Signer(key, path)


def generate_key(path: Path) -> Signer:
    """Write a new key to FILE and FILE.pub. If FILE exists, raise FileExistsError."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.OpenSSH,
        serialization.NoEncryption(),
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}")
    try:
        write_synced(draft, private, 0o600)
        os.link(draft, path)  # Unlike a rename, this never replaces a key.
    finally:
        draft.unlink(missing_ok=True)
    signer = Signer(key, path)
    write_synced(path.with_name(path.name + ".pub"), f"{signer.public.text}\n".encode())
    sync_folder(path.parent)
    return signer
