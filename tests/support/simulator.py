"""A ledger simulator: loads an experiment as plain data, lets a test edit it, and writes it back.

It follows spec/core.md and shares no code with the writer, so it can write what the writer
would refuse. How much of the edit is covered up is the test's choice.
"""

import base64
import hashlib
import json
import shutil
import zipfile
from pathlib import Path

from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import governor
from governor.seal.signer import Signer
from governor.seal.tree import decode_node, encode_node

PAYLOAD = "application/vnd.in-toto+json"


def new_signer():
    return Signer(Ed25519PrivateKey.generate())


def kinds(folder, **options):
    """The kinds of problem that `verify` finds."""
    found = governor.verify(folder, **options)
    assert found.ok == (not found.problems)
    return {problem.kind for problem in found.problems}


def envelope(signer, name, data, kind="manifest", predicate=None):
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": hashlib.sha256(data).hexdigest()}}],
        "predicateType": f"urn:governor:{kind}:v1",
        "predicate": predicate or {"kind": name[7:-5]},
    }
    payload = json.dumps(statement, separators=(",", ":")).encode()
    signed = signer.sign(f"DSSEv1 {len(PAYLOAD)} {PAYLOAD} {len(payload)} ".encode() + payload)
    signature = {"keyid": signer.public.fingerprint, "sig": base64.b64encode(signed).decode()}
    body = base64.b64encode(payload).decode()
    whole = {"payloadType": PAYLOAD, "payload": body, "signatures": [signature]}
    return json.dumps(whole, separators=(",", ":"))


class Simulator:
    """`records` are the manifests as dicts, and `objects` the store by digest."""

    def __init__(self, folder):
        self.source = Path(folder)
        manifests = sorted(self.source.glob("ledger/*.json"))
        self.records = [json.loads(path.read_bytes()) for path in manifests]
        self._envelopes = [path.with_suffix(".dsse").read_text() for path in manifests]
        self.objects = {}
        for pack in self.source.glob("store/*.zip"):
            with zipfile.ZipFile(pack) as members:
                self.objects |= {f"blake3:{n}": members.read(n) for n in members.namelist()}

    def all(self, kind):
        return [record for record in self.records if record["kind"] == kind]

    def first(self, kind):
        return self.all(kind)[0]

    def put(self, data):
        self.objects[digest := f"blake3:{blake3(data).hexdigest()}"] = data
        return digest

    def tree(self, digest, edit):
        """The digest of a tree whose top node went through `edit`."""
        node = decode_node(self.objects[digest])
        edit(node)
        return self.put(encode_node(node))

    def file(self, path, edit):
        """Edits a derived file, and its digest in the record that sealed it."""
        (derived,) = (r["derived"] for r in self.records if path in r["derived"])
        derived[path] = self.put(edit(self.objects[derived[path]]))

    def write(self, folder, signer=None, spell=lambda record, data: data):
        """Recomputes every number, link and digest. Only with a `signer` is it all signed again.

        That key then stands in for the operator's everywhere, in its own approvals too.
        """
        folder, prev, plans = Path(folder), None, {}
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.source / "keys", folder / "keys")
        (folder / "ledger").mkdir()
        (folder / "store").mkdir()
        operator = self.records[0]["signer"]
        for seq, original in enumerate(self.records, 1):
            record = original | {"seq": seq, "prev": prev}
            name = f"{seq:06d}-{record['kind']}.json"
            if signer and record["signer"] == operator:
                record["signer"] = signer.public.text
            if signer and record.get("approver") == operator and record["run"] in plans:
                said = {"run": record["run"], "approver": signer.public.text}
                record["approver"] = signer.public.text
                record["envelope"] = envelope(signer, *plans[record["run"]], "approval", said)
            data = spell(record, json.dumps(record, indent=2, ensure_ascii=False).encode() + b"\n")
            if record["kind"] in ("plan", "extension"):
                plans[record["run"]] = name, data
            kept = self._envelopes[min(seq, len(self._envelopes)) - 1]
            (path := folder / "ledger" / name).write_bytes(data)
            path.with_suffix(".dsse").write_text(envelope(signer, name, data) if signer else kept)
            prev = f"sha256:{hashlib.sha256(data).hexdigest()}"
        for record in self.records:
            for path, digest in record["derived"].items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(self.objects[digest])
        if signer:
            (folder / "keys/operator.pem").write_bytes(signer.public.pem)
        with zipfile.ZipFile(folder / "store/all.zip", "w") as pack:
            for digest, data in self.objects.items():
                pack.writestr(digest.removeprefix("blake3:"), data)
        return folder
