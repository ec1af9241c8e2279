"""Codex's auth.json, which is lent to one trial at a time, because a refresh spends the old token."""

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

_POLL_SECONDS = 0.1


class _Tokens(msgspec.Struct):
    access_token: str
    refresh_token: str
    id_token: str = ""
    account_id: str | None = None


class SavedLogin(msgspec.Struct):
    """What auth.json holds: a key, or the tokens of a subscription."""

    key: str | None = msgspec.field(default=None, name="OPENAI_API_KEY")
    tokens: _Tokens | None = None


class LoginFile:
    """The user's auth.json. `secrets` collects every secret that it or a copy has held, by name."""

    def __init__(self) -> None:
        folder = os.environ.get("CODEX_HOME") or Path.home() / ".codex"
        self.path = Path(os.path.realpath(Path(folder, "auth.json")))
        self.secrets: dict[str, str] = {}

    def read(self) -> SavedLogin:
        """Return the login that is in the file now."""
        _, login = self._read(self.path)
        return login

    @contextmanager
    def lent(self, copy: Path, stop: threading.Event) -> Iterator[bool]:
        """Copy the file into a trial, under a lock. Yield False if the run stopped in the wait.

        A refresh is copied back while the trial runs, so that a kill does not log the user out.
        """
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            if not _wait_for_lock(folder, stop):
                yield False
                return
            data, _ = self._read(self.path)
            write_synced(copy, data, 0o600)
            done = threading.Event()
            copier = threading.Thread(target=self._copy_back_refreshes, args=(copy, data, done))
            copier.start()
            try:
                yield True
            finally:
                done.set()
                copier.join()
        finally:
            os.close(folder)

    def _copy_back_refreshes(self, copy: Path, lent: bytes, done: threading.Event) -> None:
        is_done = False
        while not is_done:
            is_done = done.wait(_POLL_SECONDS)
            trial_data, trial_login = self._read(copy)
            user_data, user_login = self._read(self.path)
            is_refreshed = trial_data != lent and _is_same_account(trial_login, user_login)
            if is_refreshed and user_data == lent:  # Never over a login that the user made since.
                with suppress(OSError):
                    publish(self.path, trial_data, 0o600)
                    lent = trial_data

    def _read(self, path: Path) -> tuple[bytes, SavedLogin]:
        """Return a file's bytes and its login. A missing or half-written file holds none."""
        try:
            data = read_regular(path, limits.MIB)
            login = msgspec.json.decode(data, type=SavedLogin)
        except (OSError, ValueError, RecursionError):
            return b"", SavedLogin()
        tokens = login.tokens or _Tokens("", "")
        for secret in (login.key, tokens.access_token, tokens.refresh_token, tokens.id_token):
            if secret:
                self.secrets[f"CODEX_LOGIN_{key_of(secret).hex()[:8]}"] = secret
        return data, login


def _is_same_account(one: SavedLogin, other: SavedLogin) -> bool:
    if one.tokens is None or other.tokens is None:
        return False
    return one.tokens.account_id == other.tokens.account_id


def _wait_for_lock(descriptor: int, stop: threading.Event) -> bool:
    while not stop.is_set():
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            stop.wait(_POLL_SECONDS)
        else:
            return True
    return False
