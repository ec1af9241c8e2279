import errno
import fcntl
import os

import pytest

from governor.seal.durable import write_synced


@pytest.mark.parametrize(
    ("failure", "expected"),
    [(None, ["full"]), (errno.ENOTSUP, ["full", "plain"]), (errno.EIO, None)],
)
def test_where_there_is_a_full_sync_it_is_used(tmp_path, monkeypatch, failure, expected):
    seen = []

    def control(_, command):
        seen.append({51: "full"}[command])
        if failure:
            raise OSError(failure, os.strerror(failure))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: seen.append("plain"))
    if expected is None:
        with pytest.raises(OSError, match="Input/output"):
            write_synced(tmp_path / "file", b"x")
    else:
        write_synced(tmp_path / "file", b"x")
        assert seen == expected
