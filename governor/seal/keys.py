"""Public Ed25519 keys, in OpenSSH's format. `signer.py` has the private ones."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

ED25519 = "ssh-ed25519"


@dataclass(frozen=True)
class PublicKey:
    """A public key. `text` is the canonical "ssh-ed25519 AAAA…", without a comment."""

    text: str

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(line: str) -> "PublicKey":
        """Read a line of a .pub file, or raise ValueError."""
        try:
            key = serialization.load_ssh_public_key(line.strip().encode())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey) or not line.strip().startswith(ED25519):
            raise ValueError(f'"{line[:40]}" is not a public key of the form "ssh-ed25519 AAAA…"')
        return PublicKey.of(key)

    @staticmethod
    def of(key: Ed25519PublicKey) -> "PublicKey":
        """Convert the library's key."""
        line = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        return PublicKey(line.decode())

    @cached_property
    def _blob(self) -> bytes:
        return base64.b64decode(self.text.split()[1])

    @cached_property
    def fingerprint(self) -> str:
        """The fingerprint, as `ssh-keygen -l` prints it."""
        digest = hashlib.sha256(self._blob).digest()
        return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")

    @property
    def pem(self) -> bytes:
        """The key in PEM form, for outside verifiers."""
        return Ed25519PublicKey.from_public_bytes(self._blob[-32:]).public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )

    def verify(self, signature: bytes, message: bytes) -> None:
        """Raise ValueError unless this key signed the message."""
        # Most of `verify` is spent here, and libsodium takes half of OpenSSL's time.
        from nacl.exceptions import CryptoError
        from nacl.signing import VerifyKey

        try:
            VerifyKey(self._blob[-32:]).verify(message, signature)
        except CryptoError:
            raise ValueError(f"the signature is not that of {self.fingerprint}") from None
