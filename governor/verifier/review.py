"""Checks that each packet shows the run's own outputs, under the labels that its secret gives."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import combinations

from msgspec import UNSET
from msgspec.structs import replace

from governor.decision.blinding import key_of_packet, layout
from governor.decision.questions import empty_item, empty_packet
from governor.model import limits
from governor.model.codec import encode
from governor.model.errors import EvidenceError
from governor.model.packet import Item, Output, Packet
from governor.model.records import PacketRecord
from governor.seal.store import Objects
from governor.state.attempts import Trial
from governor.state.packets import SealedPacket
from governor.state.run import Run
from governor.state.schedule import Slot
from governor.verifier.coverage import Coverage, Gap
from governor.verifier.experiment import Experiment
from governor.verifier.judge import check_judge
from governor.verifier.packets import packet_of
from governor.verifier.sources import Losses, SourceCheck, WorkShown, checks_of, work_shown


def check_review(experiment: Experiment, run: Run, coverage: Coverage) -> Iterator[EvidenceError]:
    """Yield what is wrong with the run's packets and with the judge's calls."""
    losses = Losses()
    for sealed in run.packets:
        record = sealed.record
        for path, digest in record.derived.items():
            if path.endswith("/packet.json") and digest not in record.packets.values():
                yield EvidenceError("mapping", f"{path}: not a packet that {record.file} names")
        try:
            _check_packets(experiment, run, sealed, coverage, losses)
        except ValueError as error:
            yield EvidenceError("mapping", f"{record.file}: {error}")
        except EvidenceError as problem:
            if problem.kind != "missing-object":  # Step 2 has said whether it may be absent.
                raise
            coverage.count("packet", Gap.WITHHELD)
    if losses.by_arm:
        # A count by arm would tell a reviewer whose outputs have the marks.
        lost = losses.text(by_arm=run.decision is not None)
        coverage.notes.append(f"hidden from the reviewers of {run.id} ({lost})")
    yield from check_judge(experiment, run, coverage)


def _check_packets(
    experiment: Experiment, run: Run, sealed: SealedPacket, coverage: Coverage, losses: Losses
) -> None:
    """Check every reviewer's packet of one record. Raise ValueError for the first fault."""
    store = experiment.store
    record = sealed.record
    packets = {name: packet_of(experiment, digest) for name, digest in record.packets.items()}
    items = [
        [run.trials[str(Slot(case, arm, repeat))] for arm in arms]
        for (case, repeat), arms in sealed.items.items()
    ]
    trials = [trial for item in items for trial in item]
    cases = {trial.slot.case: trial.case for trial in trials}
    blanks = {name: empty_item(store, run, case) for name, case in cases.items()}
    sources = None
    if record.sources:
        views = run.plan.review.views if run.plan.review else ()
        sources = SourceCheck(store, record, trials, views, coverage, losses)
    expected = {
        trial.id: sources.rebuild(trial) if sources else WorkShown(checks_of(trial))
        for trial in trials
    }

    # This much can be checked while the labels are secret.
    wanted = Counter(
        _unlabelled(blanks[item[0].slot.case], [expected[trial.id] for trial in item])
        for item in items
    )
    for reviewer, packet in packets.items():
        if replace(packet, items=()) != empty_packet(store, run, reviewer):
            raise ValueError("its rubric or terms are not the plan's")
        _require_items(packet, wanted, record)
    _require_alike(sealed, run, expected)

    key = key_of_packet(run, sealed, run.revealed_secret)
    if key is not None:
        outputs, *others = (_by_trial(run, sealed, key, each, blanks) for each in packets.values())
        if any(other != outputs for other in others):
            raise ValueError("its reviewers were shown different outputs")
        for trial in trials:
            if work_shown(outputs[trial.id], record) != expected[trial.id]:
                raise ValueError(f"the output that stands for {trial.id} is not that trial's")
            if sources:
                sources.check_files(trial, outputs[trial.id])
        _require_identical(sealed, items, outputs)
        if not sources:
            _require_unswapped(store, items, outputs)

    coverage.count("packet")
    if not sources:
        coverage.count("packet wording", Gap.EARLIER)
    if key is None:
        coverage.count("packet labelling", Gap.SECRET)


def _require_items(packet: Packet, wanted: Counter[Hashable], record: PacketRecord) -> None:
    """Raise ValueError unless the packet has the wanted items, in any order and labelling."""
    found = Counter[Hashable]()
    for item in packet.items:
        outputs = [work_shown(output, record) for output in item.outputs.values()]
        found[_unlabelled(item, outputs)] += 1
    if found != wanted:
        raise ValueError("it does not show this run's outputs")
    if sum(len(group) - 1 for group in record.identical) > _repeated_outputs(packet):
        raise ValueError("it calls more outputs identical than are")


def _unlabelled(item: Item, outputs: list[WorkShown]) -> Hashable:
    """Return what can be compared of an item while its id and its labels are secret."""
    return encode(replace(item, id="", outputs={})), frozenset(Counter(outputs).items())


def _repeated_outputs(packet: Packet) -> int:
    """Return how many outputs equal an earlier one of their item."""
    by_item = (list(item.outputs.values()) for item in packet.items)
    return sum(each in outputs[:index] for outputs in by_item for index, each in enumerate(outputs))


def _by_trial(
    run: Run, sealed: SealedPacket, key: bytes, packet: Packet, blanks: dict[str, Item]
) -> dict[str, Output]:
    """Return the output that stands for each trial, if the items are where the key puts them."""
    outputs: dict[str, Output] = {}
    places = layout(run, sealed.items, key, packet.reviewer)
    for place, item in zip(places, packet.items, strict=True):
        is_placed = replace(item, outputs={}) == replace(blanks[place.case], id=place.item)
        if not is_placed or list(item.outputs) != list(place.arms):
            raise ValueError("its items or labels are not those that the secret gives")
        outputs |= {place.trial(label): output for label, output in item.outputs.items()}
    return outputs


def _require_alike(sealed: SealedPacket, run: Run, expected: dict[str, WorkShown]) -> None:
    """Check what the groups of identical outputs show without the secret."""
    for group in sealed.record.identical:
        if not expected.keys() >= set(group):
            raise ValueError("it calls an output identical that it does not show")
        slots = [run.trials[name].slot for name in group]
        items = {(slot.case, slot.repeat) for slot in slots}
        if len(items) > 1 or len({expected[name] for name in group}) > 1:
            raise ValueError("outputs that it calls identical differ")


def _require_identical(
    sealed: SealedPacket, items: list[list[Trial]], outputs: dict[str, Output]
) -> None:
    """Identical outputs tie, so the groups may neither claim too much nor leave any out."""
    groups = {name: group for group in sealed.record.identical for name in group}
    if len(groups) != sum(map(len, sealed.record.identical)):
        raise ValueError("it lists an identical output twice")
    for item in items:
        for one, other in combinations(item, 2):
            output = outputs[one.id]
            is_equal = output == outputs[other.id]
            is_grouped = other.id in groups.get(one.id, ())
            is_whole = not output.cut and all(each.added is not UNSET for each in output.artifacts)
            if is_grouped and not is_equal:
                raise ValueError("outputs that it calls identical differ")
            if is_equal and is_whole and one.after and other.after and not is_grouped:
                raise ValueError(f"it does not say that {one.id} and {other.id} are identical")


def _require_unswapped(
    objects: Objects, items: list[list[Trial]], outputs: dict[str, Output]
) -> None:
    """Without sources, an answer that was shown word for word still shows whose it is."""
    for item in items:
        shown = {outputs[trial.id].answer for trial in item}
        for trial in item:
            answer, is_long = objects.excerpt(trial.answer, limits.MIB)
            if not is_long and answer in shown and answer != outputs[trial.id].answer:
                raise ValueError(f"the answer of {trial.id} stands under another trial's label")
