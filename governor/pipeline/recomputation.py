"""Decides again from the sealed rows, and compares with what the ledger claims."""

from collections.abc import Iterator

import msgspec

from governor.model import limits
from governor.model.errors import EvidenceError
from governor.model.results import Result
from governor.model.review import MASK, Output
from governor.pipeline.blind import packet_of
from governor.pipeline.experiment import Experiment
from governor.state.blinding import layout
from governor.state.evaluate import recompute, resolved_at, revealed
from governor.state.run import Run


def check_decisions(experiment: Experiment) -> list[EvidenceError]:
    problems: list[EvidenceError] = []
    for run in experiment.history.runs.values():
        try:
            problems += _of_run(run)
            problems += _of_packets(experiment, run)
        except EvidenceError as problem:
            problems.append(problem)
    return problems


def _of_run(run: Run) -> Iterator[EvidenceError]:
    if run.close and run.close.look and not resolved_at(run, run.close.look):
        yield EvidenceError("decision", f"{run.close.file}: an arm was unresolved at that look")
    for record in run.results:
        if (actual := recompute(run, record)) != record.result:
            where = _first_difference(record.result, actual)
            yield EvidenceError("decision", f"{record.file}: the sealed rows give {where}")


def _of_packets(experiment: Experiment, run: Run) -> Iterator[EvidenceError]:
    """Each answer that reviewers saw must be that of the trial which the secret puts there."""
    store, secret = experiment.store, revealed(run)
    if run.packet is None or secret is None:
        return
    for reviewer, digest in run.packet.packets.items():
        if digest not in store:
            continue
        items, places = packet_of(experiment, digest).items, layout(run, secret, reviewer)
        if [(i.id, list(i.outputs)) for i in items] != [(p.item, list(p.arms)) for p in places]:
            yield EvidenceError("mapping", f"{run.packet.file}: its items are not this run's")
            continue
        for item, place in zip(items, places, strict=True):
            for label, output in item.outputs.items():
                answer = run.trials[place.trial(label)].answer
                if answer is None or answer in store:  # noqa: SIM102
                    if not _shows(output, store.excerpt(answer, limits.MIB)[0]):
                        yield EvidenceError(
                            "mapping",
                            f"{run.packet.file}: output {label} of item {item.id} is not the "
                            f"answer of {place.trial(label)}",
                        )


def _shows(output: Output, answer: str) -> bool:
    """Whether the answer could have become this text by masking and shortening."""
    cut = "answer" in output.cut
    first, *pieces = (output.answer.removesuffix("\ufffd") if cut else output.answer).split(MASK)
    if not answer.startswith(first):
        return False
    at = len(first)
    for piece in pieces:
        if (at := answer.find(piece, at)) < 0:
            return False
        at += len(piece)
    return cut or (answer.endswith(pieces[-1]) if pieces else at == len(answer))


def _first_difference(claimed: Result, actual: Result) -> str:
    for name, arm in actual.arms.items():
        for key, value in msgspec.structs.asdict(arm).items():
            if (said := getattr(claimed.arms.get(name), key, None)) != value:
                return f'arm "{name}" the {key} {value}, not {said}'
    return "another rule, other arms or other outcomes for the hypotheses"
