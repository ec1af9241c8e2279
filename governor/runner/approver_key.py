"""Finds the key that approves a run: one that governor reads, or one that `ssh-keygen` signs with."""

import base64
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from governor.model.errors import ApprovalError, InputError
from governor.runner.signing_key import Key, default_key, refuse_key_inside, signer_for
from governor.seal.keys import ED25519
from governor.seal.signer import Signer
from governor.seal.sshsig import NAMESPACE, Fields, SshKey
from governor.seal.user_files import read_text

_KEY_BYTES = 1 << 16
_PRIVATE_MAGIC = b"openssh-key-v1\0"
_AGENT_SECONDS = 10


@dataclass(frozen=True)
class SshSigner:
    """A key that signs through `ssh-keygen`. `private` is its file, used if ssh-agent lacks it."""

    public: SshKey
    private: Path | None = None

    def sign(self, message: bytes) -> bytes:
        """Return the signature. On a terminal, ssh-keygen may ask for a passphrase, PIN or touch."""
        if shutil.which("ssh-keygen") is None:
            raise InputError("this key signs through ssh-keygen; install OpenSSH's client")
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "approval")
            file.write_bytes(message)
            signature = _sign_file(file, self._key_file(Path(folder)))
        try:
            self.public.verify(signature, message)
        except ValueError as error:
            raise ApprovalError(f"nothing is approved: {error}") from None
        return signature

    def _key_file(self, scratch: Path) -> Path:
        """Return the file to give ssh-keygen. A public key makes it sign through ssh-agent."""
        if self.public in _agent_keys():
            file = scratch / "key.pub"
            file.write_text(self.public.text + "\n")
            return file
        if self.private is None:
            raise InputError(
                f"ssh-agent does not hold the key {self.public.fingerprint}, and its private file "
                "is not beside its .pub; load it with ssh-add, or name that file with --key"
            )
        return self.private.absolute()


Approver = Signer | SshSigner


def approver_for(
    key: Key, experiment: Path, named: Mapping[str, str], signed: Collection[str]
) -> Approver:
    """Return the key to approve with.

    That is `key` if it is given. Otherwise it is one of the plan's `named` keys that this user has,
    if possible one that has not `signed` yet. If the plan names none, it is the user's own.
    """
    if isinstance(key, Signer):
        return key
    if named and not key:
        return _named_approver(experiment, named, signed)
    given = key or os.environ.get("GOVERNOR_KEY")
    if given:
        return _approver_from_file(Path(given).expanduser(), experiment)
    return signer_for(None, experiment)


def users_key() -> Path:
    """Return the file of the key that signs where `--key` is not given."""
    return Path(os.environ.get("GOVERNOR_KEY") or default_key()).expanduser()


def ledger_key(path: Path) -> str | None:
    """Return the public half of a private key's file, if it is Ed25519 and so can sign records.

    This needs no passphrase.
    """
    public = _public_half(path)
    return public.text if public and public.kind == ED25519 else None


def _sign_file(file: Path, key_file: Path) -> bytes:
    ended = subprocess.run(
        ["ssh-keygen", "-q", "-Y", "sign", "-n", NAMESPACE, "-f", key_file, file],
        stdin=None if sys.stdin.isatty() else subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=None if sys.stderr.isatty() else subprocess.PIPE,
        check=False,
    )
    if ended.returncode:
        complaint = (ended.stderr or b"").decode(errors="replace").strip() or "see above"
        raise ApprovalError(f"ssh-keygen did not sign, so nothing is approved: {complaint}")
    return _unarmoured(file.with_suffix(".sig").read_text())


def _named_approver(
    experiment: Path, named: Mapping[str, str], signed: Collection[str]
) -> Approver:
    matches = [(public, path) for public, path in _keys_here() if public.text in named]
    if not matches:
        raise ApprovalError(
            "your keys are not among the approvers that the plan names: "
            f"{', '.join(named.values())}. Looked at {users_key()}, ssh-agent and ~/.ssh; "
            "load the key with ssh-add, or name it with --key"
        )
    unused = [(public, path) for public, path in matches if public.text not in signed]
    public, path = (unused or matches)[0]
    return SshSigner(public) if path is None else _approver_from_file(path, experiment)


def _approver_from_file(path: Path, experiment: Path) -> Approver:
    """Return the approver for a file that holds a public or a private key."""
    public = _read_public(path)
    if public is not None:
        private = path.with_suffix("")
        has_private = private != path and private.is_file()
        return SshSigner(public, private if has_private else None)
    public = _public_half(path) or _read_public(Path(f"{path}.pub"))
    if public is None and path.suffix == ".pub" and path.is_file():
        raise InputError(
            f"key {path} is not one Ed25519, ECDSA, RSA or hardware key, as ssh-keygen writes "
            "them. A certificate cannot approve"
        )
    if public is None or public.kind == ED25519 or not path.is_file():
        return signer_for(path, experiment)
    refuse_key_inside(path, experiment)
    return SshSigner(public, path)


def _keys_here() -> Iterator[tuple[SshKey, Path | None]]:
    """Yield this user's keys, the preferred first, each with its file if that is known."""
    public = _read_public(users_key()) or _public_half(users_key())
    if public is not None:
        yield public, users_key()
    for public in _agent_keys():
        yield public, None
    for path in sorted((Path.home() / ".ssh").glob("*.pub")):
        public = _read_public(path)
        private = path.with_suffix("")
        if public is not None and private.is_file():
            yield public, private


def _agent_keys() -> Iterator[SshKey]:
    """Yield the keys in ssh-agent. There are none if it does not answer."""
    listed = b""
    if os.environ.get("SSH_AUTH_SOCK"):
        with suppress(OSError, subprocess.TimeoutExpired):
            listed = subprocess.run(
                ["ssh-add", "-L"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_AGENT_SECONDS,
                check=False,
            ).stdout
    for line in listed.decode(errors="replace").splitlines():
        with suppress(ValueError):
            yield SshKey.parse(line)


def _read_public(path: Path) -> SshKey | None:
    with suppress(InputError, ValueError):
        return SshKey.parse(_text(path))
    return None


def _public_half(path: Path) -> SshKey | None:
    """Return the public key that OpenSSH's private format holds in clear, or None."""
    with suppress(InputError, ValueError):
        fields = Fields(_unarmoured(_text(path)))
        if fields.take(len(_PRIVATE_MAGIC)) != _PRIVATE_MAGIC:
            return None
        for _ in ("cipher", "key derivation", "its options"):
            fields.string()
        fields.take(4)  # The number of keys.
        blob = fields.string()
        kind = Fields(blob).string().decode()
        return SshKey.parse(f"{kind} {base64.b64encode(blob).decode()}")
    return None


def _text(path: Path) -> str:
    """Return a regular file's text. A pipe can be read only once, so it is left for signing."""
    return read_text(path, _KEY_BYTES) if os.path.isfile(path) else ""


def _unarmoured(text: str) -> bytes:
    """Return the bytes between the BEGIN and END lines."""
    body = text.strip().splitlines()[1:-1]
    return base64.b64decode("".join(body))
