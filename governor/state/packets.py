"""What each packet covers, and the verdicts that stand after all corrections.

A run that is judged round by round, or extended, has several packets.
"""

from dataclasses import dataclass

from governor.analysis.rules import RULES
from governor.model.records import CorrectionRecord, PacketRecord
from governor.model.review import Judgement, asked_by
from governor.state.run import Run
from governor.state.schedule import is_reviewed

Items = dict[tuple[str, int], tuple[str, ...]]
"""By case and round, the arms whose outputs make up the item."""

Standing = dict[str, Judgement | None]
"""One reviewer's verdicts by item. None marks one that was given and then withdrawn."""


@dataclass(frozen=True)
class SealedPacket:
    """One `packet` record. `number` counts them from 0, and `part` the extensions before it.

    With `singly`, the judge sees one output in each call.
    """

    record: PacketRecord
    number: int
    part: int
    items: Items
    singly: bool


def items_due(run: Run) -> Items:
    """Return what a packet would cover now: each item that no packet has shown as it stands."""
    plan = run.plan
    last_round = run.whole_rounds if RULES[plan.rule].by_round else plan.repeats
    finished: Items = {}
    for number in range(run.rounds_in_packets + 1, last_round + 1):
        for trial in run.round(number):
            if trial.ending == "finished" and is_reviewed(plan, trial.case):
                key = (trial.slot.case, number)
                finished[key] = tuple(sorted((*finished.get(key, ()), trial.slot.arm)))
    compares = asked_by(plan.decision.score) == "preference"
    due: Items = {}
    for key, arms in finished.items():
        has_pair = plan.decision.baseline in arms and len(arms) > 1
        was_shown = key in run.covering and run.covering[key].items[key] == arms
        if (has_pair or not compares) and not was_shown:
            due[key] = arms
    return due


def standing_of(run: Run, reviewer: str) -> Standing:
    """Return the reviewer's latest word on each item."""
    standing: Standing = {}
    for record in run.verdicts:
        if record.reviewer == reviewer:
            standing |= {judgement.item: judgement for judgement in record.items}
            if isinstance(record, CorrectionRecord):
                standing |= dict.fromkeys(record.withdrawn)
    return standing


def answered_by(run: Run, packet: str) -> dict[str, set[str]]:
    """Return, for each reviewer who answered this packet, the items that have their verdict."""
    answered = {}
    for record in run.verdicts:
        if record.packet == packet and record.reviewer not in answered:
            standing = standing_of(run, record.reviewer)
            answered[record.reviewer] = {item for item, verdict in standing.items() if verdict}
    return answered
