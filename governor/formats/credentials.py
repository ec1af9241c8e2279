"""Recognises credentials in what is about to be frozen."""

import re
from collections.abc import Iterable, Iterator, Mapping

from governor.model.errors import InputError
from governor.seal.redaction import markers

_NAMES = re.compile(
    rb"/(?:\.env(?:\.(?!example$|sample$|template$|dist$)[^/]+)?|id_(?:rsa|dsa|ecdsa|ed25519)"
    rb"|\.netrc|\.pypirc|\.pgpass|\.git-credentials|auth\.json|\.?credentials\.json"
    rb"|\.aws/credentials|\.docker/config\.json|\.kube/config|[^/]+\.(?:key|p12|pfx|ppk|jks))$",
    re.IGNORECASE,
)
_KEY_HINT = b"PRIVATE KEY"
# The header must be followed by key material, so that code which only mentions one passes.
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+"
    rb"(?:[A-Za-z-]+: [^\n]*\s+)*[A-Za-z0-9+/=]{4}"
)
_NPM_LOGIN = re.compile(rb"_(?:authToken|auth|password)\s*=\s*(?!\$\{)\S")
_OVERLAP = 4096


class Scan:
    """Gathers credential-like paths in `suspects`, and refuses any known secret value.

    The same pass looks for the `sought` texts, and `found` says where each was first seen.
    """

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = {
            value: name for name in secrets for value in markers({name: secrets[name]})
        }
        self._overlap = max([_OVERLAP, *map(len, self._secrets)])
        self.suspects: dict[bytes, None] = {}
        self.sought: set[bytes] = set()
        self.found: dict[bytes, str] = {}

    def refuse_secrets(self, data: bytes, where: str) -> None:
        for value, name in self._secrets.items():
            if value in data:
                raise InputError(f"{where} holds the value of the secret {name}; take it out")

    def watch(self, path: bytes, where: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        if _NAMES.search(b"/" + b"/".join(path.rsplit(b"/", 2)[-2:])):
            self.suspects[path] = None
        tail = b""
        for chunk in chunks:
            data = tail + chunk
            self.refuse_secrets(data, where)
            if (_KEY_HINT in data and _PRIVATE_KEY.search(data)) or (
                path.endswith(b".npmrc") and _NPM_LOGIN.search(data)
            ):
                self.suspects[path] = None
            for text in sorted(filter(data.__contains__, self.sought)):
                self.sought.remove(text)
                self.found[text] = where
            tail = data[-self._overlap :]
            yield chunk
