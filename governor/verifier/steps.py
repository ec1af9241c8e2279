"""`verify`: checks an experiment with no key, network, git or write access.

The steps, as docs/format.md numbers them:

1. Ledger: each manifest is signed, follows the one before, and comes in a legal order.
2. Objects: each pack is whole, and holds every object named and not withheld.
3. Files: each derived file and key file has the bytes that were sealed. Any other file is named.
4. Recomputation: each call and text check follows from the plan, each decision from the rows.
5. Identity: with `trust`, the verifier trusts every signer.
6. Witnesses: the ledger extends what the verifier holds.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from governor.model.errors import EvidenceError, InputError
from governor.model.layout import INDEX, AnyPath
from governor.model.text import counted, one_line
from governor.seal.container import open_container
from governor.state.run import Run
from governor.verifier.allowed_signers import Trusted, read_signers
from governor.verifier.checksums import CHECKSUMS, check_checksums
from governor.verifier.clocks import clock_notes
from governor.verifier.coverage import Coverage
from governor.verifier.experiment import Experiment, locate
from governor.verifier.files import check_files
from governor.verifier.identity import approval_of, check_identity
from governor.verifier.index import Index
from governor.verifier.objects import check_objects
from governor.verifier.recompute import check_decisions
from governor.verifier.result import (
    MOST_PROBLEMS,
    Account,
    Line,
    StepResult,
    Verification,
    listed,
)
from governor.verifier.skill_set import verify_set
from governor.verifier.trust_basis import (
    TrustBasis,
    belief_in,
    departures,
    lacking_runners,
    trust_line,
)
from governor.verifier.unsealed import unsealed_notes
from governor.verifier.witnesses import Witnesses, check_witnesses, read_witnesses

_TEXT_SECONDS = 10


def verify(
    experiment: AnyPath = ".",
    *,
    trust: AnyPath | None = None,
    expect_head: str | None = None,
    tsa_root: AnyPath | None = None,
    anchor_repo: AnyPath | None = None,
    require_runner: bool = False,
) -> Verification:
    """Takes an experiment or a set, as a folder or a zip. Only a bad argument raises."""
    if require_runner and trust is None:
        raise InputError("--require-runner needs --trust, to say whose keys are runners'")
    trusted = None if trust is None else read_signers(Path(trust))
    witnesses = read_witnesses(expect_head, tsa_root, anchor_repo)
    try:
        files = open_container(folder := locate(experiment))
        if files.exists(INDEX):
            each = partial(
                _verified,
                trusted=trusted,
                witnesses=replace(witnesses, head=None),
                require_runner=require_runner,
            )
            return verify_set(Index(folder, files), each, trusted, witnesses.head)
        opened = Experiment(folder, files)  # Step 1.
    except EvidenceError as problem:
        return _unreadable(problem)
    return _verified(opened, "", trusted, witnesses, require_runner)


def _unreadable(problem: EvidenceError) -> Verification:
    lines = {"integrity": Line("failed", "the evidence cannot be read")}
    return Verification(False, None, listed([problem]), {}, lines, (), ())


def _verified(
    opened: Experiment,
    shown: str,
    trusted: list[Trusted] | None,
    witnesses: Witnesses,
    require_runner: bool,
) -> Verification:
    """`shown` is the run that a set's table gives for it, if any."""
    try:
        stored = check_objects(opened)  # Step 2.
    except EvidenceError as problem:
        return _unreadable(problem)
    if not len(opened.ledger):
        opened.problems.append(EvidenceError("chain", "ledger: it holds no record"))
    history, runs = opened.history, opened.history.runs.values()
    order = [p for p in opened.problems if p.kind == "illegal-order"]
    approval = [p for p in opened.problems if p.kind == "approval"]
    integrity = [p for p in opened.problems if p.kind not in ("illegal-order", "approval")]
    integrity += [*stored.problems, *check_files(opened)]  # Step 3.
    if not (integrity or opened.problems) and opened.files.exists(CHECKSUMS):
        integrity += check_checksums(opened.files)
    signed = f"{counted(len(history.records), 'record')} and all that they name are as signed"
    findings = {
        "integrity": StepResult(
            integrity, [signed + (", but for what is withheld" if stored.withheld else "")]
        ),
        "completeness": _of_runs(order, [_progress(run) for run in runs], "no run yet"),
        "recomputation": _recomputed(opened, stored.problems),  # Step 4.
        "identity": check_identity(history, trusted),  # Step 5.
        "approval": _of_runs(approval, [approval_of(run, trusted) for run in runs], "no run yet"),
        "witnesses": check_witnesses(opened, witnesses),  # Step 6.
    }
    problems = [problem for finding in findings.values() for problem in finding.problems]
    is_sound = not problems  # Damaged evidence shows nothing of who ran it.
    beliefs = {r.id: belief_in(r, trusted, witnesses.seen(opened, r)) for r in runs if is_sound}
    if require_runner and trusted and is_sound:
        findings["identity"].problems = problems = lacking_runners(history, trusted, shown)
    is_newer = any(problem.kind == "newer-format" for problem in opened.problems)
    unread = (
        f"the ledger is {'of a newer format' if is_newer else 'damaged'}" if opened.problems else ""
    )
    return Verification(
        ok=not problems,
        head=opened.heads[-1] if opened.heads else None,
        problems=listed(problems),
        runs={r.id: _account(r, beliefs.get(r.id)) for r in runs},
        lines={name: _line(found, unread) for name, found in findings.items()},
        withheld=tuple(sorted(stored.withheld)),
        notes=tuple(map(one_line, _notes(opened))),
        trust=trust_line(beliefs),
    )


def _account(run: Run, belief: TrustBasis | None) -> Account:
    runner = belief.runner if belief else "author"
    return Account(run.state, run.planned, run.sealed, len(run.attempts), runner)


def _of_runs(problems: list[EvidenceError], texts: list[str], otherwise: str) -> StepResult:
    return StepResult(problems, texts, [] if texts else [otherwise])


def _recomputed(experiment: Experiment, of_objects: list[EvidenceError]) -> StepResult:
    if any(problem.kind == "limit" for problem in of_objects):  # Step 4 would walk such a tree.
        return StepResult(unchecked=["a tree or an object is over a limit"])
    coverage = Coverage()
    decisions = [_decision(run) for run in experiment.history.runs.values() if run.decision]
    found = _of_runs(
        check_decisions(experiment, coverage, _TEXT_SECONDS), decisions, "no decision yet"
    )
    found.unchecked += coverage.texts()
    return found


def _line(found: StepResult, unread: str) -> Line:
    if found.problems:
        return Line("failed", counted(len(set(map(str, found.problems))), "problem"))
    if unread:
        return Line("not checked", unread)
    text = one_line("; ".join(found.shown + found.unchecked), limit=20_000)
    return Line("ok" if found.shown else "not checked", text)


def _progress(run: Run) -> str:
    why = f" ({run.close.reason})" if run.close else (" (imported)" if run.imported else "")
    name = run.id + (", a pilot," if run.plan.pilot else "")
    return f"{name} is {run.state}{why}, {run.sealed} of {counted(run.planned, 'trial')} sealed"


def _decision(run: Run) -> str:
    """Named here, because the prose of a sealed report is not recomputed."""
    arms = run.results[0].result.arms
    choices = ", ".join(f"{name}: {arm.decision}" for name, arm in arms.items())
    later = f" and {counted(len(run.posthocs), 'post-hoc result')}" if run.posthocs else ""
    return f"the sealed rows give {run.id}'s decision ({choices}){later} again"


def _notes(experiment: Experiment) -> list[str]:
    notes = [f"ledger/{name} was never committed" for name in experiment.ledger.leftovers]
    notes += clock_notes(experiment.history.records)
    for run in experiment.history.runs.values():
        notes += departures(run)
        if run.unblindings:
            notes.append(f"run {run.id} was unblinded while its review was pending")
        if "none" in run.isolation:
            notes.append(
                f"run {run.id} had no isolation, so its agent could read the key, the store and "
                "the hidden files"
            )
    # After a problem in the ledger, the fold may have stopped short of a file's record.
    return notes[:MOST_PROBLEMS] + ([] if experiment.problems else unsealed_notes(experiment))
