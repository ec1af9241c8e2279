"""Gets a plan from what the user named: a plan.toml, or a skill's folder with its evals."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from governor.model.codec import Struct
from governor.model.errors import InputError
from governor.model.layout import AnyPath
from governor.model.plan import Plan
from governor.model.skill_md import SKILL_FILE
from governor.plans.flags import PlanFlags
from governor.plans.from_skill import earlier_versions, skill_plan
from governor.plans.plan_toml import completed, parse_plan, read_plan
from governor.plans.subjects import is_subject
from governor.seal.git_witness import fixed_address
from governor.suites.evals_json import EVALS_FILE

PLAN_FILE = "plan.toml"


class PlanSource(Struct, frozen=True):
    """A plan's source. `choices` stand in for the plan where `path` is a skill."""

    path: str
    choices: PlanFlags = PlanFlags()


class LoadedPlan(NamedTuple):
    """`base` is where the plan's relative paths start."""

    plan: Plan
    base: Path
    file: Path | None = None
    recipe: PlanSource | None = None
    warnings: tuple[str, ...] = ()
    aliases: Mapping[str, Path] | None = None


def load(given: AnyPath | PlanSource, attended: bool = False) -> LoadedPlan:
    """Only where someone will read the warning may a case that lacks a file be left out."""
    recipe = given if isinstance(given, PlanSource) else PlanSource(str(given))
    path, model = Path(recipe.path), recipe.choices.model
    is_beyond_plan = replace(recipe.choices, model=None) != PlanFlags()
    chosen = is_beyond_plan or (model is not None and (path / EVALS_FILE).exists())
    recipe = replace(recipe, path=str(path.absolute()))
    if evals := recipe.choices.evals:
        recipe = replace(recipe, choices=replace(recipe.choices, evals=str(Path(evals).absolute())))
    if (subject := subject_at(path)) and (chosen or not (path / PLAN_FILE).exists()):
        folder = subject if subject.is_dir() else subject.parent
        made = skill_plan(subject, folder, recipe.choices)
        if made.lost and not attended:
            raise InputError(
                f"{folder}: {'; '.join(made.lost[:10])}. To go on without, run `governor audit` at "
                "a terminal without --allow-live, or write a plan with `governor init`"
            )
        plan = parse_plan(made.text, folder / EVALS_FILE)
        return LoadedPlan(plan, folder.absolute(), None, recipe, made.warnings)
    file = path / PLAN_FILE if path.is_dir() else path
    if path.is_dir() and not os.path.lexists(file):
        raise InputError(f"{path} holds neither {PLAN_FILE} nor {SKILL_FILE}")
    plan = read_plan(file)
    if is_beyond_plan:
        raise InputError(
            f"{file} fixes its own agent, arms, rule and budget; such flags go with a skill's "
            "folder, and only --model with a plan"
        )
    plan = plan if model is None else _with_model(plan, model, file)
    return LoadedPlan(_with_fixed_witness(plan, file.parent), file.parent.absolute(), file, recipe)


def _with_model(plan: Plan, model: str, file: Path) -> Plan:
    """The judge stays. The plan's prices are those of its own model, so another loses them."""
    if model == plan.agent.model:
        return plan
    try:
        return completed(replace(plan, agent=replace(plan.agent, model=model, prices=None)))
    except ValueError as error:
        raise InputError(f"{file}: with --model {model}: {error}") from None


def _with_fixed_witness(plan: Plan, base: Path) -> Plan:
    if plan.approval.witness is None:
        return plan
    fixed = fixed_address(plan.approval.witness, base)
    return replace(plan, approval=replace(plan.approval, witness=fixed))


def skill_folder(path: Path) -> Path | None:
    folder = path.parent if path.name == SKILL_FILE else path
    return folder if os.path.isfile(folder / SKILL_FILE) else None


def subject_at(path: Path) -> Path | None:
    """What needs no plan: a skill's folder, a plugin's, or a file of instructions."""
    return skill_folder(path) or (path if is_subject(path) else None)


def recipe_like(plan: Plan, given: AnyPath) -> PlanSource:
    """The recipe that makes this plan again from a plan file, or from a skill's folder."""
    path, agent = Path(given), plan.agent
    if subject_at(path) is None or (path / PLAN_FILE).exists():
        return PlanSource(str(path))
    earlier, rule, arms = earlier_versions(plan), plan.decision, plan.arms.values()
    files = (
        each
        for arm in arms
        for skill in (*arm.skill_sources, *arm.plugin_sources)
        for each in skill.answers
    )
    evals, folder = next(files, None), skill_folder(path) or path
    choices = PlanFlags(
        agent=agent.kind,
        model=agent.model,
        reasoning=agent.reasoning,
        base_url=agent.base_url,
        api_key_env=agent.api_key_env,
        judge_model=plan.judge.model if plan.judge else None,
        repeats=plan.repeats,
        against=earlier[0].rev if earlier else None,
        max_usd=plan.budget.max_usd,
        max_calls=plan.budget.max_calls,
        rule=plan.rule,
        goal=rule.goal,
        margin=rule.margin,
        cost=None if rule.cost == "auto" else rule.cost,
        max_cost_ratio=rule.max_cost_ratio,
        force_load=any(arm.force_load for arm in arms),
        evals=str(folder / evals) if evals else None,
        prices=agent.prices,
        judge_prices=plan.judge.prices if plan.judge else None,
        approver=plan.approval.approvers,
        runner=plan.approval.runner,
        witness=plan.approval.witness,
    )
    return PlanSource(str(path), choices)
