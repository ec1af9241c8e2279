"""The outputs of a packet of format 2. An item's are made together, so that none stands out."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from governor.model import limits
from governor.model.plan import Review
from governor.model.review import CheckOutcome, Media, Output, ShownFile
from governor.packets.actions import actions_of
from governor.packets.blind_text import BlindScan, Cleaner
from governor.packets.diffs import check_notes, own_paths
from governor.packets.shared_diff import shared_diff
from governor.packets.shown_files import TEXTS, Copier, chosen_files
from governor.seal.store import Objects
from governor.seal.tree import read_node
from governor.state.attempts import Trial
from governor.state.run import Run

PART_BYTES = 200_000
_COPY_BYTES = 16 * limits.MIB
_MARGIN = 4096
_WITHHELD = "This item offers no copy of a file of this kind, because one could tell its arm."


class _Draft(NamedTuple):
    output: Output
    cleaner: Cleaner
    telling: set[Media]
    pictured: list[str]


class Outputs:
    """`count` is how many outputs the packet holds. They share its size limit."""

    def __init__(self, objects: Objects, run: Run, renditions: str | None, count: int) -> None:
        self._objects, self._plan = objects, run.plan
        self._own = own_paths(objects, run.frozen)
        self._renditions = read_node(objects, renditions) if renditions else {}
        self._limit = min(PART_BYTES, limits.PACKET_BYTES // (16 * count or 1))
        self._room = min(_COPY_BYTES, limits.PACKET_BYTES // (3 * count or 1))
        self.scan = BlindScan(objects, run.frozen)

    def of_item(self, trials: list[Trial], task: str) -> dict[str, Output]:
        case, scan = trials[0].case, self.scan
        lines = [line.text for line in case.questions.values()]
        context = "\n".join([task, case.guidance or "", *lines, *case.outputs])
        terms = scan.terms(context)
        drafts = [self._draft(trial, Cleaner(terms, marked=False)) for trial in trials]
        is_marked = all(draft.cleaner.replaced for draft in drafts)
        if is_marked:  # A mask tells nothing only where every output has one.
            drafts = [self._draft(trial, Cleaner(terms, marked=True)) for trial in trials]
        telling = set[Media]().union(*(draft.telling for draft in drafts))
        texts = {
            t.slot.arm: "\n".join(texts_of(d.output)) for t, d in zip(trials, drafts, strict=True)
        }
        outputs = {}
        for trial, (output, cleaner, _, pictured) in zip(trials, drafts, strict=True):
            arm = trial.slot.arm
            hints = [] if is_marked else cleaner.replaced
            hints += scan.hints(
                arm, context, texts[arm], map(texts.__getitem__, scan.lacking(arm, texts))
            )
            files = output.shown or ()
            hints += (f"pictures of {path}" for path in pictured)
            for hint in hints:
                cleaner.note("flagged", hint)
            scan.keep(trial.id, cleaner)
            scan.flag(trial.id, arm, task, texts[arm])
            added = [each.path for each in output.artifacts if each.change == "added"]
            scan.flag_paths(trial.id, arm, "\n".join([task, *case.outputs]), added)
            if files and telling:
                output = replace(output, shown=tuple(_without(telling, file) for file in files))
            outputs[trial.id] = output
        return outputs

    def _draft(self, trial: Trial, cleaner: Cleaner) -> _Draft:
        objects, own, limit = self._objects, self._own, self._limit
        answer = cleaner.text(objects.excerpt(trial.answer, limit + _MARGIN)[0])
        if is_long := bool(trial.answer and objects.size(trial.answer) > limit):
            answer = answer.encode()[:limit].decode(errors="ignore")
        diff, artifacts, diff_cut = shared_diff(
            objects, trial.before, trial.after, own, limit, cleaner
        )
        chosen, has_more = chosen_files(objects, trial, own)
        copier = Copier(objects, self._renditions, cleaner, 2 * limit, self._room)
        files = copier.copies(trial, chosen, (self._plan.review or Review()).views)
        actions, actions_cut = actions_of(objects, trial, cleaner, limit)
        cut = {
            "answer": is_long,
            "diff": diff_cut or trial.after is None,
            "files": has_more or (trial.after is None and self._plan.agent.has_tools),
            "actions": actions_cut,
        }
        named = [file for file in files if trial.case.outputs and file.media in TEXTS]
        results = zip(trial.case.checks, trial.scored.checks if trial.scored else (), strict=True)
        output = Output(
            answer=answer,
            diff=diff,
            files={file.path: file.text or "" for file in named},
            artifacts=artifacts,
            checks=tuple(
                CheckOutcome(check.label, r.state, tuple(map(cleaner.name, check_notes(r, own))))
                for check, r in results
            ),
            cut=(*filter(cut.get, cut), *(file.path for file in files if file.cut)),
            shown=tuple(files) if files or self._plan.agent.has_tools else UNSET,
            actions=UNSET if actions is None else actions,
        )
        return _Draft(output, cleaner, copier.telling, copier.pictured)


def _without(kinds: set[Media], file: ShownFile) -> ShownFile:
    return (
        replace(file, data=None, problem=_WITHHELD)
        if file.media in kinds and file.written
        else file
    )


def texts_of(output: Output) -> Iterator[str]:
    """All that a reviewer reads, without the files that the diff already holds."""
    yield from (output.answer, output.diff, *(output.actions or ()))
    added = {each.path for each in output.artifacts if each.change == "added" and each.added}
    for file in output.shown or ():
        if file.path not in added or "diff" in output.cut:
            yield file.text or ""
        yield from (view.text for view in file.views)
