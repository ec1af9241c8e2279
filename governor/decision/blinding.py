"""The blind mapping: item ids, labels and order, all derived from the run's secret."""

from collections import defaultdict
from collections.abc import Iterable
from string import ascii_uppercase
from typing import NamedTuple

from governor.seal.digests import derive, shuffled
from governor.state.packets import Items, SealedPacket
from governor.state.run import Run
from governor.state.schedule import JUDGE_ORDERS, Slot


class Placement(NamedTuple):
    """One item of one reviewer's packet. `arms` maps each label to its arm."""

    item: str
    case: str
    repeat: int
    arms: dict[str, str]

    def trial(self, label: str) -> str:
        """Return the id of the trial whose output has this label."""
        return str(Slot(self.case, self.arms[label], self.repeat))


def layout(run: Run, items: Items, key: bytes, reviewer: str) -> list[Placement]:
    """Return the reviewer's items, in the order shown.

    An item holds every arm's finished output for one case and round. Showing pairs instead would
    repeat the baseline's output, and so give it away.

    Items with the same n arms are dealt into blocks of n. Each block takes every rotation of its
    own order, so each arm is in each position equally often. Each reviewer is one rotation on.
    """
    rotation = run.plan.reviewers.index(reviewer)
    placements = []
    groups = defaultdict(list)
    for (case, number), arms in items.items():
        groups[arms].append(f"{case}/{number}")
    for arms, rounds in groups.items():
        for index, name in enumerate(shuffled(rounds, key, "deal")):
            block, place = divmod(index, len(arms))
            order = shuffled(arms, key, "labels", *arms, block)
            shift = (place + rotation) % len(arms)
            labels = dict(zip(ascii_uppercase, order[shift:] + order[:shift], strict=False))
            case, _, repeat = name.rpartition("/")
            # The letter keeps a spreadsheet from reading an id such as 12e4 as a number.
            item = "i" + derive(key, "item", reviewer, name, length=7).hex()
            placements.append(Placement(item, case, int(repeat), labels))
    return sorted(placements, key=lambda placement: placement.item)


def packet_key(secret: bytes, number: int) -> bytes:
    """Return a packet's key. Each has its own, so that its labels follow no earlier pattern."""
    return derive(secret, "packet", number) if number else secret


def key_of_packet(run: Run, packet: SealedPacket, secret: bytes | None) -> bytes | None:
    """Return the key of a sealed packet, or None while its secret is unknown.

    `secret` is the one in force since the last extension. Each earlier one has been revealed.
    """
    if packet.part < len(run.earlier):
        secret = run.earlier[packet.part].revealed_secret
    return packet_key(secret, packet.number) if secret else None


def subjects(item: str, labels: Iterable[str], singly: bool) -> list[str]:
    """Return the names of the judge's calls on an item: one for each output, or one for each order."""
    return [f"{item}/{part}" for part in (labels if singly else range(JUDGE_ORDERS))]
