"""The reviewer's page."""

from governor.model.plan import ANYONE
from governor.model.review import MASK, Packet
from governor.review.standalone import standalone


def review_page(packet: Packet, digest: str) -> bytes:
    """Made from the packet alone, so it tells no more than the packet does."""
    named = packet.reviewer != ANYONE
    data = {"digest": digest, "packet": packet, "named": named}
    return standalone("governor.review", "review", data, packet=packet, named=named, mask=MASK)
