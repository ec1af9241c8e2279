"""`anchor`: has an outside witness keep the head. No witness is contacted unless it is named."""

import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from governor.model import limits
from governor.model.errors import FaultError, InputError
from governor.model.layout import AnyPath
from governor.model.records import AnchorRecord
from governor.runner.signing_key import Key, require_operator
from governor.runner.writer import Writer, writing
from governor.seal.files import read_regular
from governor.seal.git_anchor import BRANCH, commit_head
from governor.seal.timestamp import TOKEN_BYTES, Roots, TimestampRequest, read_roots

_SECONDS = 30


@dataclass(frozen=True)
class Anchored:
    """What a witness was given: `anchored` is the head of that many `records`.

    `head` is the ledger's new head, after the record of the anchor.
    """

    type: str
    anchored: str
    records: int
    time: datetime | None
    branch: str | None
    commit: str | None
    head: str


def anchor(
    experiment: AnyPath = ".",
    *,
    tsa: str | None = None,
    tsa_root: AnyPath | None = None,
    repo: AnyPath | None = None,
    branch: str | None = None,
    key: Key = None,
) -> Anchored:
    """Get an RFC 3161 timestamp from the URL `tsa`, or commit the head to a branch of `repo`.

    With `tsa_root`, a timestamp that would not verify under that root is refused.
    """
    if (tsa is None) == (repo is None):
        raise InputError("name one witness: --tsa URL for a timestamp, or --repo DIR for a commit")
    if (tsa is None and tsa_root is not None) or (repo is None and branch is not None):
        raise InputError("--tsa-root goes with --tsa, and --branch with --repo")
    roots = None if tsa_root is None else read_roots(Path(tsa_root))
    with writing(experiment, key) as writer:
        count = len(writer.history.heads)
        if not count:
            raise InputError(f"{writer.folder}: nothing is sealed yet")
        require_operator(writer.history, writer.signer)
        stamped = None
        if repo is not None:
            record = _commit(writer, Path(repo), BRANCH if branch is None else branch)
        else:
            record, stamped = _timestamp(writer, tsa or "", roots)
        writer.append(record)
        return Anchored(
            type=record.type,
            anchored=record.head,
            records=count,
            time=stamped,
            branch=record.branch,
            commit=record.commit,
            head=writer.head,
        )


def _commit(writer: Writer, repo: Path, branch: str) -> AnchorRecord:
    """Commit the head to the branch, and return the record of that."""
    heads = writer.history.heads
    commit = commit_head(repo, branch=branch, ledger=heads[0], seq=len(heads), head=writer.head)
    return AnchorRecord(type="git", head=writer.head, branch=branch, commit=commit)


def _timestamp(writer: Writer, url: str, roots: Roots | None) -> tuple[AnchorRecord, datetime]:
    """Store the authority's timestamp of the head, and return its record and its time."""
    manifest = writer.folder / writer.history.records[-1].file
    request = TimestampRequest(read_regular(manifest, limits.MANIFEST_BYTES))
    try:
        token = _post(url, request.body)
        stamped = request.check_reply(token)
        if roots is not None:
            roots.verify(token, writer.head)
    except ValueError as error:
        raise FaultError(f"the authority's reply was not recorded: {error}") from None
    with writer.store.batch() as batch:
        digest = batch.put(token)
        batch.commit()
    return AnchorRecord(type="rfc3161", head=writer.head, token=digest), stamped


def _post(url: str, body: bytes) -> bytes:
    import httpx

    headers = {"Content-Type": "application/timestamp-query", "Accept-Encoding": "identity"}
    deadline = time.monotonic() + _SECONDS
    reply = b""
    try:
        with httpx.stream("POST", url, content=body, headers=headers, timeout=_SECONDS) as response:
            if response.status_code != 200:
                raise ValueError(f"it has the HTTP status {response.status_code}")
            for chunk in response.iter_raw():
                reply += chunk
                if len(reply) > TOKEN_BYTES or time.monotonic() > deadline:
                    raise ValueError(f"it is over {TOKEN_BYTES:,} bytes or {_SECONDS} seconds")
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise InputError("--tsa takes an http:// or https:// address") from None
    except httpx.HTTPError as error:
        raise FaultError(
            f"the authority did not answer, and nothing was recorded: {error}"
        ) from None
    return reply
