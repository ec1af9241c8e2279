"""Which key signs: the one given, GOVERNOR_KEY, or one made once in the user's config folder."""

import getpass
import os
import sys
from contextlib import suppress
from pathlib import Path

from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.seal.keys import PublicKey
from governor.seal.signer import Signer, generate_key, load_key
from governor.state.fold import History

Key = AnyPath | Signer | None

PASSPHRASE = "GOVERNOR_KEY_PASSPHRASE"


def default_key() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "governor", "key")


def signer_for(key: Key, experiment: Path | None = None) -> Signer:
    if isinstance(key, Signer):
        return key
    named = key or os.environ.get("GOVERNOR_KEY")
    path = Path(named).expanduser() if named else default_key()
    if experiment is not None and path.resolve().is_relative_to(experiment.resolve()):
        raise InputError(f"key {path} is inside the experiment, which is made to be shared")
    if not named and not path.exists():
        # The key is written first, so a step that is making it right now is not taken for a loss.
        if os.path.lexists(public := f"{path}.pub") and not path.exists():
            raise InputError(
                f"key {path} is missing, but {public} is there; put the key back, "
                "or move that file away to get a new key"
            )
        with suppress(FileExistsError):
            return generate_key(path)
    return load_key(path, lambda: _passphrase(path))


def require_operator(history: History, signer: Signer) -> None:
    if signer.public.text not in history.operators:
        known = " or ".join(sorted(PublicKey(key).fingerprint for key in history.operators))
        raise InputError(
            f"this experiment is signed by {known}, not by {signer.public.fingerprint}; "
            "give its key with --key or GOVERNOR_KEY"
        )


def _passphrase(path: Path) -> str:
    if given := os.environ.get(PASSPHRASE):
        return given
    if not sys.stdin.isatty():
        raise InputError(f"key {path} has a passphrase; set {PASSPHRASE}, or use a terminal")
    return getpass.getpass(f"Passphrase for {path}: ")
