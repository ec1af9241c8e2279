import base64
import json
import subprocess
from itertools import cycle

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from governor.seal import envelope
from governor.seal.digests import head_of
from governor.seal.signing import sign
from tests.support.lab import needs
from tests.support.simulator import kinds, new_signer

PLAN = "ledger/000001-plan.json"


def altered(signed):
    """The same signature around a statement about another file."""
    parsed = json.loads(signed)
    statement = json.loads(base64.b64decode(parsed["payload"]))
    statement["subject"][0]["digest"]["sha256"] = head_of(b"forged")[7:]
    return json.dumps(
        parsed | {"payload": base64.b64encode(json.dumps(statement).encode()).decode()}
    )


def test_cosign_accepts_manifests_and_approvals_and_rejects_altered_ones(specimen, lab):
    def accepts(signed, blob, kind=envelope.MANIFEST, key="exp/keys/operator.pem"):
        words = [
            "--key",
            key,
            "--signature",
            signed,
            "--type",
            kind,
            "--insecure-ignore-tlog",
            blob,
        ]
        command = [needs("cosign"), "verify-blob-attestation", *words]
        return subprocess.run(command, capture_output=True).returncode == 0

    plan = specimen.folder / PLAN
    signed, forged = plan.with_suffix(".dsse"), lab.write("forged", "forged")
    assert accepts(signed, plan)
    assert not accepts(signed, forged)
    assert not accepts(lab.write("altered", altered(signed.read_bytes())), forged)
    assert not accepts(signed, plan, key=lab.write("other.pem", new_signer().public.pem))
    approval = lab.write("approval", lab.records("approval")[0]["envelope"])
    assert accepts(approval, plan, envelope.APPROVAL)
    assert not accepts(approval, plan)


def test_securesystemslib_accepts_every_envelope_and_rejects_an_altered_one(specimen):
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import VerificationError
    from securesystemslib.signer import SSlibKey

    public = load_pem_public_key((specimen.folder / "keys/operator.pem").read_bytes())
    key = SSlibKey.from_crypto(public, keyid=specimen.signer.public.fingerprint)
    files = list(specimen.folder.glob("ledger/*.dsse"))
    assert len(files) > 10
    for file in files:
        parsed = Envelope.from_dict(json.loads(file.read_bytes()))
        assert list(parsed.verify([key], 1)) == [key.keyid]
        (subject,) = json.loads(parsed.payload)["subject"]
        digest = head_of(file.with_suffix(".json").read_bytes())[7:]
        assert subject == {"name": f"{file.stem}.json", "digest": {"sha256": digest}}
        with pytest.raises(VerificationError):
            Envelope.from_dict(json.loads(altered(file.read_bytes()))).verify([key], 1)


def test_no_single_changed_bit_of_an_envelope_passes():
    """But for the name "keyid", which then becomes a field that DSSE ignores."""
    signer = new_signer()
    signed = sign(signer, envelope.MANIFEST, "a.json", head_of(b"a"), {"kind": "plan"})
    envelope.verified(signed, signer.public).require(envelope.MANIFEST, "a.json", head_of(b"a"))
    optional = signed.index(b"keyid")
    for bit in (*range(8 * optional), *range(8 * (optional + 5), 8 * len(signed))):
        changed = bytearray(signed)
        changed[bit // 8] ^= 1 << bit % 8
        with pytest.raises(ValueError):
            envelope.verified(bytes(changed), signer.public)


def test_both_base64_alphabets_are_read():
    signer = new_signer()
    signed = sign(signer, envelope.MANIFEST, "a", head_of(b"a"), {"k": "???>>>"})
    parsed = json.loads(signed)
    for holder, name in (parsed, "payload"), (parsed["signatures"][0], "sig"):
        holder[name] = base64.urlsafe_b64encode(base64.b64decode(holder[name])).decode().rstrip("=")
    assert {"-", "_"} <= set(parsed["payload"])
    assert envelope.verified(json.dumps(parsed).encode(), signer.public) == envelope.claimed(signed)


def test_evidence_verifies_in_every_envelope_that_dsse_allows(specimen):
    stranger = {"keyid": "theirs", "sig": "not ours to read"}
    forms = [
        lambda own: [{"sig": own["sig"]}],
        lambda own: [own | {"keyid": ""}],
        lambda own: [own | {"keyid": None}],
        lambda own: [own | {"cert": "", "extension": {"kind": [1]}}],
        lambda own: [stranger, {"sig": "AAAA"}, own],
    ]
    for file, form in zip(sorted(specimen.folder.glob("ledger/*.dsse")), cycle(forms)):
        parsed = json.loads(file.read_bytes())
        file.write_text(json.dumps(parsed | {"signatures": form(*parsed["signatures"]), "x": {}}))
    assert kinds("exp", trust=specimen.trust, expect_head=specimen.head) == set()
    for signatures in ([], [stranger], [{"sig": base64.b64encode(bytes(64)).decode()}]):
        file.write_text(json.dumps(parsed | {"signatures": signatures}))
        assert kinds("exp") == {"signature"}
