"""Builds each reviewer's packet. It holds no digest, time, cost or order that tells the arm."""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

import msgspec

from governor.analysis.rules import RULES
from governor.decision.blinding import layout
from governor.decision.prompts import rubric_of, task_of
from governor.model import limits
from governor.model.cases import Case
from governor.model.plan import Review
from governor.model.review import Artifact, CheckOutcome, Item, Leak, Output, Packet, asked_by
from governor.packets.diffs import changed, check_notes, own_paths, text_of, work
from governor.packets.leaks import LeakScan
from governor.packets.outputs import PART_BYTES, Outputs
from governor.seal.store import Objects
from governor.seal.tree import lookup
from governor.state.attempts import Trial
from governor.state.packets import Items
from governor.state.run import Run
from governor.state.schedule import Slot


class Packets(NamedTuple):
    """`identical` groups the trials of one item whose outputs no reviewer could tell apart."""

    by_reviewer: dict[str, Packet]
    leaks: list[Leak]
    identical: tuple[tuple[str, ...], ...]

    def total(self, action: str) -> int:
        return sum(leak.count for leak in self.leaks if leak.action == action)


def build_packets(
    objects: Objects, run: Run, items: Items, key: bytes, format: int, renditions: str | None
) -> Packets:
    """`format` and `renditions` are those of the packet's record."""
    plan = run.plan
    layouts = {reviewer: layout(run, items, key, reviewer) for reviewer in plan.reviewers}
    shown = [place.trial(label) for place in layouts[plan.reviewers[0]] for label in place.arms]
    cases = {case.id: case for case in plan.cases}
    tasks = {name: task_of(objects, run.frozen, case) for name, case in cases.items()}
    own, outputs, alike = own_paths(objects, run.frozen), {}, defaultdict(list)
    trials = [run.trials[name] for name in sorted(shown)]
    if format == 1:
        scan = LeakScan(objects, run.frozen)
        limit = min(PART_BYTES, limits.PACKET_BYTES // (4 * len(shown) or 1))
        outputs = {t.id: _output(objects, t, own, scan, tasks[t.slot.case], limit) for t in trials}
    else:
        maker = Outputs(objects, run, renditions, len(shown))
        scan = maker.scan
        for (case, number), arms in items.items():
            together = [run.trials[str(Slot(case, arm, number))] for arm in arms]
            outputs |= maker.of_item(together, tasks[case])
    for trial in trials:
        likeness = _likeness(objects, trial, own, outputs[trial.id])
        alike[trial.slot.case, trial.slot.repeat, likeness].append(trial.id)
    packets = {
        reviewer: msgspec.structs.replace(
            empty_packet(objects, run, reviewer),
            items=tuple(
                item_of(
                    place.item,
                    tasks[place.case],
                    cases[place.case],
                    {label: outputs[place.trial(label)] for label in place.arms},
                )
                for place in places
            ),
        )
        for reviewer, places in layouts.items()
    }
    return Packets(packets, scan.leaks, tuple(tuple(g) for g in alike.values() if len(g) > 1))


def empty_packet(objects: Objects, run: Run, reviewer: str) -> Packet:
    """What the plan asks of a reviewer, without any item."""
    plan, review = run.plan, run.plan.review or Review()
    return Packet(
        format=1,
        reviewer=reviewer,
        asks=asked_by(plan.decision.score),
        screen=RULES[plan.rule].screen,
        rubric=rubric_of(objects, run.frozen),
        dimensions=review.dimensions,
        scale=review.scale,
        flags=review.flags,
        items=(),
    )


def item_of(name: str, task: str, case: Case, outputs: dict[str, Output]) -> Item:
    lines = {number: line.text for number, line in case.questions.items()}
    return Item(name, task, outputs, lines, case.guidance or "")


def _likeness(objects: Objects, trial: Trial, own: tuple[bytes, ...], output: Output) -> Hashable:
    """Equal for outputs that look the same, provided that any part not shown is the same too."""
    if trial.after is None:
        return trial.id
    seen = msgspec.json.encode(output)
    if not output.cut and "\\ not text" not in output.diff:
        return seen
    return seen, trial.answer, tuple(work(objects, trial.before, trial.after, own))


def _output(
    objects: Objects, trial: Trial, own: tuple[bytes, ...], scan: LeakScan, task: str, limit: int
) -> Output:
    """As format 1 has it."""
    context = "\n".join(
        [task, trial.case.guidance or "", *(line.text for line in trial.case.questions.values())]
    )

    def masked(text: str) -> str:
        return scan.masked(trial.id, context, text)

    answer, answer_cut = objects.excerpt(trial.answer, limit)
    diff, artifacts, diff_cut = changed(objects, trial.before, trial.after, own, limit)
    cut = (["answer"] if answer_cut else []) + (["diff"] if diff_cut or trial.after is None else [])
    files = {}
    for path in trial.case.outputs:
        entry = lookup(objects, trial.after, path) if trial.after else None
        if entry is not None and (text := text_of(objects, entry, limit)) is not None:
            files[path] = text
        elif entry is not None:
            cut.append(path)
    scan.flag(trial.id, trial.slot.arm, task, "\n".join([answer, diff, *files.values()]))
    scan.flag_paths(
        trial.id, trial.slot.arm, task, [a.path for a in artifacts if a.change == "added"]
    )
    results = zip(trial.case.checks, trial.scored.checks if trial.scored else (), strict=True)
    return Output(
        answer=masked(answer),
        diff=masked(diff),
        files={path: masked(text) for path, text in files.items()},
        artifacts=tuple(Artifact(masked(a.path), a.change, a.kind) for a in artifacts),
        checks=tuple(
            CheckOutcome(
                check.label,
                result.state,
                tuple(map(masked, check_notes(result, own))),
            )
            for check, result in results
        ),
        cut=tuple(cut),
    )
