"""`keygen`: makes a signing key."""

import os
from pathlib import Path

from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.seal.keys import PublicKey
from governor.seal.signer import generate_key


def keygen(file: AnyPath) -> PublicKey:
    """Write a new OpenSSH Ed25519 key to FILE, and its public half to FILE.pub. Return that half."""
    for path in (Path(file), Path(f"{file}.pub")):
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and a key is never replaced")
    return generate_key(Path(file)).public
