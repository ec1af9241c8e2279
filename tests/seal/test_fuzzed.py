"""Whatever bytes a reader gets, it gives what was written or its own kind of error."""

import json
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from governor.seal import envelope
from governor.seal.digests import digest_of, head_of
from governor.seal.signer import Signer
from governor.seal.signing import sign
from governor.seal.tree import FIFO, FILE, FOLDER, LINK, Entry, decode_node, encode_node
from tests.support.fuzzing import damaged, seeded

SIGNER = Signer(Ed25519PrivateKey.from_private_bytes(bytes(32)))
SIGNED = sign(SIGNER, envelope.MANIFEST, "a.json", head_of(b"a"), {"kind": "plan"})
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)


def is_safe(name):
    return name not in (b"", b".", b"..") and b"/" not in name and b"\0" not in name


NAMES = st.binary(min_size=1, max_size=4) | st.sampled_from([b"", b".", b"..", b"a/b", b"a\0"])
MODES, DIGESTS = st.integers(0, 0o7777), st.binary(max_size=1).map(digest_of)
ENTRIES = st.one_of(
    st.builds(Entry, st.just(FILE), MODES, st.integers(0, 2**64 - 1), DIGESTS, st.just(b"")),
    st.builds(Entry, st.just(FOLDER), MODES, st.just(0), DIGESTS, st.just(b"")),
    MODES.map(lambda mode: Entry(LINK, mode, target=b"../a")),
    MODES.map(lambda mode: Entry(FIFO, mode)),
)


@seeded()
@given(st.dictionaries(NAMES, ENTRIES, max_size=4))
def test_a_tree_node_is_read_back_unless_a_name_is_unsafe(node):
    if all(map(is_safe, node)):
        assert decode_node(encode_node(node)) == node
    else:
        with pytest.raises(ValueError, match="unsafe"):
            decode_node(encode_node(node))


@seeded()
@given(damaged(st.dictionaries(NAMES.filter(is_safe), ENTRIES, max_size=3).map(encode_node)))
def test_a_damaged_tree_node_is_refused_or_is_the_one_encoding_of_safe_names(data):
    with suppress(ValueError):
        node = decode_node(data)
        assert encode_node(node) == data and all(map(is_safe, node))


@st.composite
def with_a_field_set(draw):
    parsed = json.loads(SIGNED)
    holder = draw(st.sampled_from([parsed, parsed["signatures"][0]]))
    holder[draw(st.sampled_from([*holder, "other"]))] = draw(JSON)
    return json.dumps(parsed).encode()


@seeded()
@given(damaged(st.just(SIGNED)) | with_a_field_set())
def test_a_damaged_envelope_is_refused_or_says_what_was_signed(data):
    with suppress(ValueError):
        envelope.claimed(data)
    with suppress(ValueError):
        assert envelope.verified(data, SIGNER.public) == envelope.claimed(SIGNED)
