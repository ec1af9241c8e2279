"""`extend` of a set, or of one skill in it."""

from collections.abc import Callable, Mapping
from decimal import Decimal

from msgspec.structs import asdict, replace

from governor.model.allowed import Allowed
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.plan import Plan
from governor.model.skill_set import Limits, SetRecord
from governor.pipeline.skill_set.execute import (
    AuditedSet,
    SetWork,
    execute_set,
    with_reserve,
    with_signer,
)
from governor.pipeline.skill_set.plans import require_prices
from governor.plans.extension import More
from governor.report.skill_set.warnings import folded
from governor.runner.extensions import extension_by, lacks_only_lost_costs
from governor.runner.index_writer import writable_index
from governor.runner.options import RunOptions
from governor.runner.private_files import mark_reported, unreported_marks
from governor.runner.progress import Watcher
from governor.runner.set_spending import settled_traces
from governor.runner.signing_key import Key, signer_for
from governor.runner.tasks import Task
from governor.state.calls import planned_calls
from governor.state.extension import open_arms
from governor.state.run import Run
from governor.verifier.experiment import locate, read
from governor.verifier.index import Index, Trace

_SHARED_LIMITS = ("max_usd", "max_calls")


def run_set_extension(
    folder: AnyPath,
    more: More,
    options: RunOptions,
    *,
    only: tuple[str, str | None] | None = None,
    reason: str = "",
) -> AuditedSet:
    """Raise the set's limits, and go on with each skill that more rounds may decide.

    `only` names one skill, with the run that was asked for. The same extension, if it was cut off,
    is resumed.
    """
    more.require_some()
    folder = locate(folder)
    options = with_signer(options, folder)
    words = [f"{name}={value}" for name, value in asdict(more).items() if value is not None]
    with writable_index(folder, signer_for(options.key)) as index:
        names = list(index.runs)
        if only is not None:
            names = [_require_current(index, *only)]
            words.append(f"skill={names[0]}")
        traces = settled_traces(index, options)
        was_cut_off = not index.is_finished or bool(unreported_marks(folder))
        is_repeated = was_cut_off and index.latest.more == " ".join(words)
        extension = _Extension(index, None if is_repeated else more, reason, by_name=bool(only))
        for name in names:
            extension.add(name)
        work = SetWork(index.latest, extension.tasks)
        if not is_repeated:
            work = extension.as_new_work(traces, more, " ".join(words))
        return execute_set(index, traces, work, options)


def extend_set(
    folder: AnyPath,
    *,
    rounds: int | None = None,
    max_usd: Decimal | float | str | None = None,
    max_calls: int | None = None,
    allow_live: bool = False,
    jobs: int = 1,
    confirm: Callable[[], bool] | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    allow: Allowed | None = None,
) -> AuditedSet:
    """Go on with each skill that more rounds may decide. The dollars and calls are for them all."""
    options = RunOptions(
        key, allow_live, jobs, allow=allow or Allowed(), confirm=confirm, progress=progress
    )
    more = More.of(rounds=rounds, max_usd=max_usd, max_calls=max_calls)
    result = run_set_extension(folder, more, options)
    mark_reported(result.folder)
    return result


class _Extension:
    """Collects the skills that go on. With no `more`, those are only the ones that are open.

    A skill that was asked for `by_name` is extended even where that is unlikely to decide it.
    """

    def __init__(self, index: Index, more: More | None, reason: str, *, by_name: bool) -> None:
        self.tasks: list[Task] = []
        self._index = index
        self._more = more
        self._reason = reason or "more for its set"
        self._by_name = by_name
        self._plans: list[Plan] = []
        self._refused: dict[str, list[str]] = {}

    def add(self, name: str) -> None:
        folder = self._index.folder / name
        run = read(folder).run(self._index.runs[name])
        extension = None
        if run.decision is not None:
            if self._more is None or not (self._by_name or _may_resolve(run)):
                return
            try:
                extension = extension_by(run, self._for_the_run(self._more, run), self._reason)
            except InputError as error:
                self._refused[name] = [str(error)]
                return
        self.tasks.append(Task(name, folder, run.id, extension))
        self._plans.append(run.plan)

    def _for_the_run(self, more: More, run: Run) -> More:
        """Return the dollars and calls that the run's own limits get.

        It gets those that its plan limits. One that was named also gets those that the set does
        not, so that no new kind of limit falls on the other skills.
        """
        for name in _SHARED_LIMITS:
            is_for_it_alone = self._by_name and getattr(self._index.latest.limits, name) is None
            if getattr(run.plan.budget, name) is None and not is_for_it_alone:
                more = replace(more, **{name: None})
        return more

    def _for_the_set(self, more: More) -> More:
        """Return the dollars and calls that the set's limits get."""
        if not self._by_name or self.tasks[0].extension is None:
            return more
        for name in _SHARED_LIMITS:
            if getattr(self._index.latest.limits, name) is None:
                more = replace(more, **{name: None})
        return more

    def as_new_work(self, traces: Mapping[str, Trace], more: More, words: str) -> SetWork:
        """Return the tasks under a new record, whose limits are what was spent and so much more."""
        index = self._index
        refusals = list(folded(self._refused))
        if not self.tasks:
            nothing = f"{index.folder} has no skill that more rounds could decide"
            raise InputError(refusals[0] if refusals else nothing)
        for plan in self._plans:
            require_prices(plan, Limits(max_usd=more.max_usd))
        members = dict(index.latest.skills)
        for name in index.runs:
            members[name] = replace(members[name], head=index.experiment(name).head)
        record = SetRecord(
            skills=members,
            limits=self._raised_limits(traces, self._for_the_set(more)),
            asked=index.latest.asked,
            continues=True,
            more=words,
        )
        return SetWork(record, self.tasks, refusals)

    def _raised_limits(self, traces: Mapping[str, Trace], more: More) -> Limits:
        index = self._index
        limits = index.latest.limits
        if more.max_calls is not None:
            spent = index.spending(index.latest, traces)
            limits = replace(limits, max_calls=spent.calls + more.max_calls)
        if more.max_usd is not None:
            calls = sum(sum(planned_calls(plan)) for plan in self._plans)
            limits = with_reserve(replace(limits, max_usd=more.max_usd), calls)
            total = index.spending(index.latest, traces, limits).usd.charged + more.max_usd
            limits = replace(limits, max_usd=Decimal(f"{total.normalize():f}"))
        obstacle = index.spending(index.latest, traces, limits).obstacle()
        if obstacle is not None:
            flags = []
            if limits.max_usd and not more.max_usd:
                flags.append("--max-usd N")
            if limits.max_calls and not more.max_calls:
                flags.append("--max-calls N")
            raise InputError(
                f"the set's {obstacle}, so no call could start; add {' or '.join(flags)}"
            )
        return limits


def _require_current(index: Index, name: str, run_id: str | None) -> str:
    if run_id not in (None, index.runs[name]):
        raise InputError(
            f"the set in {index.folder} has run {index.runs[name]} of {name}, and can extend no other"
        )
    return name


def _may_resolve(run: Run) -> bool:
    """Return whether a decided run lacked only budget or evidence."""
    assert run.decision is not None
    arms = [run.decision.result.arms[name] for name in open_arms(run)]
    if run.close is not None and run.close.reason == "set-budget":
        return bool(arms)
    return any(arm.reason == "too-uncertain" for arm in arms) or lacks_only_lost_costs(run)
