"""`make conformance`. Each vector's problems are stated here, and `verify` must agree."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path
from typing import NamedTuple

from governor.model.codec import decode, encode
from governor.model.records import AnyRecord
from governor.runner.signing_key import signer_for
from governor.seal.tree import FILE, FOLDER, decode_node
from governor.state.references import references
from tests.support.conformance import FOLDER as CONFORMANCE
from tests.support.conformance import found_in
from tests.support.lab import Lab
from tests.support.simulator import Simulator, new_signer
from tools.conformance import feature_edits  # noqa: F401 (It adds to EDITS.)
from tools.conformance.edits import DECISION, EDITS
from tools.conformance.features import AS_EXPORTED, SIGNED_AGAIN
from tools.conformance.honest import HONEST
from tools.conformance.making import Files, files_of, require_public, scratch_home, zipped


class Vector(NamedTuple):
    name: str
    about: str
    problems: tuple[str, ...]
    files: Files


def without_pages(folder: Path) -> Simulator:
    """Pages for people are most of the bytes, and a verifier does not read them."""
    ledger = Simulator(folder)
    for record in ledger.records:
        derived = record["derived"].items()
        record["derived"] = {
            p: d for p, d in derived if p.endswith(("/decision.json", "/packet.json"))
        }
    return ledger


def reached(ledger: Simulator, digest: str, is_tree: bool) -> Iterator[str]:
    yield digest
    for entry in decode_node(ledger.objects[digest]).values() if is_tree else ():
        if entry.kind in (FILE, FOLDER):
            yield from reached(ledger, entry.digest, entry.kind == FOLDER)


def signed(ledger: Simulator) -> Files:
    """Without the objects that no record names."""
    named = set()
    with suppress(ValueError):  # No object is needed after a record that cannot be read.
        for record in ledger.records:
            named |= set(record["derived"].values())
            for reference in references(decode(encode(record), AnyRecord)):
                named |= set(reached(ledger, reference.digest, reference.is_tree))
    ledger.objects = {digest: data for digest, data in ledger.objects.items() if digest in named}
    return files_of(ledger.write("signed", signer_for(None)))


def damaged(whole: Files) -> Iterator[Vector]:
    """What can be done to a sound experiment without its key."""

    def changed(name: str, about: str, problem: str, changes: Files) -> Vector:
        return Vector(name, about, (problem,), whole | changes)

    last = max(path for path in whole if path.startswith("ledger/"))
    stranger, pack = new_signer().public, "store/all.zip"
    littered = {f"exp/{path}": data for path, data in whole.items()}
    littered |= {
        "exp/ledger/Thumbs.db": b"",
        "__MACOSX/exp/._ledger": b"",
        "exp/notes.txt": b"Mine",
    }
    yield Vector("littered", "An enclosing folder, litter and an unsealed file.", (), littered)
    yield changed("signature", "A manifest was changed.", "signature", {last: whole[last] + b" "})
    yield changed("chain", "A stray file is in the ledger.", "chain", {"ledger/notes.txt": b""})
    yield changed("bad-zip", "A name leads out of the zip.", "bad-zip", {"../notes.txt": b""})
    yield changed("limit", "A name in the zip is too deep.", "limit", {"a/" * 129 + "b": b""})
    yield changed(
        "corrupt-pack", "A pack is cut.", "corrupt-pack", {"store/b.zip": whole[pack][:99]}
    )
    yield changed(
        "derived-file", "A decision.json that no record sealed.", "derived-file", {DECISION: b"{}"}
    )
    yield changed("key-file", "Another key.", "key-file", {"keys/operator.pem": stranger.pem})
    sums = {"SHA256SUMS": b"0" * 64 + b"  keys/operator.pem\n"}
    yield changed("checksum", "SHA256SUMS has a wrong digest.", "checksum", sums)


def damaged_set(whole: Files) -> Iterator[Vector]:
    def without(*starts: str) -> Files:
        return {path: data for path, data in whole.items() if not path.startswith(starts)}

    yield Vector("dropped-skill", "A set lacks one experiment.", ("chain",), without("idle/"))
    table = {"index.md": whole["index.md"].replace(b"unresolved", b"keep")}
    yield Vector("other-table", "A set's table was changed.", ("derived-file",), whole | table)


def vectors(home: Path) -> Iterator[Vector]:
    made = {}
    for make in (*HONEST, *SIGNED_AGAIN, *AS_EXPORTED):
        (lab := Lab(home / make.__name__)).folder.mkdir()
        with chdir(lab.folder):
            make(lab)
            if make in AS_EXPORTED:
                lab.step("export", "--output", "public", "--withhold", "hidden")
                made[make.__name__] = files_of(lab.folder / "public")
        files = made.get(make.__name__) or signed(without_pages(lab.exp))
        yield Vector(make.__name__, make.__doc__ or "", (), files)
    yield from damaged_set(made["skill_set"])
    for base, problems, apply in EDITS:
        apply(ledger := without_pages(home / base / "exp"))
        yield Vector(
            apply.__name__.replace("_", "-"), apply.__doc__ or "", problems, signed(ledger)
        )
    del (prepared := without_pages(home / "checks/exp")).records[1:]
    yield from damaged(signed(prepared))
    withhold = ("--withhold", "transcripts", "--withhold", "workspaces")
    Lab(home).governor("export", "-e", "reviewed/exp", "--output", "public", *withhold)
    about = "An export as governor writes it, with transcripts and workspaces withheld."
    yield Vector("withheld", about, (), files_of(home / "public"))


def with_arguments() -> Iterator[dict[str, object]]:
    """These reuse other evidence. Format 1 can only come from the release that wrote it."""
    old, checks = "../tests/data/format-1", "vectors/checks.zip"
    trust, root = {"trust": f"{old}/allowed_signers"}, {"tsa_root": f"{old}/tsa-root.pem"}
    new = "../tests/data/format-2"
    of_new = {"trust": f"{new}/allowed_signers", "tsa_root": f"{new}/tsa-root.pem"}
    for file, about, problems, given in (
        (f"{old}/whole", "Format 1, with every kind of record that it has.", [], trust | root),
        (f"{new}/whole.zip", "Format 2, with every kind of record.", [], of_new),
        (checks, "The signer is not on the list.", ["untrusted-signer"], trust),
        (checks, "The ledger lacks the head.", ["head"], {"expect_head": "sha256:" + "0" * 64}),
        (checks, "The ledger has no timestamp.", ["witness"], root),
        (f"{old}/whole", "The author ran it.", ["runner"], trust | {"require_runner": True}),
    ):
        yield {"file": file, "about": about, "problems": problems, "given": given}


def main() -> None:
    files, index = {}, []
    with scratch_home() as home:
        for name, about, problems, held in vectors(home):
            require_public(name, held, home)
            files[file := f"vectors/{name}.zip"] = zipped(held)
            index.append({"file": file, "about": about, "problems": list(problems), "given": {}})
    index += with_arguments()
    shutil.rmtree(CONFORMANCE / "vectors", ignore_errors=True)
    (CONFORMANCE / "vectors").mkdir(parents=True)
    files["index.json"] = (json.dumps(index, indent=2, ensure_ascii=False) + "\n").encode()
    for path, data in files.items():
        (CONFORMANCE / path).write_bytes(data)
    wrong = [(entry, found) for entry in index if (found := found_in(entry)) != entry["problems"]]
    if wrong:
        sys.exit("\n".join(f"{e['file']}: expected {e['problems']}, found {f}" for e, f in wrong))
    print(f"{len(index)} vectors, {sum(map(len, files.values())):,} bytes")


if __name__ == "__main__":
    main()
