"""Writes a small ledger record by record, so that a vector holds one rule and little else."""

import base64
import copy
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from governor.decision.evaluate import evaluate
from governor.model.codec import as_json, encode
from governor.seal.digests import digest_of, key_of, shuffled
from governor.seal.signer import Signer
from governor.seal.tree import FILE, Entry, encode_node, folder
from governor.verifier.experiment import key_file, read
from tests.support.simulator import PAYLOAD, new_signer
from tools.conformance.making import VECTORS, Files, Manifest, Vector, zipped

TIME = "2030-01-01T12:00:00Z"
DECISION_FILE = "runs/main/decision/decision.json"
PLAN = "ledger/000001-plan.json"
PLAN_ENVELOPE = "ledger/000001-plan.dsse"
BASELINE = "c/baseline/1"
SKILL = "c/skill/1"
CODEX = {"kind": "codex"}

_SUMMARY = ("decision", "reason", "pairs", "effect", "interval", "cost_ratio", "scope")


def case(name: str = "c", **fields: object) -> Manifest:
    """Return a case that the answer "yes" passes."""
    return {"id": name, "checks": [{"contains": "yes"}]} | fields


def usage(tokens: int) -> Manifest:
    """Return the field of a call that used so many tokens."""
    return {"usage": {"input_tokens": tokens, "output_tokens": 0}}


def envelope(
    key: Signer, name: str, data: bytes, *, outer: Manifest | None = None, **fields: object
) -> bytes:
    """Return a manifest's envelope. `fields` replace keys of its statement, and `outer` its own."""
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": hashlib.sha256(data).hexdigest()}}],
        "predicateType": "urn:governor:manifest:v1",
        "predicate": {},
    }
    payload = json.dumps(statement | fields).encode()
    signature = key.sign(f"DSSEv1 28 {PAYLOAD} {len(payload)} ".encode() + payload)
    whole = {
        "payloadType": PAYLOAD,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [{"sig": base64.b64encode(signature).decode()}],
    }
    return json.dumps(whole | (outer or {})).encode()


def pack(objects: dict[str, bytes]) -> bytes:
    """Return a pack without a comment."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for digest, data in objects.items():
            archive.writestr(zipfile.ZipInfo(digest.removeprefix("blake3:")), data)
    return buffer.getvalue()


class Script:
    """A ledger that begins with a plan. Keywords replace the plan's keys.

    Each method adds a record and returns it. Nothing is checked or signed until `files`.
    """

    def __init__(self, *, rows: list[Manifest] | None = None, **plan: Any) -> None:
        self.keys: dict[str, Signer] = {}
        self.key = self.new_key()
        self.objects: dict[str, bytes] = {}
        self.records: list[Manifest] = []
        self.plan: Manifest = {
            "name": "vector",
            "arms": {"baseline": {}, "skill": {"force_load": True}},
            "cases": [case()],
        } | plan
        self.plan["decision"] = {"rule": "sequential/1"} | plan.get("decision", {})
        self.frozen: Manifest = {"plan": self.plan, "inputs": {}, "starts": {}}
        terms = {"rule": "sequential/1", "features": ["sequential/1", "soundness/1"]}
        if rows is None:
            self._freeze()
            terms |= {"commitment": digest_of(b""), "pins": {}, "trials": self.trials()}
            self.first = self.add("plan", frozen=self.frozen, **terms)
        else:
            source = self.put(b"rows")
            self.first = self.add("import", frozen=self.frozen, source=source, rows=rows, **terms)

    def new_key(self) -> Signer:
        """Return a key whose file's name needs both `_` and `-`."""
        key = new_signer()
        while not {"/", "+"} <= set(key.public.fingerprint[7:23]):
            key = new_signer()
        self.keys[key.public.text] = key
        return key

    def put(self, data: bytes) -> str:
        """Store an object, and return its digest."""
        self.objects[digest_of(data)] = data
        return digest_of(data)

    def tree(self, contents: Manifest) -> str:
        """Store a tree, given each name's bytes or its folder's contents."""
        node = {}
        for name, inner in contents.items():
            if isinstance(inner, dict):
                node[name.encode()] = folder(self.tree(inner))
            else:
                node[name.encode()] = Entry(FILE, 0o644, len(inner), self.put(inner))
        return self.put(encode_node(node))

    def _freeze(self) -> None:
        """Make up the inputs. A file holds its source's name, and a skill any revision."""
        inputs = self.frozen["inputs"]
        for name, arm in self.plan["arms"].items():
            start: Manifest = {}
            for path, source in arm.get("files", {}).items():
                start[path.removeprefix("./")] = data = source.encode()
                inputs[f"file:{source}"] = {
                    "digest": self.put(data),
                    "tree": False,
                    "size": len(data),
                }
            for skill in arm.get("skills", ()):
                source = skill if isinstance(skill, str) else f"{skill['path']}@{skill['rev']}"
                skill_name, _, revision = source.partition("@")
                contents = {"SKILL.md": (revision or skill_name[0]).encode()}
                start.setdefault(".agents", {"skills": {}})["skills"][skill_name] = contents
                given = {"digest": self.tree(contents), "tree": True, "name": skill_name}
                inputs[f"skill:{source}"] = given
            for each in self.plan["cases"]:
                self.frozen["starts"][f"{each['id']}/{name}"] = self.tree(start)

    def trials(self, run: str = "main") -> list[str]:
        """Return the plan's trials in their order."""
        cells = [
            f"{each['id']}/{name}"
            for each in self.plan["cases"]
            for name, arm in self.plan["arms"].items()
            if each.get("scored", True) or arm.get("skills")
        ]
        key = key_of("order", 0, run)
        rounds = range(1, self.plan.get("repeats", 1) + 1)
        return [name for n in rounds for name in shuffled((f"{c}/{n}" for c in cells), key)]

    def add(self, kind: str, **fields: object) -> Manifest:
        """Add a record of any kind."""
        header = {"format": 2, "time": TIME, "signer": self.key.public.text, "run": "main"}
        self.records.append({"kind": kind} | header | fields)
        return self.records[-1]

    def approve(self, key: Signer | None = None, **statement: Any) -> Manifest:
        """Approve the plan as it stands. Keywords are those of `envelope`."""
        key = key or self.key
        terms = {
            "predicateType": "urn:governor:approval:v1",
            "predicate": {"approver": key.public.text},
        }
        signed = envelope(key, "000001-plan.json", self.files()[PLAN], **terms | statement)
        return self.add("approval", approver=key.public.text, envelope=signed.decode())

    def start(self, trial: str = BASELINE, **fields: object) -> Manifest:
        """Start an attempt, after an approval if the agent needs one."""
        if "agent" in self.plan and len(self.records) == 1:
            self.approve()
        return self.add("start", subject=trial, **fields)

    def end(self, answer: bytes | None = b"yes", **call: object) -> Manifest:
        """End the last attempt with a call that has all that its plan gives."""
        starts = [(n, r) for n, r in enumerate(self.records, 1) if r["kind"] == "start"]
        number, start = starts[-1]
        tree = self.frozen["starts"][start["subject"].rpartition("/")[0]]
        given = {"outcome": "finished", "prompt": self.put(b""), "before": tree, "after": tree}
        given |= (
            {"isolation": "none"} if "agent" in self.plan else {"isolation": "no-tools", "usd": "0"}
        )
        given |= {} if answer is None else {"answer": self.put(answer)}
        return self.add("trial", start=number, trial=start["subject"], call=given | call)

    def score(self, *passed: bool | None, trial: str = BASELINE) -> Manifest:
        """Seal the results of a trial's checks."""
        return self.add("score", trial=trial, scored={"checks": [{"passed": p} for p in passed]})

    def trial(self, trial: str = BASELINE, passed: bool | None = True, **call: object) -> Manifest:
        """Run a trial of one stage. It has no score if `passed` is None."""
        self.start(trial)
        record = self.end(b"yes" if passed else b"no", **call)
        return record if passed is None else self.score(passed, trial=trial)

    def close(self, reason: str = "abandoned", **fields: object) -> Manifest:
        """Close the run."""
        return self.add("close", reason=reason, **fields)

    def decide(self, **reasons: str) -> Manifest:
        """Add the decision that governor gives, and assert these arms' reasons."""
        Path("so-far.zip").write_bytes(zipped(self.files()))
        result = evaluate(read("so-far.zip").run(), None)
        found = {name: result.arms[name].reason for name in reasons}
        assert found == reasons, found
        arms = json.loads(as_json(result.arms))
        arms = {name: {key: arm[key] for key in _SUMMARY} for name, arm in arms.items()}
        summary = {"run_id": "main", "rule": result.rule, "arms": arms}
        derived = {DECISION_FILE: self.put(json.dumps(summary).encode())}
        return self.add("decision", derived=derived, result=json.loads(encode(result)))

    def files(self) -> Files:
        """Sign the ledger. A string such as "#0.5" is written as a JSON number."""
        files = {"store/all.zip": pack(self.objects)}
        prev = None
        for seq, record in enumerate(self.records, 1):
            text = json.dumps({"seq": seq, "prev": prev} | record)
            data = re.sub(r'"#([-+0-9.e]+)"', r"\1", text).encode()
            stem = f"{seq:06d}-{record['kind']}"
            key = self.keys.get(record["signer"], self.key)
            files[f"ledger/{stem}.json"] = data
            files[f"ledger/{stem}.dsse"] = envelope(key, f"{stem}.json", data)
            files[key_file(key.public.text, first=key is self.key)] = key.public.pem
            files |= {
                path: self.objects[digest] for path, digest in record.get("derived", {}).items()
            }
            prev = f"sha256:{hashlib.sha256(data).hexdigest()}"
        return files


Build = Callable[[Script], object]
"""Adds to a script. It may return the files to publish, or the bytes of their zip."""


def vector(name: str, about: str, problem: str, build: Build, **plan: Any) -> None:
    """Add a vector for the core. An empty `problem` makes it an honest one."""

    def make(_: object) -> Files | bytes:
        script = Script(**copy.deepcopy(plan))
        made = build(script)
        is_files = isinstance(made, dict) and all(isinstance(v, bytes) for v in made.values())
        return made if isinstance(made, bytes) or (is_files and made) else script.files()

    VECTORS.append(Vector(name, about, (problem,) if problem else (), (), make, is_core=True))


def scripted(problem: str = "", **plan: Any) -> Callable[[Build], None]:
    """Add a vector that takes its name and its description from a function."""

    def decorate(build: Build) -> None:
        vector(
            build.__name__.replace("_", "-"),
            " ".join((build.__doc__ or "").split()),
            problem,
            build,
            **plan,
        )

    return decorate


def change(target: Any, path: str, value: object) -> None:
    """Set the value at a dotted path, making objects on the way. `...` removes the key."""
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in parents:
        target = target[key] if isinstance(key, int) else target.setdefault(key, {})
    if value is ...:
        del target[last]
    else:
        target[last] = value
