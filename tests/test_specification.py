"""spec/ names all that is signed, and its test values follow from its formulas."""

import json
import re
import struct
from typing import get_args

from blake3 import blake3

from governor.decision import controls
from governor.model.agent_kinds import AGENT_KINDS
from governor.model.codec import DECIMAL, TIME
from governor.model.errors import ProblemKind
from governor.model.records import KINDS, CloseReason
from governor.seal.files import is_litter
from governor.state.features import FEATURES
from governor.verifier import files
from governor.verifier.decisions import ADVICE
from tests.support.lab import ROOT

PAGES = {page: page.read_text() for page in sorted(ROOT.glob("spec/*.md"))}
PAGE = "\n".join(PAGES.values())


def tables(first_heading, text=PAGE):
    """The rows of each table whose first column has that heading."""
    found = re.findall(rf"^\| {first_heading} \|.*\n\| ---.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [[c.strip() for c in row.split("|")[1:-1]] for t in found for row in t.splitlines()]


def names(*cells):
    return set(re.findall(r"`([^`]+)`", " ".join(cells)))


def test_every_kind_and_feature_has_its_place():
    def listed(heading):
        return names(*(row[0] for row in tables(heading)))

    assert listed("Kind") == set(get_args(ProblemKind))
    assert listed("Listed feature") == FEATURES
    assert listed("Agent `kind`") == AGENT_KINDS.keys()
    assert listed("`reason`") == set(get_args(CloseReason))
    ruled = names(*re.findall(r"^\*\*Rule \d+: (.*?)\*\*", PAGE, re.MULTILINE))
    assert ruled | {"draft", "acceptance"} == KINDS.keys()


def test_every_signed_field_is_in_its_structs_rows():
    said, name = {}, None
    for first, *cells in tables("Struct", PAGES[ROOT / "spec/fields.md"]):
        name = first.strip("`") or name
        said.setdefault(name, set()).update(names(*cells))
    absent = []
    structs = json.loads((ROOT / "schemas/manifest.schema.json").read_bytes())["$defs"]
    for name, definition in structs.items():
        known = said.get(name, set()) | (said["Record"] if name.endswith("Record") else set())
        absent += [f"{name}.{key}" for key in definition["properties"] if key not in known]
    assert absent == []


def test_the_fields_called_advice_are_those_that_verify_does_not_compare():
    assert names(re.search(r"The other fields are \*advice\*: ([^.]*)", PAGE)[1]) == ADVICE


def pattern(start):
    """The pattern in the block that starts so, with its lines joined."""
    return re.search(rf"```text\n({re.escape(start)}.*?)```", PAGE, re.DOTALL)[1].replace("\n", "")


def test_the_patterns_are_those_in_use():
    assert f"`{DECIMAL}`" in PAGE and f"`{TIME}`" in PAGE
    assert pattern("runs/[^/]+/") == files._REPORT.pattern
    assert pattern("n['") == controls._MET_BY_ANYTHING.pattern
    litter = re.compile(pattern(r"\.DS_Store"), re.IGNORECASE)
    for name in ("Icon\r", "thumbs.DB", "System Volume Information", "a:Zone.Identifier", "Icon"):
        assert bool(litter.fullmatch(name)) == is_litter(name) == (name != "Icon")


def test_every_link_finds_its_file_and_its_heading():
    lost = []
    for page, text in PAGES.items():
        for target, section in re.findall(
            r"\]\(([^)#]*)#?([^)]*)\)", re.sub("`[^`\n]*`", "", text)
        ):
            file = (page.parent / target).resolve() if target else page
            headings = re.findall(r"^#+ (.*)", PAGES.get(file, ""), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
            if not file.exists() or (section and section not in anchors):
                lost.append(f"{page.name}: {target}#{section}")
    assert lost == []


def derive(key, *parts):
    return blake3(b"\0".join(str(part).encode() for part in parts), key=key).digest()


def shuffled(items, key, *context):
    return sorted(items, key=lambda item: derive(key, *context, item))


def schedule_values():
    key = derive(bytes(32), "order", 7, "main")
    yield "the order's key", key.hex()
    for number in (1, 2):
        ids = [f"{case}/{arm}/{number}" for case in ("c1", "c2") for arm in ("baseline", "skill")]
        yield f"round {number}", " ".join(shuffled(ids, key))
    for position, stage in ((0, 0), (1, 0), (1, 1)):
        raw = derive(derive(bytes(32), "seed", 7, "main"), stage)
        offset, stride = struct.unpack(">II", raw[:8])
        seed = (offset + (stride | 1) * position) % 2**31
        yield f"the seed at position {position}, stage {stage}", str(seed)


def blinding_values():
    key, arms = bytes(range(32)), ["baseline", "skill"]
    yield "the commitment", f"blake3:{blake3(key).hexdigest()}"
    yield "the key of packet 1", derive(key, "packet", 1).hex()
    for turn, reviewer in enumerate(("ann", "judge")):
        for i, name in enumerate(shuffled(["c1/1", "c1/2", "c2/1", "c2/2"], key, "deal")):
            order = shuffled(arms, key, "labels", *arms, i // 2)
            labels = " ".join(f"{'AB'[k]}={order[(i + turn + k) % 2]}" for k in (0, 1))
            item = derive(key, "item", reviewer, name)[:7].hex()
            yield f"`{name}` for `{reviewer}`", f"i{item} {labels}"


def tree_values():
    def node(*entries):
        data = b"governor-tree/1\n"
        for kind, mode, size, name, reference in entries:
            data += struct.pack(">cHQHH", kind, mode, size, len(name), len(reference))
            data += name + reference
        return blake3(data).digest()

    hello = blake3(b"hello\n").digest()
    whole = node(
        (b"f", 0o644, 6, b"a.txt", hello),
        (b"d", 0o755, 0, b"d", node()),
        (b"l", 0o777, 0, b"l", b"a.txt"),
        (b"p", 0o600, 0, b"\xff", b""),
    )
    yield "the file `hello\\n`", hello.hex()
    yield "an empty directory", node().hex()
    yield "a directory", whole.hex()


def test_the_test_values_follow_from_the_formulas_alone():
    computed = dict([*schedule_values(), *blinding_values(), *tree_values()])
    given = {of.partition(" with ")[0]: value.strip("`") for of, value in tables("Of")}
    assert len(given) >= 17 and given == {of: computed[of] for of in given}
