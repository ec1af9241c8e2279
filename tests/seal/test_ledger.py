import json

import pytest

from governor.model.errors import EvidenceError
from governor.seal.container import Folder
from governor.seal.digests import head_of
from governor.seal.envelope import MANIFEST
from governor.seal.ledger import Ledger
from governor.seal.signing import sign
from tests.support.simulator import new_signer


@pytest.mark.parametrize("length", [40, 400])
def test_each_forged_signature_is_named_just_before_its_record(tmp_path, length):
    signer, forger, prev = new_signer(), new_signer(), None
    forger.public, forged, expected = signer.public, {1, 32, 33, length}, []
    for seq in range(1, length + 1):
        header = {"format": 1, "seq": seq, "prev": prev, "kind": "x", "signer": signer.public.text}
        (path := tmp_path / f"{seq:06d}-x.json").write_text(json.dumps(header))
        prev = head_of(path.read_bytes())
        envelope = sign(forger if seq in forged else signer, MANIFEST, path.name, prev, {})
        path.with_suffix(".dsse").write_bytes(envelope)
        expected += ["signature", prev] if seq in forged else [prev]
    items = Ledger(Folder(tmp_path), 1).read()
    assert [i.kind if isinstance(i, EvidenceError) else i.head for i in items] == expected
