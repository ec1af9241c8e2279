"""Whom a reader must believe that a run was the only one, and went as its records say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from governor.model.errors import EvidenceError
from governor.model.records import PlanRecord
from governor.model.text import counted, one_line
from governor.state.fold import History
from governor.state.run import Run
from governor.verifier.allowed_signers import RUNNERS, Trusted
from governor.verifier.identity import name_of, timely_approvers


@dataclass(frozen=True)
class TrustBasis:
    runner: Literal["independent", "author"]
    text: str


class Seen(NamedTuple):
    """What the reader's own witness has.

    `held` numbers the records whose heads it has, and `anchored` those that a git anchor follows.
    `rivals` counts the started runs of this name that the evidence lacks.
    """

    held: tuple[int, ...] = ()
    anchored: frozenset[int] = frozenset()
    rivals: int = 0


def belief_in(
    run: Run, trusted: list[Trusted] | None = None, seen: Seen | None = None
) -> TrustBasis:
    held, anchored, rivals = seen or Seen()
    if run.plan.approval.witness is None:  # An early head can be given away after the results too.
        held = tuple(seq for seq in held if seq in anchored)
    if run.witness_lost:
        held = ()
    author = name_of(run.record.signer, trusted)
    others, *later = (
        {name_of(key, trusted) for key in timely_approvers(part)} - {author} for part in run.parts
    )
    extensions = zip(run.extensions, later, strict=True)
    is_self_extended = any(run.last_launch > each.seq and not by for each, by in extensions)
    is_first = any(run.record.seq <= seq < run.first_result for seq in held)
    is_followed = run.plan.approval.witness is not None and is_first and held[-1] >= run.last_launch
    if is_followed:
        copies = "the witness saw no second copy"
    elif run.witness_lost:
        copies = "the run was decided without its witness, so nothing rules out a second copy"
    elif run.plan.approval.witness is not None:
        copies = "only an up-to-date --anchor-repo can show that no second copy ran"
    else:
        copies = "no witness rules out a second copy"
    if rivals:
        copies += f"; the witness knows of {counted(rivals, 'other started run')} of this name"
    unnamed = "; only --trust can say that the keys are different people's" if not trusted else ""
    if _is_independent(run, trusted):
        unmarked = f"; your --trust file does not list it for {RUNNERS}"
        caveat = unnamed if not trusted or _is_runner(run, trusted) else unmarked
        runner = name_of(run.operator, trusted)
        return TrustBasis("independent", f"an independent runner, {runner}; {copies}{caveat}")
    if run.imported or not (others or is_first):
        is_open = run.plan.approval.witness is not None and bool(run.attempts)
        return TrustBasis("author", "the author alone" + (f"; {copies}" if is_open else ""))
    steps = [word for word, holds in (("approved", others), ("witnessed", is_first)) if holds]
    lead = f"the author, with a plan that was {' and '.join(steps)} first"
    if run.runner and run.acceptance is None:
        return TrustBasis(
            "author", f"{lead}; its runner has not begun" + (unnamed if others else "")
        )
    joint = ";" if rivals else ", but" if is_followed else ", and"
    return TrustBasis(
        "author",
        f"{lead}; {copies}{joint} the results are the author's own word"
        + ("; no other key approved its extension" if others and is_self_extended else "")
        + (unnamed if others else ""),
    )


def trust_line(beliefs: Mapping[str, TrustBasis]) -> str:
    """Runs that differ are named."""
    runs: dict[str, list[str]] = {}
    for run_id, belief in beliefs.items():
        runs.setdefault(belief.text, []).append(run_id)
    sentences = (
        f"For {', '.join(ids)} you must believe {text}."
        if len(runs) > 1
        else f"You must believe {text}."
        for text, ids in runs.items()
    )
    return one_line(" ".join(sentences), 20_000)


def departures(run: Run) -> list[str]:
    """Where the runner's programs are other builds than the author's."""
    planned = run.record.pins if isinstance(run.record, PlanRecord) else {}
    return [
        f"in run {run.id} the runner's {name} is not the one that the plan pinned, but {pin}"
        for name, pin in run.pins.items()
        if pin != planned.get(name)
    ]


def lacking_runners(history: History, trusted: list[Trusted], shown: str) -> list[EvidenceError]:
    """One for each run that no runner of the reader's ran.

    A pilot may precede a run that was, unless it is the run `shown` in a set's table.
    """
    every = history.runs.values()
    runs = [run for run in every if not run.plan.pilot or run.id == shown] or every
    problems = [] if runs else ["ledger: it holds no run"]
    for run in runs:
        if not _is_independent(run, trusted):
            problems.append(f"run {run.id}: no independent runner ran it")
        elif not _is_runner(run, trusted):
            problems.append(
                f"run {run.id}: {name_of(run.operator, trusted)} ran it, whose line in your --trust "
                f'file lacks namespaces="{RUNNERS}"'
            )
    return [EvidenceError("runner", problem) for problem in problems]


def _is_independent(run: Run, trusted: list[Trusted] | None) -> bool:
    """Two keys of one name are one person. Without isolation, the plan could have had the key."""
    is_other = name_of(run.operator, trusted) != name_of(run.record.signer, trusted)
    return run.acceptance is not None and is_other and "none" not in run.isolation


def _is_runner(run: Run, trusted: list[Trusted]) -> bool:
    marked = [entry for entry in trusted if entry.is_runner]
    ends = filter(None, (run.acceptance, run.close, run.decision))
    return all(any(entry.covers(run.operator, end.time) for entry in marked) for end in ends)
