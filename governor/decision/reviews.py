"""Verdicts with the mapping revealed: what each reviewer made of each arm."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from governor.analysis.exact import mean
from governor.decision.blinding import Placement, key_of_packet, layout, subjects
from governor.model.errors import EvidenceError
from governor.model.plan import JUDGE, Review
from governor.model.records import CorrectionRecord, VerdictRecord
from governor.model.review import Judgement
from governor.state.packets import SealedPacket
from governor.state.run import Run
from governor.state.schedule import JUDGE_ORDERS, Slot, is_judged_by_round


class Reading(NamedTuple):
    """One judgement, and the label that each arm had in it."""

    judgement: Judgement
    labels: dict[str, str]

    def lead(self, arm: str, other: str) -> Fraction | None:
        """Return +1 if the arm was ranked above the other, −1 if below, and 0 for a tie."""
        ranks = self.judgement.ranks
        ours = ranks.get(self.labels.get(arm, ""))
        theirs = ranks.get(self.labels.get(other, ""))
        if ours is None or theirs is None:
            return None
        return Fraction((ours < theirs) - (ours > theirs))


Value = Callable[[Judgement, str], Fraction | None]
"""A number that a judgement gives the output with that label."""


class Reviews:
    """The verdicts sealed before record `before`, or all of them.

    `readings[case, repeat][reviewer]` holds one reading for a person, and one for each order for
    the judge, the packet's own order first. An item that the judge answered in only one order is
    left out. Where the judge saw each output alone, its answers make one reading.
    `judged_rounds` is how many rounds have no question left, in a run that is judged by round.
    """

    def __init__(
        self, run: Run, secret: bytes | None, before: int | None = None, corrections: bool = True
    ) -> None:
        self._baseline = run.plan.decision.baseline
        self._review = run.plan.review or Review()
        self._twins: dict[str, tuple[str, ...]] = {}
        self.readings: dict[tuple[str, int], dict[str, list[Reading]]] = defaultdict(dict)
        self.judged_rounds = run.plan.repeats
        if is_judged_by_round(run.plan):
            waiting = [number for _, number in run.due]
            waiting += [place.repeat for _, place, _ in _unasked(run, secret)]
            self.judged_rounds = min(waiting, default=run.plan.repeats + 1) - 1
        if not run.packets or secret is None:
            return
        self._first_order = {
            attempt.start.seq
            for subject, asks in run.judging.items()
            for attempt in asks.attempts
            if subject.endswith("/0")
        }
        places = {}
        for sealed in run.packets:
            for group in sealed.record.identical:
                self._twins |= dict.fromkeys(group, group)
            for reviewer, digest in sealed.record.packets.items():
                placements = _placements(run, sealed, secret, reviewer)
                places[digest] = sealed, {placement.item: placement for placement in placements}
        for record in run.verdicts:
            wanted = corrections or not isinstance(record, CorrectionRecord)
            if wanted and (before is None or record.seq < before):
                self._add(run, record, *places[record.packet])
        for item, by_reviewer in self.readings.items():
            needs_both_orders = run.plan.judge and not run.covering[item].singly
            if needs_both_orders and len(by_reviewer.get(JUDGE, ())) != JUDGE_ORDERS:
                by_reviewer.pop(JUDGE, None)

    def _add(
        self,
        run: Run,
        record: VerdictRecord | CorrectionRecord,
        sealed: SealedPacket,
        places: dict[str, Placement],
    ) -> None:
        """Apply one record to the readings. `places` has its packet's items by id."""
        low, high = self._review.scale
        by_judge = isinstance(record, VerdictRecord) and record.call is not None
        reveal = run.earlier[sealed.part].decision if sealed.part < len(run.earlier) else None
        withdrawn = record.withdrawn if isinstance(record, CorrectionRecord) else ()
        for judgement in (*record.items, *map(Judgement, withdrawn)):
            place = places.get(judgement.item)
            if place is None:
                raise EvidenceError("mapping", f"{record.file}: no item {judgement.item} exists")
            scores = [score for each in judgement.scores.values() for score in each.values()]
            if any(score is not None and not low <= score <= high for score in scores):
                raise EvidenceError("malformed", f"{record.file}: a score is off the scale")
            is_replaced = run.covering[place.case, place.repeat] is not sealed
            is_late = reveal is not None and record.seq > reveal.seq and not by_judge
            if is_replaced or is_late:
                continue
            if judgement.item in withdrawn:
                self.readings[place.case, place.repeat].pop(record.reviewer, None)
                continue
            reading = Reading(judgement, {arm: label for label, arm in place.arms.items()})
            readings = self.readings[place.case, place.repeat].setdefault(record.reviewer, [])
            if isinstance(record, VerdictRecord) and by_judge and not sealed.singly:
                readings.insert(0 if record.start in self._first_order else len(readings), reading)
            elif by_judge and readings:
                readings[0] = reading._replace(judgement=_joined(readings[0].judgement, judgement))
            else:
                readings[:] = [reading]

    def of(self, slot: Slot) -> dict[str, list[Reading]]:
        """Return each reviewer's readings of the item that holds this trial."""
        return self.readings.get((slot.case, slot.repeat), {})

    def twins(self, slot: Slot) -> list[str]:
        """Return the arms, this one among them, whose outputs reviewers could not tell apart."""
        return [name.split("/")[-2] for name in self._twins.get(str(slot), ())] or [slot.arm]

    def preferences(self, slot: Slot, against: str | None = None) -> dict[str, Fraction]:
        """Return each reviewer's preference: +1 for this arm, −1 for the baseline, 0 for a tie.

        The judge prefers an output only if it does so in both orders.
        """
        other = against or self._baseline
        leads = _by_reviewer(self.of(slot), lambda reading: [reading.lead(slot.arm, other)])
        return {reviewer: Fraction(int(lead)) for reviewer, lead in leads.items()}

    def preference(self, slot: Slot) -> Fraction | None:
        """Return the mean preference. Identical outputs tie, and fare alike against a third."""
        if self._baseline in self.twins(slot):
            return Fraction(0)
        return _mean_or_none(
            lead
            for ours in self.twins(slot)
            for theirs in self.twins(slot._replace(arm=self._baseline))
            for lead in self.preferences(slot._replace(arm=ours), theirs).values()
        )

    def material(self, slot: Slot) -> bool:
        """Return whether every reviewer saw a material difference, and none for the baseline."""
        return self._baseline not in self.twins(slot) and all(
            reading.judgement.material_improvement and reading.lead(slot.arm, self._baseline) != -1
            for readings in self.of(slot).values()
            for reading in readings
        )

    def values(self, slot: Slot, value: Value, arms: Sequence[str] = ()) -> dict[str, Fraction]:
        """Return each reviewer's value for this output, or their mean over these arms' outputs."""
        arms = arms or [slot.arm]
        return _by_reviewer(
            self.of(slot),
            lambda r: [value(r.judgement, r.labels[arm]) for arm in arms if arm in r.labels],
        )

    def value(self, slot: Slot, value: Value) -> Fraction | None:
        """Return the reviewers' mean value. Identical outputs share the mean of what they got."""
        return _mean_or_none(self.values(slot, value, self.twins(slot)).values())

    def rubric(self, judgement: Judgement, label: str) -> Fraction | None:
        """Return the mean of the dimensions, scaled to [0, 1]."""
        scores = [dimension(name)(judgement, label) for name in self._review.dimensions]
        average = _mean_of_all(scores)
        low, high = self._review.scale
        return None if average is None else (average - low) / (high - low)


def unasked_subjects(run: Run, secret: bytes) -> list[tuple[SealedPacket, set[str]]]:
    """Return the judge's questions that are still open, by packet."""
    left = defaultdict[int, set[str]](set)
    for sealed, _, subject in _unasked(run, secret):
        left[sealed.number].add(subject)
    return [(run.packets[number], names) for number, names in left.items()]


def _unasked(run: Run, secret: bytes | None) -> Iterator[tuple[SealedPacket, Placement, str]]:
    for sealed in run.packets:
        for place in _placements(run, sealed, secret, JUDGE):
            if run.covering[place.case, place.repeat] is sealed:
                every = subjects(place.item, place.arms, sealed.singly)
                yield from ((sealed, place, each) for each in every if not run.has_asked(each))


def _placements(
    run: Run, sealed: SealedPacket, secret: bytes | None, reviewer: str
) -> list[Placement]:
    key = key_of_packet(run, sealed, secret)
    return layout(run, sealed.items, key, reviewer) if key else []


def _joined(one: Judgement, other: Judgement) -> Judgement:
    """Return one judgement of an item from those of two of its outputs."""
    return replace(
        one,
        checklist=one.checklist | other.checklist,
        reasons=one.reasons | other.reasons,
        scores=one.scores | other.scores,
        flags=one.flags | other.flags,
    )


def dimension(name: str) -> Value:
    """Return the value that is an output's score on this dimension."""

    def value(judgement: Judgement, label: str) -> Fraction | None:
        score = judgement.scores.get(label, {}).get(name)
        return None if score is None else Fraction(score)

    return value


def flag(name: str) -> Value:
    """Return the value that is 1 for an output with this flag, and else 0."""
    return lambda judgement, label: Fraction(name in judgement.flags.get(label, ()))


def recall(questions: Iterable[str]) -> Value:
    """Return the value that is the share of these checklist lines that were answered yes."""
    numbers = list(questions)

    def value(judgement: Judgement, label: str) -> Fraction | None:
        answers = [judgement.checklist.get(label, {}).get(number) for number in numbers]
        return _mean_of_all([None if answer is None else Fraction(answer) for answer in answers])

    return value


def _by_reviewer(
    by_reviewer: dict[str, list[Reading]], values: Callable[[Reading], list[Fraction | None]]
) -> dict[str, Fraction]:
    means = {
        reviewer: _mean_of_all([value for reading in readings for value in values(reading)])
        for reviewer, readings in by_reviewer.items()
    }
    return {reviewer: value for reviewer, value in means.items() if value is not None}


def _mean_of_all(values: list[Fraction | None]) -> Fraction | None:
    """Return the mean, or None if any value is missing."""
    known = [value for value in values if value is not None]
    return _mean_or_none(known) if len(known) == len(values) else None


def _mean_or_none(values: Iterable[Fraction]) -> Fraction | None:
    known = list(values)
    return mean(known) if known else None
