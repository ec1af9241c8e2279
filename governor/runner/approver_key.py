"""Which key approves: one that governor reads itself, or one that `ssh-keygen` signs with."""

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
from governor.runner.signing_key import Key, default_key, signer_for
from governor.seal.files import read_text
from governor.seal.keys import ED25519
from governor.seal.signer import Signer
from governor.seal.sshsig import NAMESPACE, Fields, SshKey

_KEY_BYTES = 1 << 16
_PRIVATE = b"openssh-key-v1\0"
_AGENT_SECONDS = 10


@dataclass(frozen=True)
class SshSigner:
    """`private` is the key's file, for when ssh-agent does not hold it."""

    public: SshKey
    private: Path | None = None

    def sign(self, message: bytes) -> bytes:
        """On a terminal, ssh-keygen may ask for a passphrase, a PIN or a touch."""
        if shutil.which("ssh-keygen") is None:
            raise InputError("this key signs through ssh-keygen; install OpenSSH's client")
        in_agent = self.public in _agent_keys()
        if not in_agent and self.private is None:
            raise InputError(
                f"ssh-agent does not hold the key {self.public.fingerprint}, and its private file "
                "is not beside its .pub; load it with ssh-add, or name that file with --key"
            )
        with tempfile.TemporaryDirectory() as folder:
            (public := Path(folder, "key.pub")).write_text(self.public.text + "\n")
            (file := Path(folder, "approval")).write_bytes(message)
            key = self.private.absolute() if self.private and not in_agent else public
            ended = subprocess.run(
                ["ssh-keygen", "-q", "-Y", "sign", "-n", NAMESPACE, "-f", key, file],
                stdin=None if sys.stdin.isatty() else subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=None if sys.stderr.isatty() else subprocess.PIPE,
                check=False,
            )
            if ended.returncode:
                said = (ended.stderr or b"").decode(errors="replace").strip() or "see above"
                raise ApprovalError(f"ssh-keygen did not sign, so nothing is approved: {said}")
            signature = _unarmoured(file.with_suffix(".sig").read_text())
        try:
            self.public.verify(signature, message)
        except ValueError as error:
            raise ApprovalError(f"nothing is approved: {error}") from None
        return signature


Approver = Signer | SshSigner


def approver_for(
    key: Key, experiment: Path, named: Mapping[str, str], signed: Collection[str]
) -> Approver:
    """With no `key`, one of the plan's `named` keys that is here, if possible not yet `signed`."""
    if isinstance(key, Signer):
        return key
    if key or not named:
        given = key or os.environ.get("GOVERNOR_KEY")
        return (
            _from_file(Path(given).expanduser(), experiment)
            if given
            else signer_for(None, experiment)
        )
    matches = [(public, path) for public, path in _keys_here() if public.text in named]
    if not matches:
        raise ApprovalError(
            "your keys are not among the approvers that the plan names: "
            f"{', '.join(named.values())}. Looked at {own_key()}, ssh-agent and ~/.ssh; "
            "load the key with ssh-add, or name it with --key"
        )
    public, path = min(matches, key=lambda match: match[0].text in signed)
    return SshSigner(public) if path is None else _from_file(path, experiment)


def own_key() -> Path:
    return Path(os.environ.get("GOVERNOR_KEY") or default_key()).expanduser()


def ledger_key(path: Path) -> str | None:
    """The public half of an Ed25519 private key's file, read without its passphrase."""
    public = _inside_private(path)
    return public.text if public and public.kind == ED25519 else None


def _from_file(path: Path, experiment: Path) -> Approver:
    if public := _public_in(path):
        beside = path.with_suffix("")
        return SshSigner(public, beside if beside != path and beside.is_file() else None)
    public = _inside_private(path) or _public_in(Path(f"{path}.pub"))
    if public is None and path.suffix == ".pub" and path.is_file():
        raise InputError(
            f"key {path} is not one Ed25519, ECDSA, RSA or hardware key, as ssh-keygen writes "
            "them. A certificate cannot approve"
        )
    if public is None or public.kind == ED25519 or not path.is_file():
        return signer_for(path, experiment)
    if path.resolve().is_relative_to(experiment.resolve()):
        raise InputError(f"key {path} is inside the experiment, which is made to be shared")
    return SshSigner(public, path)


def _keys_here() -> Iterator[tuple[SshKey, Path | None]]:
    """In the order of preference, each with its file."""
    if public := _public_in(own_key()) or _inside_private(own_key()):
        yield public, own_key()
    yield from ((public, None) for public in _agent_keys())
    for path in sorted((Path.home() / ".ssh").glob("*.pub")):
        if (public := _public_in(path)) and path.with_suffix("").is_file():
            yield public, path.with_suffix("")


def _agent_keys() -> Iterator[SshKey]:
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


def _public_in(path: Path) -> SshKey | None:
    with suppress(InputError, ValueError):
        return SshKey.parse(_text(path))
    return None


def _inside_private(path: Path) -> SshKey | None:
    """OpenSSH's private format has the public half in clear, after the cipher's settings."""
    with suppress(InputError, ValueError):
        fields = Fields(_unarmoured(_text(path)))
        if fields.take(len(_PRIVATE)) == _PRIVATE:
            for _ in ("cipher", "derivation", "options"):
                fields.string()
            fields.take(4)
            kind = Fields(blob := fields.string()).string().decode()
            return SshKey.parse(f"{kind} {base64.b64encode(blob).decode()}")
    return None


def _text(path: Path) -> str:
    """A pipe can be read only once, and so is left for the step that signs."""
    return read_text(path, _KEY_BYTES) if os.path.isfile(path) else ""


def _unarmoured(text: str) -> bytes:
    return base64.b64decode("".join(text.strip().splitlines()[1:-1]))
