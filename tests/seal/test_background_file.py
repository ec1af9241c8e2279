import errno
import os
import random
import threading

import pytest

from governor.seal import background_file as output
from governor.seal.store import Store


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(output, "_BUFFER_BYTES", 500)


@pytest.mark.parametrize("seed", range(4))
def test_objects_are_readable_while_they_are_written_and_whole_afterwards(tmp_path, seed):
    chance, stored = random.Random(seed), {}
    with Store(tmp_path).batch() as batch:
        for _ in range(60):
            data = chance.randbytes(chance.randrange(700))
            stored[batch.put(data)] = data
            if chance.random() < 0.2:
                assert batch.read(digest := chance.choice(list(stored))) == stored[digest]
        batch.commit()
    again = Store(tmp_path)
    assert again.check() == [] and {digest: again.read(digest) for digest in stored} == stored


def test_a_failed_flush_in_the_background_fails_the_commit(tmp_path, monkeypatch):
    """The kernel reports a lost write once, so a later fsync that succeeds proves nothing."""

    def fsync(descriptor, real=os.fsync):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, "Input/output error")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with Store(tmp_path).batch() as batch, pytest.raises(OSError, match="Input/output"):
        batch.put(bytes(1000))
        batch.commit()
    assert os.listdir(tmp_path) == []
