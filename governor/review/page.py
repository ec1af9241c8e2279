"""The reviewer's page."""

from governor.model.review import Packet


def review_page(packet: Packet, digest: str) -> bytes:
    return b""
