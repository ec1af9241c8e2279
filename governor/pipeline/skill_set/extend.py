"""`extend` of a set."""

from collections.abc import Callable
from decimal import Decimal

from msgspec.structs import asdict, replace

from governor.model.allowed import Allowed
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.skill_set import Limits, SetRecord
from governor.pipeline.skill_set.audit import with_reserve
from governor.pipeline.skill_set.plans import require_prices
from governor.pipeline.skill_set.work import (
    AuditedSet,
    Offer,
    RunOptions,
    Work,
    carry_out_set,
    is_cut,
)
from governor.plans.extension import More
from governor.runner.index_writer import writable_index
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key, signer_for
from governor.state.extension import open_arms
from governor.state.run import Run
from governor.verifier.experiment import locate, read
from governor.verifier.index import Index, Trace, read_traces


def extend_set(
    folder: AnyPath,
    *,
    rounds: int | None = None,
    max_usd: Decimal | float | str | None = None,
    max_calls: int | None = None,
    allow_live: bool = False,
    jobs: int = 1,
    show: Callable[[Offer], None] | None = None,
    confirm: Callable[[], bool] | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    allow: Allowed | None = None,
) -> AuditedSet:
    """Goes on with each skill that more rounds may decide. The dollars and calls are for them all.

    The same extension, if it was cut off, is resumed.
    """
    more = More.of(rounds, max_usd, max_calls, None, None)
    words = " ".join(f"{name}={n}" for name, n in asdict(more).items() if n is not None)
    signer = signer_for(key, place := locate(folder))
    with writable_index(place, signer) as index:
        record, traces = index.latest, read_traces(index)
        runs = {name: read(place / name).run(run_id) for name, run_id in index.runs.items()}
        todo = {name: run for name, run in runs.items() if run.decision is None}
        again: dict[str, tuple[Run, More | None]] = {}
        if record.more != words or index.is_finished:
            again = {n: (run, More(more.rounds)) for n, run in runs.items() if _may_resolve(run)}
            if not (todo or again):
                raise InputError(f"{place} has no skill that more rounds could decide")
            going = [runs[name] for name in (*todo, *again)]
            now = {n: replace(record.skills[n], head=index.experiment(n).head) for n in runs}
            record = SetRecord(
                skills=record.skills | now,
                limits=_raised(index, traces, more, going),
                asked=record.asked,
                continues=True,
                more=words,
            )
        terms = RunOptions(allow_live, jobs, show, confirm, progress, signer, allow)
        return carry_out_set(index, traces, Work(record, todo, again, {}), terms)


def _may_resolve(run: Run) -> bool:
    arms = run.decision.result.arms if run.decision else {}
    return is_cut(run) or any(arms[name].reason == "too-uncertain" for name in open_arms(run))


def _raised(index: Index, traces: dict[str, Trace], more: More, runs: list[Run]) -> Limits:
    """Each new limit is what was spent, and so much more."""
    limits = index.latest.limits
    if more.max_calls is not None:
        spent = index.spending(index.latest, traces).calls
        limits = replace(limits, max_calls=spent + more.max_calls)
    if more.max_usd is not None:
        limits = with_reserve(replace(limits, max_usd=more.max_usd), runs)
        charged = index.spending(index.latest, traces, limits).usd.charged
        limits = replace(limits, max_usd=Decimal(f"{(charged + more.max_usd).normalize():f}"))
        for run in runs:
            require_prices(run.plan, limits)
    if obstacle := index.spending(index.latest, traces, limits).obstacle():
        lacking = (name for name in ("max_usd", "max_calls") if not getattr(more, name))
        flags = " or ".join(f"--{n.replace('_', '-')} N" for n in lacking if getattr(limits, n))
        raise InputError(f"the set's {obstacle}, so no call could start; add {flags}")
    return limits
