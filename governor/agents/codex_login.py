"""Codex's auth.json: lent to one trial at a time, because a refresh spends the old token."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from governor.model import limits
from governor.seal.digests import key_of
from governor.seal.durable import publish, write_synced
from governor.seal.files import read_regular

_TICK = 0.1


class _Tokens(msgspec.Struct):
    access_token: str
    refresh_token: str
    id_token: str = ""
    account_id: str | None = None


class Saved(msgspec.Struct):
    key: str | None = msgspec.field(default=None, name="OPENAI_API_KEY")
    tokens: _Tokens | None = None


class LoginFile:
    """`values` holds every secret that the file has had, each under a name of its own."""

    def __init__(self) -> None:
        folder = os.environ.get("CODEX_HOME") or Path.home() / ".codex"
        self.path = Path(os.path.realpath(Path(folder, "auth.json")))
        self.values: dict[str, str] = {}

    def saved(self) -> Saved:
        return self._read(self.path)[1]

    @contextmanager
    def lent(self, copy: Path, stop: threading.Event) -> Iterator[bool]:
        """Yields False if the run stopped before its turn came.

        A refresh is carried back while the trial runs, so that a kill does not log the user out.
        """
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            if not _locked(folder, stop):
                yield False
                return
            data, done = self._read(self.path)[0], threading.Event()
            write_synced(copy, data, 0o600)
            carrier = threading.Thread(target=self._carry_back, args=(copy, data, done))
            carrier.start()
            try:
                yield True
            finally:
                done.set()
                carrier.join()
        finally:
            os.close(folder)

    def _carry_back(self, copy: Path, lent: bytes, done: threading.Event) -> None:
        """Never over a login that the user made meanwhile, and never another account's."""
        last = False
        while not last:
            last = done.wait(_TICK)
            (data, new), (current, old) = self._read(copy), self._read(self.path)
            same = new.tokens and old.tokens and new.tokens.account_id == old.tokens.account_id
            if same and data != lent and current == lent:
                with suppress(OSError):
                    publish(self.path, data, 0o600)
                    lent = data

    def _read(self, path: Path) -> tuple[bytes, Saved]:
        """An absent or half-written file holds no login."""
        try:
            data = read_regular(path, limits.MIB)
            saved = msgspec.json.decode(data, type=Saved)
        except (OSError, ValueError, RecursionError):
            return b"", Saved()
        tokens = saved.tokens or _Tokens("", "")
        values = filter(
            None, (saved.key, tokens.access_token, tokens.refresh_token, tokens.id_token)
        )
        self.values.update({f"CODEX_LOGIN_{key_of(v).hex()[:8]}": v for v in values})
        return data, saved


def _locked(descriptor: int, stop: threading.Event) -> bool:
    while not stop.is_set():
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            stop.wait(_TICK)
        else:
            return True
    return False
