"""Analyses outside the frozen plan. Each is sealed beside the decision, and never replaces it."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from governor.decision.blinding import revealed
from governor.decision.evaluate import evaluate
from governor.model.agent import Prices
from governor.model.errors import FaultError, InputError
from governor.model.frozen import Frozen
from governor.model.layout import AnyPath
from governor.model.records import PosthocRecord, Rescore
from governor.model.results import Amendment
from governor.model.text import one_line
from governor.plans.differences import differences
from governor.plans.flags import parse_flags
from governor.plans.load import load
from governor.runner.executors import local_host
from governor.runner.freezing import freeze_inputs
from governor.runner.writer import Writer
from governor.state.run import Run
from governor.trial.jobs import Unscored
from governor.trial.local_executor import LocalExecutor
from governor.trial.next_job import score_job
from governor.verifier.experiment import read

_LISTED = 8


def analyse_again(
    writer: Writer,
    run: Run,
    causes: list[str],
    hypothesis: str | None,
    amendment: Amendment,
    mended: AnyPath | None,
    reason: str,
) -> None:
    """Seals a post-hoc result if anything differs from the decision and from the last such result."""
    assert run.decision is not None
    hypothesis, news = hypothesis or run.decision.hypothesis, bool(causes)
    causes = causes + list(_spelled(msgspec.to_builtins(amendment)))
    causes += ["a hypothesis stated later"] if hypothesis != run.decision.hypothesis else []
    earlier = (
        (record.hypothesis, record.amendment, record.rescore) for record in run.posthocs[-1:]
    )
    if mended is None and (not causes or (not news and (hypothesis, amendment, None) in earlier)):
        return
    if amendment.prices is not None:
        _require_priced(run, amendment.prices)
    writer.require_signer_of(run)
    rescore = None if mended is None else _rescored(writer, run, mended)
    if rescore is not None:
        causes.append(_account_of(run.frozen, rescore.frozen))
    writer.append(
        PosthocRecord(
            run=run.id,
            reason=one_line("; ".join(filter(None, [reason, *causes]))),
            hypothesis=hypothesis,
            amendment=amendment,
            rescore=rescore,
            result=evaluate(run, revealed(run), hypothesis, amendment, rescore),
        )
    )


def _spelled(changes: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for name, value in changes.items():
        if isinstance(value, Mapping):
            yield from _spelled(value, f"{name}.")
        elif value is not None:
            yield f"{prefix}{name} = {value}"


def _require_priced(run: Run, prices: Prices) -> None:
    if run.imported:
        raise InputError("imported rows have no tokens by category, so prices cannot apply")
    if len({(agent.model, agent.rates) for agent in run.plan.trial_agents.values()}) > 1:
        raise InputError("the arms have different models or prices, so one price cannot apply")
    usages = [call.usage for trial in run.trials.values() for call in trial.calls if call.usage]
    for name in prices.__struct_fields__:
        if getattr(prices, name) is None and any(getattr(u, f"{name}_tokens") for u in usages):
            raise InputError(f"the trials used {name} tokens, so give --price {name}=USD too")


def _as_applied(sealed: Frozen, mended: Frozen) -> Frozen:
    """The run's plan with all that scoring again takes from the mended one."""
    checks = {case.id: case.checks for case in mended.plan.cases}
    cases = tuple(replace(c, checks=checks.get(c.id, c.checks)) for c in sealed.plan.cases)
    measures = sealed.plan.measures | {
        name: measure
        for name, measure in mended.plan.measures.items()
        if measure.check and name in sealed.plan.measures
    }
    hidden = {f"hidden:{check.hidden}" for case in cases for check in case.checks}
    inputs = sealed.inputs | {key: given for key, given in mended.inputs.items() if key in hidden}
    plan = replace(sealed.plan, cases=cases, measures=measures, pilot=mended.plan.pilot)
    return replace(sealed, plan=plan, inputs=inputs)


def _require_applicable(sealed: Frozen, mended: Frozen, path: AnyPath) -> None:
    """A plan whose only changes need a new call or a new verdict cannot be applied."""
    applied = _as_applied(sealed, mended)
    same = replace(applied, plan=replace(applied.plan, pilot=sealed.plan.pilot))
    if not differences(sealed, same) and (changes := differences(applied, mended)):
        raise InputError(
            f"{path}: its checks are the run's own, and --rescore applies nothing else: it judges "
            f"nothing and calls no agent. This needs a new run: {_some(changes)}"
        )


def _account_of(sealed: Frozen, mended: Frozen) -> str:
    changes = differences(_as_applied(sealed, mended), mended)
    rest = f" (not applied: {_some(changes)})" if changes else ""
    return f"scored again with mended checks{rest}"


def _some(changes: list[str]) -> str:
    return ", ".join(dict.fromkeys(change.partition(": ")[0] for change in changes[:_LISTED])) + (
        f" and {len(changes) - _LISTED} more" if len(changes) > _LISTED else ""
    )


def _rescored(writer: Writer, run: Run, mended: AnyPath) -> Rescore:
    """Only the mended plan's checks are used. No agent is called."""
    if run.imported:
        raise InputError(f"run {run.id} was imported, so it has no outputs to score again")
    with writer.store.batch() as batch:
        gathered = freeze_inputs(batch, load(mended), writer.folder)
        cases = {case.id: case for case in gathered.frozen.plan.cases}
        for case in run.plan.cases:
            if case.checks and not (case.id in cases and cases[case.id].checks):
                raise InputError(f'{mended}: it has no checks for the case "{case.id}"')
        _require_applicable(run.frozen, gathered.frozen, mended)
        batch.commit()
    finished = (t for t in run.trials.values() if t.ending == "finished" and t.slot.case in cases)
    with local_host(writer, run.frozen, gathered.origin.places) as host:
        executor = LocalExecutor(writer.store, host)
        try:
            scores = {
                trial.id: executor.score(
                    score_job(run, trial, gathered.frozen, cases[trial.slot.case])
                )
                for trial in finished
            }
        except Unscored:
            raise FaultError("the checks were cut off; repeat the step") from None
    return Rescore(gathered.frozen, scores)


def amendment_of(
    experiment: AnyPath,
    run_id: str | None,
    changes: Mapping[str, str | None],
    prices: Sequence[str],
) -> Amendment:
    """Return the amendment that `decide`'s flags ask for. They are parsed as `audit`'s are.

    A price that is not given stays as the plan had it.
    """
    flags = parse_flags({**changes, "price": prices})
    if flags.judge_prices:
        raise InputError("the judge's cost is no part of a decision, so its price changes nothing")
    amendment = Amendment(margin=flags.margin, max_cost_ratio=flags.max_cost_ratio, cost=flags.cost)
    if flags.prices is None:
        return amendment
    planned = read(experiment).run(run_id).plan.agent.rates
    return replace(amendment, prices=flags.prices.laid_over(planned))
