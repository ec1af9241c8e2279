"""What can be learned about a plan at no cost, before anyone approves it."""

from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import product
from pathlib import Path, PurePath

from msgspec.structs import replace

from governor.agents.sandbox.bubblewrap import Sandbox
from governor.analysis.rules import RULES
from governor.decision.prompts import system_prompt, task_of
from governor.decision.starts import setup_of
from governor.decision.text_checks import match
from governor.estimates.call_sizes import arms_over_the_cap
from governor.freeze.skill_copies import SkillCopies
from governor.model import limits
from governor.model.calls import CheckResult
from governor.model.cases import Case
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.model.plan import Plan
from governor.plans.from_skill import starter_text_in
from governor.plans.plan_toml import DEFAULT_MODEL
from governor.report.power import power_warnings
from governor.report.wording import UNITS, plain
from governor.runner.freezing import FrozenInputs
from governor.seal.batch import Batch
from governor.seal.store import Objects
from governor.seal.tree import EMPTY, FOLDER, overlay, shown, walk
from governor.state.schedule import planned_calls
from governor.suites.suite import MODEL_WRITTEN
from governor.trial.call import set_up
from governor.trial.checks import Protection, score
from governor.trial.host import Agents, Host, isolation_warnings, launches
from governor.trial.jobs import CallJob, Checkout
from governor.trial.next_job import checks_job

_TRIAL_SECONDS = Decimal(60)


def require_ready(inputs: FrozenInputs) -> None:
    """Raise InputError if this machine lacks a program, a login or a sandbox that the plan needs.

    It covers every arm's agent and the judge. It seals, spends and downloads nothing. A plan that
    names an independent runner is checked on the runner's machine instead.
    """
    plan = inputs.frozen.plan
    if plan.approval.runner is not None:
        return
    base = Path(inputs.origin.places.base)
    with closing(Agents(inputs.frozen, base)) as agents:
        for role, adapter in agents.adapters.items():
            if not adapter.needs_download():
                agents.pins(role)  # This finds the program, and has it say its version.
            agents.require_usable(role)
            if launches(plan, role):
                _ = Sandbox(adapter.agent, base, private=(), isolated=()).bwrap


def on_paper(objects: Objects, frozen: Frozen) -> Iterator[str]:
    """Warnings that need nothing to be run. Raises if the plan could measure nothing."""
    plan = frozen.plan
    yield from power_warnings(plan)
    yield from isolation_warnings(plan, plan.agents)
    yield from _about_cost(plan)
    yield from _about_size(objects, frozen)
    if plan.judge and plan.judge.model == DEFAULT_MODEL:
        yield "the embedded model is too small to judge, so most verdicts will be missing"
    yield from _about_arms(objects, frozen)
    yield from SkillCopies(objects, frozen).refuse()
    yield from _given_away(objects, frozen)
    if drafted := sum(MODEL_WRITTEN in case.tags for case in plan.cases):
        yield (
            f"{drafted:,} of {len(plan.cases):,} cases are {MODEL_WRITTEN}; cases that are drafted "
            "from a skill's own text favour that skill"
        )
    for case in plan.cases:
        where, task = f'case "{case.id}"', task_of(objects, frozen, case)
        if placeholder := starter_text_in(case):
            raise InputError(f'{where} still holds the starter\'s "{placeholder}"; write your own')
        for text in dict.fromkeys(case.expected):
            for place, content in [("the prompt", task), *case.texts.items()]:
                if text in content:
                    yield f'{where}: the expected answer "{text}" can be read in {place}'
        for check in case.checks:
            if check.run is None and not check.negate and match(check, []).passed:
                yield f'{where}: the check "{check.label}" passes on an empty answer'
            if check.run is None and case.reference_answer is not None:  # noqa: SIM102
                if not match(check, [case.reference_answer.encode()]).passed:
                    yield f'{where}: the check "{check.label}" fails on the reference answer'
        if case.checks and not case.checklist and all(c.negate and not c.run for c in case.checks):
            yield f"{where}: an empty answer passes every check"
        if case.source and not plan.agent.has_tools:
            yield f'{where}: a "{plan.agent.kind}" agent has no tools, so it cannot see the workspace'


def needs_trial(plan: Plan) -> bool:
    return any(check.run for case in plan.cases for check in case.checks)


def by_trial(host: Host, batch: Batch, frozen: Frozen) -> Iterator[str]:
    """Runs each `run` check on the untouched workspace, and on the reference solution.

    The batch is thrown away. Cases that would give the same outcome are tried once.
    """
    alike: dict[object, list[Case]] = {}
    for case in frozen.plan.cases:
        runs = [replace(c, seconds=min(c.seconds, _TRIAL_SECONDS)) for c in case.checks if c.run]
        if runs:
            start = frozen.start(case.id, frozen.plan.decision.baseline)
            key = start, case.setup, case.reference, case.reference_answer, *runs
            alike.setdefault(key, []).append(replace(case, checks=tuple(runs)))
    try:
        for case, *others in alike.values():
            where = f'case "{case.id}"' + (f" and {len(others)} like it" if others else "")
            yield from (f"{where}: {finding}" for finding in _try(host, batch, frozen, case))
    except InputError as error:
        yield f"the checks could not be tried on this machine: {error}"


def _try(host: Host, batch: Batch, frozen: Frozen, case: Case) -> Iterator[str]:
    start = frozen.start(case.id, frozen.plan.decision.baseline)
    place, before = Checkout("preflight", start, start), start
    if case.setup:
        with host.box(place.name) as box:
            ready, failure = set_up(
                host, batch, box, CallJob("agent", place, "", 0, setup=case.setup)
            )
        if ready is None:
            yield (failure.detail if failure else "").replace(str(box.root), "…")
            return
        before = ready

    def outcomes(tree: str, answer: str | None) -> Iterator[tuple[str, CheckResult]]:
        job = checks_job(frozen, case, replace(place, tree=tree), before, answer)
        labels = (f'the check "{check.label}"' for check in case.checks)
        return zip(labels, score(host, batch, job).checks, strict=True)

    for label, result in outcomes(before, None):
        if result.passed:
            yield f"{label} passes on the untouched workspace"
        elif result.passed is None:
            yield f"{label} broke on the untouched workspace: it {result.detail}"
    if case.reference or case.reference_answer:
        top = frozen.input("hidden", case.reference).digest if case.reference else EMPTY
        answer = batch.put((case.reference_answer or "").encode())
        for label, result in outcomes(overlay(batch, before, top), answer):
            if not result.passed:
                yield f"{label} fails on the reference solution ({result.detail})"
    for pattern in dict.fromkeys(p for check in case.checks for p in check.protect):
        covers = Protection((pattern,))
        if not any(covers(path, entry.kind == FOLDER) for path, entry in walk(batch, before)):
            yield f'protect "{pattern}" matches nothing in the untouched workspace'


def _given_away(objects: Objects, frozen: Frozen) -> Iterator[str]:
    """Searches the start of each of the cases' `files`. Freezing has searched the workspaces."""
    sought: dict[str, dict[str, str]] = {}
    for case in frozen.plan.cases:
        for (place, source), text in product(case.files.items(), case.expected):
            if _can_read(frozen.plan, place):
                sought.setdefault(source, {}).setdefault(text, case.id)
    for source, wanted in sought.items():
        given = frozen.input("case-file", source)
        files = [(source, given.digest)]
        if given.tree:
            entries = walk(objects, given.digest)
            files = [(f"{source}/{shown(p)}", e.digest) for p, e in entries if e.size]
        for path, digest in files:
            content, _ = objects.excerpt(digest, limits.TEXT_BYTES)
            for text in [text for text in wanted if text in content]:
                yield f'case "{wanted.pop(text)}": the expected answer "{text}" can be read in {path}'


def _can_read(plan: Plan, place: str) -> bool:
    """Whether the call that answers, in any arm, gets this file or folder of the workspace."""
    answering = [[s for s in arm.stages if s.is_call][-1] for arm in plan.arms.values()]
    if not all(stage.is_fresh for stage in answering):
        return True
    seen = (PurePath(path) for stage in answering for path in stage.sees or ())
    return any(path.is_relative_to(place) or PurePath(place).is_relative_to(path) for path in seen)


def _about_cost(plan: Plan) -> Iterator[str]:
    budget, calls, agents = plan.budget, sum(planned_calls(plan)), plan.trial_agents.values()
    agent = next((each for each in agents if each.rates is None), plan.agent)
    in_dollars = "usd" in plan.decision.cost_units and (agent.rates or agent.dollars)
    if "tokens" in plan.decision.cost_units and not in_dollars and agent.traits.paid:  # noqa: SIM102
        if len({each.model for each in agents}) > 1:
            yield (
                "the arms have different models, but cost is counted in tokens; give each its "
                'prices, and set cost = "usd"'
            )
    if agent.rates is None:
        source = agent.dollars
        if plan.decision.cost == "usd":
            yield (
                f'cost = "usd" with no prices table depends on {source}; without it, cost is unknown'
                if source
                else f'cost = "usd", but a "{agent.kind}" agent reports no dollars and the plan '
                "has no prices table, so cost will be unknown and nothing can be kept"
            )
        if budget.max_usd and budget.max_tokens and agent.traits.paid:
            yield "there is no prices table, so max_usd binds only if the agent reports dollars"
    if RULES[plan.rule].by_round and plan.decision.stop_early:
        first = sum(planned_calls(replace(plan, repeats=1)))
        if budget.max_calls is not None and budget.max_calls < first:
            yield (
                f"max_calls = {budget.max_calls} is under the {first:,} calls of the first round, "
                "so nothing can be decided"
            )
    elif budget.max_calls is not None and budget.max_calls < calls:
        yield f"max_calls = {budget.max_calls} is under the {calls:,} calls that the plan has"
    if agent.traits.embedded and not agent.temperature and plan.repeats > 1:
        yield "at temperature 0 every repeat is the same, so the repeats add no information"


def _about_size(objects: Objects, frozen: Frozen) -> Iterator[str]:
    for found in arms_over_the_cap(objects, frozen):
        cap = plain(frozen.plan.decision.max_cost_ratio or 0)
        cause = "the size of its skill alone"
        if found.has_other_prices:
            cause = "its price, with its size,"
        yield (
            f'arm "{found.arm}": {cause} makes about {found.ratio:.2f}× the baseline\'s '
            f"{UNITS[found.unit]}, over the cap of {cap}×. Unless it shortens the work, it cannot "
            "be kept; raise max_cost_ratio, or leave the cap to sequential/1"
        )


def _about_arms(objects: Objects, frozen: Frozen) -> Iterator[str]:
    plan, baseline, case = frozen.plan, frozen.plan.decision.baseline, frozen.plan.cases[0].id

    def given(arm: str) -> object:
        text = None if plan.agent.has_tools else system_prompt(objects, frozen, arm)
        return frozen.start(case, arm), text, setup_of(frozen, arm)

    for arm in () if plan.screens_sections else plan.treatments:
        if given(arm) == given(baseline):
            yield f'arm "{arm}" is identical to the baseline, so it can only end unresolved'
    skills = (skill for key, skill in frozen.inputs.items() if key.startswith("skill:"))
    for name in dict.fromkeys(skill.name for skill in skills if skill.files > 1):
        if not plan.agent.has_tools:
            yield f"skill {name}: an agent without tools gets SKILL.md and no other file"
