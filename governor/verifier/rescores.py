"""Step 4.1, for a post-hoc result that scored the trials again by other checks."""

from collections.abc import Iterator

from governor.model.errors import EvidenceError
from governor.model.records import Rescore
from governor.state.run import Run
from governor.verifier.scores import Scoring


def rescorings(run: Run) -> Iterator[Scoring]:
    """Yield each trial's results in each rescore. Raise EvidenceError if some are missing."""
    for part in run.parts:
        for record in part.posthocs:
            if record.rescore is not None:
                yield from _scorings_in(record.rescore, part, record.file)


def _scorings_in(rescore: Rescore, run: Run, where: str) -> Iterator[Scoring]:
    plan = rescore.frozen.plan
    cases = {case.id: case for case in plan.cases}
    finished = (trial for trial in run.trials.values() if trial.ending == "finished")
    due = [trial for trial in finished if trial.case.checks or trial.case.id in cases]
    if rescore.scores.keys() != {trial.id for trial in due}:
        raise EvidenceError("contradiction", f"{where}: it does not score each finished trial")
    for trial in due:
        case = cases.get(trial.case.id)
        scored = rescore.scores[trial.id]
        if case is None or len(scored.checks) != len(case.checks):
            raise EvidenceError("contradiction", f"{where}: {trial.id} has not its case's checks")
        yield Scoring(where, plan, case, trial, scored)
