"""allowed_signers, on generated files."""

import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from governor import InputError
from governor.seal.signer import Signer
from governor.verifier.allowed_signers import read_signers
from tests.support.fuzzing import damaged, seeded
from tests.support.lab import needs

KEY = Signer(Ed25519PrivateKey.from_private_bytes(bytes(32))).public.text
PIECES = ["governor", "gov", "ernor", "*", "?", "!", ",", "[g]", "[!x]", "[", "\\g", "G", " "]
PATTERNS = st.lists(st.sampled_from(PIECES) | st.sampled_from("*,"), max_size=5).map("".join)
TIMES = st.tuples(
    st.sampled_from(["20200101", "20210231", "29991231", "99991231", "20201301", "2020011"]),
    st.sampled_from(["", "2359", "235960", "2400", "12"]),
    st.sampled_from(["", "Z", "z", "UTC", "utc", "GMT"]),
).map("".join)
OPTIONS = st.lists(
    PATTERNS.map('namespaces="{}"'.format)
    | TIMES.map('valid-after="{}"'.format)
    | TIMES.map('VALID-BEFORE="{}"'.format),
    max_size=2,
).map(",".join)


def trusts(path, key):
    try:
        return any(entry.covers(key, datetime.now(UTC)) for entry in read_signers(path))
    except InputError:
        return False


def test_openssh_agrees_on_any_options(lab):
    tool, verdicts = needs("ssh-keygen"), set()
    key, message = lab.governor("keygen", "key").out.strip(), lab.write("message", "hello")
    subprocess.run([tool, "-q", "-Y", "sign", "-f", "key", "-n", "governor", message], check=True)
    check = [tool, "-Y", "verify", "-f", "allowed", "-I", "me", "-n", "governor"]

    @seeded()
    @given(OPTIONS)
    def agrees(options):
        path = lab.write("allowed", f"me {options} {key}\n")
        done = subprocess.run([*check, "-s", "message.sig"], input=b"hello", capture_output=True)
        assert trusts(path, key) == (done.returncode == 0)
        verdicts.add(done.returncode == 0)

    agrees()
    assert verdicts == {True, False}


@seeded()
@given(damaged(OPTIONS.map(lambda options: f"me {options} {KEY} note\n".encode())))
def test_a_damaged_file_is_refused_or_trusts_only_a_key_that_it_holds(lab, data):
    with suppress(InputError):
        for entry in read_signers(lab.write("allowed", data)):
            assert entry.key == KEY or entry.key.split()[1][:66].encode() in data


@pytest.mark.parametrize("filler", [" ", '"', '\\"', "a ", "*a"])
def test_a_long_line_takes_no_search(lab, filler):
    lab.write("allowed", f'me {filler * 200_000} x\nme namespaces="{"*g" * 50}" {KEY}\n'.encode())
    assert not trusts(Path("allowed"), KEY)
