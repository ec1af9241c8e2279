"""One small vector for each rule of zips, signatures, the chain, packs, trees and files."""

import base64
import hashlib
import json
import struct
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

from governor.seal.digests import digest_of
from governor.seal.keys import PublicKey
from tools.conformance.making import Files, Manifest, zipped
from tools.conformance.script import (
    PLAN,
    PLAN_ENVELOPE,
    Build,
    Script,
    envelope,
    pack,
    scripted,
    vector,
)

_LISTED = b"PK\1\2"
_LOCAL = b"PK\3\4"
_END = b"PK\5\6"
_ABSENT = digest_of(b"absent")
_PAGE = "runs/main/page.md"


def _patched(data: bytes, header: bytes, offset: int, form: str, value: object) -> bytes:
    """Return a zip with one field changed in the last header of that signature."""
    changed = bytearray(data)
    struct.pack_into(f"<{form}", changed, data.rindex(header) + offset, value)
    return bytes(changed)


def _add_to(data: bytes, header: bytes, offset: int, more: int) -> bytes:
    (value,) = struct.unpack_from("<L", data, data.rindex(header) + offset)
    return _patched(data, header, offset, "L", value + more)


def _with_gap(data: bytes, size: int) -> bytes:
    """Return a zip with bytes put in before its directory."""
    (directory,) = struct.unpack_from("<L", data, data.rindex(_END) + 16)
    return _add_to(data[:directory] + bytes(size) + data[directory:], _END, 16, size)


def _zip(script: Script, *names: str) -> bytes:
    """Return the evidence with more members. The last is no part of it."""
    return zipped(script.files() | dict.fromkeys((*names, "zz"), b"Mine"))


def _zip_field(header: bytes, offset: int, form: str, value: object) -> Build:
    return lambda script: _patched(_zip(script), header, offset, form, value)


def _stored_with_two_sizes(script: Script) -> bytes:
    return _patched(_patched(_zip(script), _LISTED, 10, "H", 0), _LOCAL, 8, "H", 0)


def _many_folders(script: Script) -> Files:
    return {"inner.zip": _zip(script, *(f"{n}/" + "a/" * 126 + "b" for n in range(790)))}


def _unknown_method(script: Script) -> bytes:
    return _patched(_patched(_zip(script), _LISTED, 10, "H", 12), _LOCAL, 8, "H", 12)


for name, about, problem, build in (
    ("cut", "A zip lacks its end record.", "bad-zip", lambda s: _zip(s)[:-22]),
    ("entry", "An entry has another signature.", "bad-zip", _zip_field(_LISTED, 2, "H", 0)),
    ("encrypted", "A member is encrypted.", "bad-zip", _zip_field(_LISTED, 8, "H", 1)),
    ("method", "A member is neither stored nor deflated.", "bad-zip", _unknown_method),
    ("two-sizes", "A stored member has two sizes.", "bad-zip", _stored_with_two_sizes),
    ("link", "A member is a link.", "bad-zip", _zip_field(_LISTED, 38, "L", 0o120777 << 16)),
    (
        "local-name",
        "A local header has another name.",
        "bad-zip",
        _zip_field(_LOCAL, 30, "c", b"y"),
    ),
    ("absolute", "A name is absolute.", "bad-zip", lambda s: _zip(s, "/a")),
    ("drive", "A name has a drive.", "bad-zip", lambda s: _zip(s, "C:\\a")),
    (
        "nul",
        "A name holds NUL.",
        "bad-zip",
        lambda s: _zip(s, "a@@@b").replace(b"a@@@b", b"a@\0@b"),
    ),
    ("twice", "A name comes twice.", "bad-zip", lambda s: _zip(s, "./zz")),
    ("file-as-folder", "A file is also a folder.", "bad-zip", lambda s: _zip(s, "a", "a/b")),
    (
        "overlap",
        "A member runs into the directory.",
        "bad-zip",
        lambda s: _add_to(_zip(s), _LISTED, 20, 1),
    ),
    ("gap", "25 bytes lie before the directory.", "bad-zip", lambda s: _with_gap(_zip(s), 25)),
    (
        "directory-gap",
        "A byte follows the directory.",
        "bad-zip",
        lambda s: _zip(s).replace(_END, b"\0" + _END),
    ),
    (
        "inner-size",
        "A zip in a zip inflates to another size.",
        "bad-zip",
        lambda s: _add_to(zipped({"inner.zip": _zip(s)}), _LISTED, 24, 1),
    ),
    ("bomb", "A member claims a gigabyte.", "limit", _zip_field(_LISTED, 24, "L", 1 << 30)),
    (
        "long-directory",
        "The directory claims 97 MiB.",
        "limit",
        _zip_field(_END, 12, "L", 97 << 20),
    ),
    ("folders", "A zip in a zip has over 100,000 folders.", "limit", _many_folders),
    (
        "damaged-evidence",
        "Only a name marks the evidence.",
        "chain",
        lambda _: {"a/ledger/b": b"", "c": b""},
    ),
):
    vector(f"zip-{name}", about, problem, build)


@scripted()
def zip_spellings(script: Script) -> bytes:
    """zip64, backslashes, a name in CP437, a dot file in the ledger, and bytes after the end."""
    files = script.files() | {"ledger/.keep": b"", "caf@@@": b""}
    with patch.object(zipfile, "ZIP64_LIMIT", 100):
        data = zipped({path.replace("/", "\\"): held for path, held in files.items()})
    size_and_offset = _patched(data, _END, 12, "Q", 2**64 - 1)
    return size_and_offset.replace(b"caf@@@", b"caf\x82\x82\x82") + b"more"


@scripted()
def zip_later_colon(script: Script) -> bytes:
    """A name has `:/` later than a drive would."""
    return _zip(script, "notes/a:/b")


@scripted()
def zip_unread_fields(script: Script) -> bytes:
    """The end record's disks and counts are wrong, and so are the sizes in a local header."""
    data = _patched(_zip(script), _END, 4, "8s", struct.pack("<4H", 3, 4, 1, 2))
    return _patched(data, _LOCAL, 18, "Q", 0)


@scripted("bad-zip")
def zip_not_utf_8(script: Script) -> bytes:
    """A name that is flagged as UTF-8 is not."""
    return _zip(script, "caf\u00e9@@@").replace(b"\xc3\xa9@@@", b"\xc3@@@@")


@scripted()
def litter_outside_ascii(script: Script) -> Files:
    """Litter in the ledger is spelled with a long s and a dotless i."""
    return script.files() | {"ledger/de\u017fktop.\u0131ni": b""}


def _bad_signature(signed: bytes) -> bytes:
    parts = json.loads(signed)
    signature = bytearray(base64.b64decode(parts["signatures"][0]["sig"]))
    signature[40] ^= 1
    return json.dumps(
        parts | {"signatures": [{"sig": base64.b64encode(signature).decode()}]}
    ).encode()


def _with_key_id(signed: bytes) -> bytes:
    return signed.replace(b'{"sig"', b'{"keyid": "SHA256:other", "sig"')


def _with_spare_bits(signed: bytes) -> bytes:
    last = signed.rindex(b'=="') - 1
    return signed[:last] + bytes([signed[last] + 1]) + signed[last + 1 :]


# Each fault of an envelope, as a change to its keys or to its bytes.
_ENVELOPES = (
    ("wrong-sig", "has a signature that does not hold", {}, _bad_signature),
    ("key-id", "names another key", {}, _with_key_id),
    ("spare-bits", "has base64 whose spare bits are not zero", {}, _with_spare_bits),
    ("cut", "is not JSON", {}, lambda signed: signed[:-1]),
    ("bom", "starts with a BOM", {}, lambda signed: b"\xef\xbb\xbf" + signed),
    ("surrogate", "has half a surrogate pair in an unread key", {"outer": {"a": "\ud800"}}, bytes),
    ("payload-type", "has another payload type", {"outer": {"payloadType": "text/plain"}}, bytes),
    ("payload", "has a payload that is no base64", {"outer": {"payload": "?"}}, bytes),
    ("no-signature", "has no signature", {"outer": {"signatures": []}}, bytes),
    ("other-key", "has a statement with an unknown key", {"note": ""}, bytes),
    (
        "type",
        "has a statement of another type",
        {"_type": "https://in-toto.io/Statement/v0.1"},
        bytes,
    ),
    ("predicate-type", "has a predicate of another type", {"predicateType": "urn:other"}, bytes),
    ("subject", "is about another file", {"subject": [{"name": "a", "digest": {}}]}, bytes),
)


def _add_envelope_vectors(
    name: str, about: str, fields: Manifest, respell: Callable[[bytes], bytes]
) -> None:
    def of_record(script: Script) -> Files:
        files = _signed_as(script, **fields)
        return files | {PLAN_ENVELOPE: respell(files[PLAN_ENVELOPE])}

    def of_approval(script: Script) -> None:
        record = script.approve(**fields)
        record["envelope"] = respell(record["envelope"].encode()).decode()

    vector(f"envelope-{name}", f"A record's envelope {about}.", "signature", of_record)
    vector(f"approval-{name}", f"An approval's envelope {about}.", "approval", of_approval)


for fault in _ENVELOPES:
    _add_envelope_vectors(*fault)


def _signed_as(script: Script, **options: Any) -> Files:
    files = script.files()
    key = options.pop("key", script.key)
    return files | {PLAN_ENVELOPE: envelope(key, "000001-plan.json", files[PLAN], **options)}


def _without(files: Files, *starts: str) -> Files:
    return {path: data for path, data in files.items() if not path.startswith(starts)}


def _three_records(script: Script) -> Script:
    script.add("unblind", what="first")
    script.add("unblind", what="second")
    return script


def _respelled(script: Script, old: bytes, new: bytes) -> Files:
    files = script.files()
    data = files[PLAN].replace(old, new, 1)
    return files | {PLAN: data, PLAN_ENVELOPE: envelope(script.key, "000001-plan.json", data)}


@scripted("signature")
def envelope_small_order(script: Script) -> Files:
    """The signer's key has small order, so that one signature would fit every message."""
    identity = b"\1" + bytes(31)
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + identity
    script.first["signer"] = f"ssh-ed25519 {base64.b64encode(blob).decode()}"
    signatures = [{"sig": base64.b64encode(identity + bytes(32)).decode()}]
    key_file = {"keys/operator.pem": PublicKey(script.first["signer"]).pem}
    return _signed_as(script, outer={"signatures": signatures}) | key_file


@scripted("chain")
def chain_gap(script: Script) -> Files:
    """Record 3 follows record 1, and says so."""
    script.add("unblind", what="", seq=3)
    files = script.files()
    data = files["ledger/000002-unblind.json"]
    signed = envelope(script.key, "000003-unblind.json", data)
    moved = {"ledger/000003-unblind.json": data, "ledger/000003-unblind.dsse": signed}
    return _without(files, "ledger/000002") | moved


def _with_lone_manifest(script: Script, stem: str) -> Files:
    """Return a ledger whose record 2 is a `start`, with one more manifest that has no envelope."""
    script.start()
    return script.files() | {f"ledger/{stem}.json": b"{}"}


@scripted()
def lone_manifest_before(script: Script) -> Files:
    """A manifest without an envelope has the last record's number, and an earlier name."""
    return _with_lone_manifest(script, "000002-close")


@scripted()
def lone_manifest_after(script: Script) -> Files:
    """A manifest without an envelope has the last record's number, and a later name."""
    return _with_lone_manifest(script, "000002-unblind")


@scripted("chain")
def chain_foreign_digits(script: Script) -> Files:
    """A last manifest without an envelope has Arabic-Indic digits in its name."""
    return _with_lone_manifest(script, "00000\u0663-close")


@scripted("chain")
def ledger_as_file(script: Script) -> Files:
    """`ledger` is a file."""
    return _without(script.files(), "ledger/") | {"ledger": b""}


@scripted("corrupt-pack")
def store_as_file(script: Script) -> Files:
    """`store` is a file, although no object is needed."""
    script.add("export", withheld=["workspaces"])
    return _without(script.files(), "store/") | {"store": b""}


@scripted("derived-file")
def runs_as_file(script: Script) -> Files:
    """`runs` is a file, although nothing is sealed there."""
    return script.files() | {"runs": b""}


for name, about, problem, build in (
    (
        "envelope-by-another",
        "Another key signed the record.",
        "signature",
        lambda s: _signed_as(s, key=s.new_key()),
    ),
    (
        "envelope-too-large",
        "An envelope has over 64 KiB.",
        "signature",
        lambda s: _signed_as(s, outer={"a": "a" * 65536}),
    ),
    (
        "envelope-predicate",
        "A predicate holds a number.",
        "signature",
        lambda s: _signed_as(s, predicate={"a": 1}),
    ),
    (
        "envelope-absent",
        "A record in the middle has no envelope.",
        "signature",
        lambda s: _without(_three_records(s).files(), "ledger/000002-unblind.dsse"),
    ),
    (
        "signer-with-comment",
        "A signer has a comment.",
        "signature",
        lambda s: s.first.update(signer=s.first["signer"] + " ann"),
    ),
    (
        "approval-predicate",
        "An approval's predicate holds a number.",
        "approval",
        lambda s: s.approve(predicate={"approver": s.key.public.text, "a": 1}),
    ),
    (
        "approval-no-key",
        "An approval's predicate names no key.",
        "approval",
        lambda s: s.approve(predicate={}),
    ),
    (
        "chain-removed",
        "A record in the middle was removed.",
        "chain",
        lambda s: _without(_three_records(s).files(), "ledger/000002"),
    ),
    (
        "chain-no-manifest",
        "A record has only its envelope.",
        "chain",
        lambda s: _without(_three_records(s).files(), "ledger/000003-unblind.json"),
    ),
    (
        "chain-prev",
        "A record does not name the one before it.",
        "chain",
        lambda s: s.add("unblind", what="", prev="sha256:" + "0" * 64),
    ),
    (
        "chain-seq",
        "A record has another number than its file.",
        "chain",
        lambda s: s.add("unblind", what="", seq=5),
    ),
    ("chain-empty", "The ledger has no record.", "chain", lambda s: _without(s.files(), "ledger/")),
    (
        "index-beside-ledger",
        "An experiment's folder also holds `_index`.",
        "chain",
        lambda s: s.files() | {"_index/a": b""},
    ),
    (
        "json-bom",
        "A manifest starts with a BOM.",
        "malformed",
        lambda s: _respelled(s, b"{", b"\xef\xbb\xbf{"),
    ),
    (
        "json-surrogate",
        "A manifest escapes half a surrogate pair.",
        "malformed",
        lambda s: s.first.update(info={"a": "\ud800"}),
    ),
    (
        "json-vast-number",
        "A number in `info` fits no float.",
        "malformed",
        lambda s: s.first.update(info={"a": "#1e999"}),
    ),
):
    vector(name, about, problem, build)


def _second_pack(change: Callable[[bytes], bytes]) -> Build:
    return lambda script: script.files() | {"store/b.zip": change(pack({digest_of(b"a"): b"a"}))}


def _twice(_: bytes) -> bytes:
    with warnings.catch_warnings(action="ignore"):
        return pack({digest_of(b"a"): b"a", digest_of(b"a").removeprefix("blake3:"): b"a"})


for name, about, damage in (
    ("trailing", "A byte follows a pack's end.", lambda data: data + b"\0"),
    (
        "directory-gap",
        "A byte follows a pack's directory.",
        lambda data: data.replace(_END, b"\0" + _END),
    ),
    ("entry", "An entry has another signature.", lambda data: _patched(data, _LISTED, 2, "H", 0)),
    (
        "compressed",
        "A member claims to be deflated.",
        lambda data: _patched(data, _LISTED, 10, "H", 8),
    ),
    ("name", "A member's name is short.", lambda _: pack({"a": b"a"})),
    ("twice", "A member comes twice.", _twice),
    (
        "offset",
        "A byte precedes the first member.",
        lambda data: _add_to(_add_to(b"\0" + data, _LISTED, 42, 1), _END, 16, 1),
    ),
    (
        "local-name",
        "A local header has another name.",
        lambda data: _patched(data, _LOCAL, 30, "c", b"z"),
    ),
    (
        "local-signature",
        "A local header has another signature.",
        lambda data: _patched(data, _LOCAL, 2, "H", 0),
    ),
    ("gap", "A byte precedes the directory.", lambda data: _with_gap(data, 1)),
    (
        "total",
        "The end record counts another member.",
        lambda data: _patched(data, _END, 10, "H", 2),
    ),
    (
        "comment",
        "The comment is not the headers' digest.",
        lambda data: _patched(data, _END, 20, "H", 64) + b"0" * 64,
    ),
):
    vector(f"pack-{name}", about, "corrupt-pack", _second_pack(damage))
vector(
    "pack-folder",
    "A folder is in the store.",
    "corrupt-pack",
    lambda s: s.files() | {"store/a/b": b""},
)


@scripted()
def pack_unread_fields(script: Script) -> Files:
    """A pack's disks are wrong, and so are the method and the sizes in a local header."""
    data = _patched(pack({digest_of(b"a"): b"a"}), _END, 4, "6s", struct.pack("<3H", 3, 4, 5))
    data = _patched(data, _LOCAL, 8, "H", 8)
    return script.files() | {"store/b.zip": _patched(data, _LOCAL, 18, "Q", 0)}


def _entry(
    kind: bytes = b"p", name: bytes = b"a", reference: bytes = b"", mode: int = 0o644, size: int = 0
) -> bytes:
    return struct.pack(">cHQHH", kind, mode, size, len(name), len(reference)) + name + reference


def _node(script: Script, *entries: bytes) -> bytes:
    """Store a node, and return the reference to it."""
    return bytes.fromhex(script.put(b"governor-tree/1\n" + b"".join(entries))[7:])


def _name_tree(script: Script, reference: bytes) -> None:
    script.frozen["inputs"]["hidden:a"] = {"digest": f"blake3:{reference.hex()}", "tree": True}


def _file(script: Script, data: bytes) -> bytes:
    return bytes.fromhex(script.put(data)[7:])


def _nested(script: Script, reference: bytes, levels: int, *names: bytes) -> bytes:
    for _ in range(levels):
        reference = _node(script, *(_entry(b"d", name, reference) for name in names))
    return reference


def _vast_files(script: Script) -> bytes:
    leaf = _node(script, _entry(b"f", reference=_file(script, bytes(1 << 19)), size=1 << 19))
    return _nested(script, leaf, 18, b"a", b"b")


for name, about, problem, tree in (
    (
        "magic",
        "An object that is named as a tree is none.",
        "malformed",
        lambda s: _file(s, b"governor-tree/2\n"),
    ),
    (
        "cut",
        "A node ends within an entry.",
        "malformed",
        lambda s: _node(s, _entry(name=b"ab")[:-1]),
    ),
    ("type", "An entry has an unknown type.", "malformed", lambda s: _node(s, _entry(b"x"))),
    (
        "mode",
        "An entry has too many permission bits.",
        "malformed",
        lambda s: _node(s, _entry(mode=0o10000)),
    ),
    (
        "size",
        "An entry that is no file has a size.",
        "malformed",
        lambda s: _node(s, _entry(size=1)),
    ),
    ("name", "An entry is named `..`.", "malformed", lambda s: _node(s, _entry(name=b".."))),
    ("order", "A name comes twice in a node.", "malformed", lambda s: _node(s, _entry(), _entry())),
    ("link", "A link has no target.", "malformed", lambda s: _node(s, _entry(b"l"))),
    (
        "file-size",
        "A file has another size than its object.",
        "malformed",
        lambda s: _node(s, _entry(b"f", reference=_file(s, b"a"), size=2)),
    ),
    (
        "absent-file",
        "A tree's file is absent.",
        "missing-object",
        lambda s: _node(s, _entry(b"f", reference=bytes(32))),
    ),
    (
        "absent-folder",
        "A tree's folder is absent.",
        "missing-object",
        lambda s: _node(s, _entry(b"d", reference=bytes(32))),
    ),
    ("large-node", "A node has over 16 MiB.", "limit", lambda s: _file(s, bytes((16 << 20) + 1))),
    (
        "deep",
        "A tree has 129 levels below its top.",
        "limit",
        lambda s: _nested(s, _node(s), 129, b"a"),
    ),
    (
        "entries",
        "A tree expands to over a million entries.",
        "limit",
        lambda s: _nested(s, _node(s), 6, *(b"%d" % n for n in range(10))),
    ),
    ("bytes", "A tree expands to over 64 GiB.", "limit", _vast_files),
):
    vector(f"tree-{name}", about, problem, lambda s, tree=tree: _name_tree(s, tree(s)))


def _call_lacking(script: Script, field: str) -> None:
    script.start()
    script.end(outcome="infrastructure", prompt=None)["call"][field] = _ABSENT


def _output_lacking(script: Script) -> None:
    script.trial()["scored"]["checks"][0]["output"] = _ABSENT


def _derived_lacking(script: Script) -> Files:
    script.first["derived"] = {_PAGE: script.put(b"page")}
    files = script.files()
    del script.objects[digest_of(b"page")]
    return files | {"store/all.zip": pack(script.objects)}


def _input_lacking(script: Script, role: str, *withheld: str) -> None:
    script.frozen["inputs"][f"{role}:a"] = {"digest": _ABSENT, "tree": False}
    script.add("export", withheld=withheld)


for field in (
    "system",
    "answer",
    "stdout",
    "stderr",
    "commands",
    "actions",
    "before",
    "after",
    "git",
):
    about = f"The `{field}` of a call is absent."
    vector(f"absent-{field}", about, "missing-object", partial(_call_lacking, field=field))

for name, about, build in (
    ("output", "A check's output is absent.", _output_lacking),
    ("derived", "A derived file's object is absent.", _derived_lacking),
    ("start", "A starting tree is absent.", lambda s: s.frozen["starts"].update(other=_ABSENT)),
    (
        "rubric",
        "An input that nothing can withhold is absent.",
        lambda s: _input_lacking(s, "rubric", "hidden", "transcripts", "workspaces"),
    ),
    (
        "other-kind",
        "An input is absent, and another kind was withheld.",
        lambda s: _input_lacking(s, "hidden", "workspaces"),
    ),
    (
        "earlier-export",
        "Only an earlier export withheld an absent input.",
        lambda s: (_input_lacking(s, "hidden", "hidden"), s.add("export")),
    ),
    (
        "after-export",
        "A record after the export names an absent object.",
        lambda s: (s.add("export", withheld=["transcripts"]), _call_lacking(s, "stdout")),
    ),
):
    vector(f"absent-{name}", about, "missing-object", build)


@scripted("missing-object")
def absent_token(script: Script) -> None:
    """An anchor's token is absent."""
    head = f"sha256:{hashlib.sha256(script.files()[PLAN]).hexdigest()}"
    script.add("anchor", type="rfc3161", head=head, token=_ABSENT)


@scripted("illegal-order")
def anchor_without_commit(script: Script) -> None:
    """A git anchor has no commit."""
    script.add(
        "anchor", type="git", head=f"sha256:{hashlib.sha256(script.files()[PLAN]).hexdigest()}"
    )


@scripted("missing-object")
def absent_prompt(script: Script) -> None:
    """The `prompt` of a call is absent."""
    script.trial()
    del script.objects[digest_of(b"")]


@scripted("missing-object")
def absent_in_rescore(script: Script) -> None:
    """An input of a post-hoc rescore is absent, which step 2.2 finds."""
    script.close()
    frozen = script.frozen | {"inputs": {"hidden:a": {"digest": _ABSENT, "tree": False}}}
    result = script.decide()["result"]
    script.add("posthoc", reason="", result=result, rescore={"frozen": frozen, "scores": {}})


@scripted()
def withheld_core(script: Script) -> Files:
    """Each kind of object is absent, under the last of two exports."""
    pages = {"runs/main/a.html": script.put(b"html"), "runs/main/grader/a.md": script.put(b"md")}
    script.first["derived"] = pages
    for role in ("workspace", "case-file", "hidden"):
        script.frozen["inputs"][f"{role}:a"] = {"digest": _ABSENT, "tree": role != "case-file"}
    _output_lacking(script)
    script.add("export")
    script.add("export", withheld=["hidden", "transcripts", "workspaces"])
    return _without(script.files(), "runs/", "store/")


def _page(script: Script, *, is_last: bool = True, **files: bytes) -> Files:
    """Seal a page, and put these in its place: `page` at its path, `partial` beside it."""
    script.first["derived"] = {_PAGE: script.put(b"page")}
    if not is_last:
        script.add("unblind", what="")
    paths = {"page": _PAGE, "partial": f"{_PAGE}.partial"}
    return _without(script.files(), _PAGE) | {paths[name]: data for name, data in files.items()}


def _sums(script: Script, *lines: str) -> Files:
    digest = hashlib.sha256(script.key.public.pem).hexdigest()
    return script.files() | {"SHA256SUMS": "".join(digest + line for line in lines).encode()}


def _approver_without_key_file(script: Script) -> Files:
    key = script.new_key()
    script.approve(key)["signer"] = key.public.text
    return {p: data for p, data in script.files().items() if "keys/" not in p or "operator" in p}


for name, about, problem, build in (
    (
        "page-altered",
        "A sealed page was changed.",
        "derived-file",
        lambda s: _page(s, page=b"KEEP"),
    ),
    ("page-absent", "A sealed page is absent.", "derived-file", _page),
    (
        "page-partial",
        "The last record's page still ends in `.partial`.",
        "",
        lambda s: _page(s, partial=b"page"),
    ),
    (
        "page-partial-earlier",
        "An earlier record's page ends in `.partial`.",
        "derived-file",
        lambda s: _page(s, is_last=False, partial=b"page"),
    ),
    (
        "page-partial-beside",
        "A changed page lies beside its right `.partial`.",
        "derived-file",
        lambda s: _page(s, page=b"KEEP", partial=b"page"),
    ),
    (
        "report-in-capitals",
        "An unsealed report has other letter case.",
        "derived-file",
        lambda s: s.files() | {"runs/main/Decision/Report.html": b""},
    ),
    (
        "report-outside-ascii",
        "An unsealed report's path has a dotless i and a long s.",
        "derived-file",
        lambda s: s.files() | {"runs/main/dec\u0131\u017fion/report.html": b""},
    ),
    (
        "report-as-folder",
        "A folder lies at a report's path.",
        "derived-file",
        lambda s: s.files() | {"runs/main/preregistration.md/a": b""},
    ),
    ("second-key-file", "A second signer has no key file.", "key-file", _approver_without_key_file),
    (
        "sums-spellings",
        "SHA256SUMS has `*`, `./`, CRLF and a lost dot file.",
        "",
        lambda s: _sums(s, " *./keys/operator.pem\r\n", "  .lost\n"),
    ),
    (
        "sums-line",
        "A line of SHA256SUMS has one space.",
        "checksum",
        lambda s: _sums(s, " keys/operator.pem\n"),
    ),
    (
        "sums-twice",
        "SHA256SUMS lists a file twice.",
        "checksum",
        lambda s: _sums(s, *["  keys/operator.pem\n"] * 2),
    ),
    (
        "sums-folder",
        "SHA256SUMS is a folder.",
        "checksum",
        lambda s: s.files() | {"SHA256SUMS/a": b""},
    ),
    ("sums-absent", "SHA256SUMS lists an absent file.", "checksum", lambda s: _sums(s, "  lost\n")),
):
    vector(name, about, problem, build)
