"""Checks OpenSSH's SSHSIG signatures, by any key that an approver may have."""

import base64
import hashlib
from functools import lru_cache

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

from governor.seal.keys import ED25519, PublicKey

NAMESPACE = "governor"
KEY_TYPES = (
    ED25519,
    "ssh-rsa",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
)

_MAGIC = b"SSHSIG"
_RSA_BITS = range(1024, 16384 + 1)  # What OpenSSH takes.
_RSA_HASHES = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512()}
_CURVE_HASHES = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}
_TOUCHED = 0x01


class Fields:
    """A reader of SSH's wire format. Malformed data raises ValueError."""

    def __init__(self, data: bytes) -> None:
        self._rest = data

    def take(self, size: int) -> bytes:
        """Read that many bytes."""
        if size > len(self._rest):
            raise ValueError("the SSH signature is cut short")
        taken = self._rest[:size]
        self._rest = self._rest[size:]
        return taken

    def string(self) -> bytes:
        """Read a string, which follows its length."""
        return self.take(int.from_bytes(self.take(4)))

    def positive(self) -> int:
        """Read a positive integer."""
        number = int.from_bytes(self.string(), signed=True)
        if number <= 0:
            raise ValueError("the SSH signature holds a number that is not positive")
        return number

    def end(self) -> None:
        """Check that nothing is left."""
        if self._rest:
            raise ValueError("the SSH signature has bytes after its end")


def strings(*values: bytes) -> bytes:
    """Write strings in SSH's wire format."""
    return b"".join(len(value).to_bytes(4) + value for value in values)


class SshKey(PublicKey):
    """A key of any of `KEY_TYPES`, whose signatures are SSHSIG blobs."""

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(line: str) -> "SshKey":
        """Read a line of a .pub file. A key gets one `text`, so it cannot count as two approvers."""
        kind, data, *_ = (*line.split(), "", "")
        try:
            key = serialization.load_ssh_public_key(f"{kind} {data}".encode())
            usable = not isinstance(key, rsa.RSAPublicKey) or key.key_size in _RSA_BITS
        except (ValueError, UnsupportedAlgorithm, NotImplementedError):
            usable = False
        if not usable or kind not in KEY_TYPES:
            raise ValueError(
                f'"{line[:40]}" is not a public key of the form "ssh-ed25519 AAAA…", '
                "nor an ECDSA, RSA or hardware key as its .pub file has it"
            )
        if kind.startswith("sk-"):  # The library drops the application, which is part of the key.
            return SshKey(f"{kind} {base64.b64encode(base64.b64decode(data)).decode()}")
        form = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        return SshKey(key.public_bytes(*form).decode())

    @property
    def kind(self) -> str:
        """The key's type, which is one of `KEY_TYPES`."""
        return self.text.split()[0]

    def verify(self, signature: bytes, message: bytes) -> None:
        outer = Fields(signature)
        if outer.take(len(_MAGIC)) != _MAGIC or int.from_bytes(outer.take(4)) != 1:
            raise ValueError(f"the signature is not that of {self.fingerprint}")
        key, namespace, _, hash_name, inner = (outer.string() for _ in range(5))
        outer.end()
        if namespace != NAMESPACE.encode():
            raise ValueError(f'the SSH signature is not in the namespace "{NAMESPACE}"')
        if hash_name not in (b"sha256", b"sha512"):
            raise ValueError("the SSH signature's hash is neither SHA-256 nor SHA-512")
        digest = hashlib.new(hash_name.decode(), message).digest()
        try:
            if key != self._blob:
                raise InvalidSignature
            self._check(Fields(inner), _MAGIC + strings(namespace, b"", hash_name, digest))
        except InvalidSignature:
            raise ValueError(f"the signature is not that of {self.fingerprint}") from None

    def _check(self, fields: Fields, signed: bytes) -> None:
        algorithm = fields.string()
        value = fields.string()
        if self.kind.startswith("sk-"):
            signed = self._hardware_message(fields.take(5), signed)
        fields.end()
        key = serialization.load_ssh_public_key(self.text.encode())
        if isinstance(key, rsa.RSAPublicKey) and algorithm in _RSA_HASHES:
            whole = value.rjust((key.key_size + 7) // 8, b"\0")
            key.verify(whole, signed, padding.PKCS1v15(), _RSA_HASHES[algorithm])
        elif isinstance(key, ec.EllipticCurvePublicKey) and algorithm == self.kind.encode():
            numbers = Fields(value)
            encoded = utils.encode_dss_signature(numbers.positive(), numbers.positive())
            numbers.end()
            key.verify(encoded, signed, ec.ECDSA(_CURVE_HASHES[key.curve.key_size]))
        elif isinstance(key, ed25519.Ed25519PublicKey) and algorithm == self.kind.encode():
            key.verify(value, signed)
        else:
            raise InvalidSignature

    def _hardware_message(self, flags_and_counter: bytes, signed: bytes) -> bytes:
        """Return what a hardware key signs in place of these bytes."""
        if not flags_and_counter[0] & _TOUCHED:
            raise ValueError(f"the hardware key {self.fingerprint} signed without a touch")
        fields = Fields(self._blob)
        *_, application = (fields.string() for _ in range(4 if "ecdsa" in self.kind else 3))
        sha256 = hashlib.sha256
        return sha256(application).digest() + flags_and_counter + sha256(signed).digest()
