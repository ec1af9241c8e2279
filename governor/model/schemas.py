"""JSON Schemas generated from the structs. `make schemas` writes them to schemas/."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from governor.model.codec import DECIMAL, encode
from governor.model.packet import Packet
from governor.model.plan_file import PlanFile
from governor.model.records import AnyRecord
from governor.model.review import Verdict
from governor.model.skill_set import OutcomeRecord, SetRecord
from governor.model.versions import FORMAT

_TYPES = {
    "plan": PlanFile,
    "manifest": AnyRecord,
    "packet": Packet,
    "verdict": Verdict,
    "index": SetRecord | OutcomeRecord,
}
# The structs give these a default for the writer to replace. A manifest must have them.
_HEADER = ["format", "seq", "prev", "signer"]


def schemas() -> dict[str, bytes]:
    """Return each schema by its file name."""
    files = {}
    for name, struct in _TYPES.items():
        schema = msgspec.json.schema(struct)
        for node in _objects_in(schema):
            if node.get("format") == "decimal":
                node.update(type=["number", "string"], pattern=f"^{DECIMAL}$")
            if "signer" in node.get("properties", ()):
                node["required"] += _HEADER
                for field in _HEADER:
                    del node["properties"][field]["default"]
        head = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$id": f"urn:governor:schema:{name}:{FORMAT}",
        }
        files[f"{name}.schema.json"] = encode(head | schema)
    return files


def _objects_in(node: object) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _objects_in(child)


if __name__ == "__main__":
    for file, data in schemas().items():
        Path(sys.argv[1], file).write_bytes(data)
