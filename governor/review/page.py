"""The reviewer's page."""

from msgspec.structs import replace

from governor.model.packet import MASK, Item, Packet
from governor.model.plan import ANYONE
from governor.review.drawing import with_tree
from governor.review.standalone import standalone


def review_page(packet: Packet, digest: str) -> bytes:
    """Return review.html. It is made from the packet alone, so it tells no more than that."""
    named = packet.reviewer != ANYONE
    items = tuple(map(_with_trees, packet.items))
    data = {"digest": digest, "packet": replace(packet, items=items), "named": named}
    return standalone("governor.review", "review", data, packet=packet, named=named, mask=MASK)


def _with_trees(item: Item) -> Item:
    outputs = dict(item.outputs)
    for label, output in item.outputs.items():
        if output.shown:
            outputs[label] = replace(output, shown=tuple(map(with_tree, output.shown)))
    return replace(item, outputs=outputs)
