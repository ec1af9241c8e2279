"""The one-pair screen, from flags: a draft first, and a plan once `run` names the model."""

import os
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from msgspec.structs import replace

from governor.formats.convert import convert
from governor.model.agent import Agent
from governor.model.codec import require_number
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.model.layout import AnyPath
from governor.model.plan import Budget, Plan
from governor.model.records import DraftRecord
from governor.pipeline.dry_run import DryRun, launches_of
from governor.plans.agent_flags import gateway
from governor.plans.defaults import completed
from governor.plans.differences import differences
from governor.plans.load import LoadedPlan
from governor.runner.freezing import FrozenInputs, freeze_inputs
from governor.runner.options import RunOptions
from governor.runner.private_files import Origin, keep_origin, origin_of
from governor.runner.registration import FIRST_RUN, new_run_id, register
from governor.runner.signing_key import Key
from governor.runner.writer import create_experiment, writing
from governor.verifier.experiment import Experiment, read

_DRAFT = ".draft"  # No run id starts with a dot.
_EVALUATOR = ".evaluator"
# The evaluator leaves the copy before it runs, so that it finds only the agent's work there.
_EVALUATE = f'mv {_EVALUATOR} "$HOME/evaluator" && exec "$HOME/evaluator"'


@dataclass(frozen=True)
class Drafted:
    experiment: Path
    warnings: tuple[str, ...]
    head: str


@dataclass(frozen=True)
class Codex:
    """What a draft still lacks."""

    model: str
    reasoning: str | None = None
    sandbox: str | None = None
    executable: str | None = None
    timeout: Decimal | str | None = None


def prepare_screen(
    output: AnyPath,
    *,
    task: AnyPath,
    skill: AnyPath,
    rubric: AnyPath,
    source: AnyPath | None = None,
    evaluator: AnyPath | None = None,
    max_cost_ratio: Decimal | str = "1.25",
    key: Key = None,
) -> Drafted:
    """Freezes one task for Codex, with and without the skill, which is forced to load."""
    given = {
        "task": task,
        "skill": skill,
        "rubric": rubric,
        "source": source,
        _EVALUATOR: evaluator,
    }
    if evaluator is not None and not (os.path.isfile(evaluator) and os.access(evaluator, os.X_OK)):
        raise InputError(f"--evaluator {evaluator} is not an executable file")
    checks = [{"name": "evaluator", "run": _EVALUATE, "hidden": _EVALUATOR}] if evaluator else []
    fields = {
        "name": "screen",
        "agent": {"kind": "codex"},
        "arms": {"baseline": {}, "skill": {"skills": ["skill"], "force_load": True}},
        "cases": [
            {
                "id": "task",
                "prompt_file": "task",
                "workspace": source and "source",
                "checks": checks,
            }
        ],
        "review": {"rubric": "rubric"},
        "decision": {"max_cost_ratio": max_cost_ratio},
    }
    try:
        plan = convert(fields, Plan)
    except ValueError as error:
        raise InputError(f"--max-cost-ratio: {error}") from None
    aliases = {name: Path(path) for name, path in given.items() if path is not None}
    with create_experiment(output, RunOptions(key)) as writer, writer.store.batch() as batch:
        gathered = freeze_inputs(
            batch, LoadedPlan(plan, Path.cwd(), aliases=aliases), writer.folder
        )
        _ = writer.signer  # A key that cannot be used must refuse before anything is kept.
        batch.commit()
        keep_origin(writer, _DRAFT, gathered.origin)
        writer.append(DraftRecord(frozen=gathered.frozen))
        return Drafted(writer.folder, gathered.warnings, writer.head)


def register_screen(
    experiment: AnyPath,
    codex: Codex,
    *,
    run_id: str | None = None,
    reason: str = "",
    key: Key = None,
) -> list[str]:
    """Register the completed plan, unless that very run is there already. Return its warnings."""
    with writing(experiment, key) as writer, writer.store.batch() as batch:
        gathered, runs = _completed(writer, codex), writer.history.runs
        if (existing := runs.get(run_id or next(reversed(runs), ""))) is not None:
            if changes := differences(existing.frozen, gathered.frozen):
                raise InputError(
                    f"run {existing.id} was registered otherwise ({changes[0]}); give a new --run-id"
                )
            return []
        reason = reason or ("another screen" if runs else "")
        run_id = new_run_id(writer, run_id, reason)
        _, warnings = register(writer, batch, gathered, run_id=run_id, reason=reason)
        return warnings


def dry_screen(experiment: AnyPath, codex: Codex, *, run_id: str | None = None) -> DryRun:
    gathered = _completed(read(experiment), codex)
    return launches_of(gathered.frozen, run_id or FIRST_RUN, {}, "it has no approval")


def _completed(experiment: Experiment, codex: Codex) -> FrozenInputs:
    if (draft := experiment.history.draft) is None:
        raise InputError("this experiment's plan fixes its own agent, so --model does not apply")
    places, program = origin_of(experiment, _DRAFT).places, codex.executable
    if program is not None and "/" in program:
        # Its folder is kept among the private facts, so that only its name is sealed.
        path = Path(program).expanduser().absolute()
        places = replace(places, base=str(path.parent), private=(*places.private, places.base))
        program = f"./{path.name}"
    try:
        agent = Agent(
            kind="codex",
            model=codex.model,
            reasoning=codex.reasoning,
            sandbox=codex.sandbox,
            executable=program,
            base_url=gateway("codex"),
        )
        budget = Budget() if codex.timeout is None else Budget(call_seconds=_seconds(codex.timeout))
        plan = completed(replace(draft.frozen.plan, agent=agent, budget=budget))
    except ValueError as error:
        raise InputError(str(error)) from None
    return FrozenInputs(Frozen(plan, draft.frozen.inputs, draft.frozen.starts), Origin(places), ())


def _seconds(timeout: object) -> Decimal:
    """Raises ValueError, which names the flag and not the plan's key."""
    try:
        seconds = convert(timeout, Decimal)
    except ValueError:
        raise ValueError(f'--timeout must be a number of seconds, not "{timeout}"') from None
    require_number("--timeout", seconds, above=True)
    return seconds
