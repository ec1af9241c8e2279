"""Reads a sealed packet."""

from governor.model import limits
from governor.model.codec import decode
from governor.model.errors import EvidenceError
from governor.model.packet import Packet
from governor.verifier.experiment import Experiment


def packet_of(experiment: Experiment, digest: str) -> Packet:
    """Read a sealed packet from the store."""
    try:
        return decode(experiment.store.read(digest, limits.PACKET_BYTES), Packet)
    except ValueError as error:
        raise EvidenceError("malformed", f"store: packet {digest}: {error}") from None
