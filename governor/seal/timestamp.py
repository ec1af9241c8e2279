"""RFC 3161 timestamps of a head, through the `timestamp` extra. Faults raise ValueError."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from governor.model.errors import InputError
from governor.seal.digests import head_of
from governor.seal.user_files import read_bytes

if TYPE_CHECKING:
    from cryptography.x509 import Certificate
    from rfc3161_client import TimeStampResponse

TOKEN_BYTES = 256 * 1024

_SHA256 = "2.16.840.1.101.3.4.2.1"


class Stamp(NamedTuple):
    """When a timestamp was made, and the name of the authority that signed it."""

    time: datetime
    authority: str


def _require_extra() -> None:
    try:
        import rfc3161_client  # noqa: F401
    except ImportError:
        raise InputError(
            'timestamps need an extra: pip install ".[timestamp]" in a clone'
        ) from None


@contextmanager
def _parsing() -> Iterator[None]:
    """Turn any error into ValueError.

    The library parses parts of a reply on first use, and its errors share no base class.
    """
    try:
        yield
    except ValueError:
        raise
    except Exception as error:
        raise ValueError(f"it is malformed ({error})") from None


class TimestampRequest:
    """A request for a timestamp of a manifest. All that it discloses is the head."""

    def __init__(self, manifest: bytes) -> None:
        _require_extra()
        from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

        request = TimestampRequestBuilder(manifest, HashAlgorithm.SHA256).build()
        self.body = request.as_bytes()
        self._head = head_of(manifest)
        self._nonce = request.nonce

    @_parsing()
    def check_reply(self, token: bytes) -> datetime:
        """Check that a reply answers this request, and return its time. `Roots` checks the signer."""
        info = _parse_granted(token, self._head).tst_info
        if info.nonce != self._nonce:
            raise ValueError("it answers another request")
        return info.gen_time


class Roots:
    """The certificates, in PEM, under which the verifier trusts authorities."""

    def __init__(self, pem: bytes) -> None:
        _require_extra()
        from cryptography import x509
        from rfc3161_client import VerifierBuilder

        try:
            roots = x509.load_pem_x509_certificates(pem)
        except ValueError:
            raise ValueError("it holds no certificate in PEM form") from None
        self._verifier = VerifierBuilder(roots=roots).build()

    @_parsing()
    def verify(self, token: bytes, head: str) -> Stamp:
        """Check that an authority under these roots stamped the head, and return the stamp.

        Certificates must have been valid at the stamped time. Revocation is not looked up.
        """
        from rfc3161_client import VerificationError

        response = _parse_granted(token, head)
        try:
            self._verifier.verify(response, bytes.fromhex(head.removeprefix("sha256:")))
        except VerificationError as error:
            raise ValueError(f"no authority under your root signed it ({error})") from None
        return Stamp(
            response.tst_info.gen_time, _signing_certificate(response).subject.rfc4514_string()
        )


def read_roots(path: Path) -> Roots:
    """Read the root certificates in a PEM file, or raise InputError."""
    try:
        return Roots(read_bytes(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_granted(token: bytes, head: str) -> "TimeStampResponse":
    from rfc3161_client import PKIStatus, decode_timestamp_response

    try:
        response = decode_timestamp_response(_sort_certificates(token))
    except (ValueError, IndexError):
        raise ValueError("it is not a granted RFC 3161 timestamp") from None
    if response.status != PKIStatus.GRANTED:
        raise ValueError(f"it is a refusal: {' '.join(response.status_string) or response.status}")
    imprint = response.tst_info.message_imprint
    is_sha256 = imprint.hash_algorithm.dotted_string == _SHA256
    if not is_sha256 or f"sha256:{imprint.message.hex()}" != head:
        raise ValueError("it is the timestamp of something else")
    _signing_certificate(response)
    return response


def _signing_certificate(response: "TimeStampResponse") -> "Certificate":
    from cryptography import x509

    signed = response.signed_data
    names = {(info.issuer, info.serial_number) for info in signed.signer_infos}
    for certificate in map(x509.load_der_x509_certificate, signed.certificates):
        if (certificate.issuer, certificate.serial_number) in names:
            return certificate
    raise ValueError("it lacks the authority's certificate")


def _sort_certificates(token: bytes) -> bytes:
    """Return the reply with its certificates sorted, which no signature covers.

    OpenSSL sends them as a chain, as CMS allows. The library insists on DER's order.
    """
    inner = token
    for index in (0, 1, 1, 0, 3):  # The reply, its token, content, SignedData and certificates.
        inner = _der_elements(inner)[index][1]
    certificates = sorted(whole for whole, _ in _der_elements(inner))
    return token.replace(inner, b"".join(certificates), 1)


def _der_elements(der: bytes) -> list[tuple[bytes, bytes]]:
    """Return each element of a DER sequence as a pair: all its bytes, and its contents."""
    found = []
    at = 0
    while at < len(der):
        size = der[at + 1]
        start = at + 2
        if size & 0x80:  # The other bits count the bytes that hold the size.
            start += size & 0x7F
            size = int.from_bytes(der[at + 2 : start])
        found.append((der[at : start + size], der[start : start + size]))
        at = start + size
    return found
