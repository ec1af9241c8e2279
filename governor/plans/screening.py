"""Turns the audit of one skill into the screening of its sections."""

from pathlib import Path

from msgspec.structs import replace

from governor.analysis.rules.sequential_1 import default_rounds
from governor.decision.slimming import inputs_for, lines_of, variants
from governor.decision.starts import recipe_of
from governor.formats.sections import sections_of
from governor.model.cases import Arm
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.model.plan import SEQUENTIAL, Plan
from governor.model.skill_md import SKILL_FILE
from governor.model.slim import FULL, MOST_SECTIONS, Slim
from governor.model.study import Analysis
from governor.model.text import as_text, counted
from governor.plans.load import LoadedPlan, PlanSource, load
from governor.plans.plan_toml import completed
from governor.seal.store import Batch
from governor.seal.tree import lookup, walk


def load_for_slim(recipe: PlanSource, attended: bool) -> LoadedPlan:
    """The skill's ordinary audit. Frozen as that, no copy of the skill reaches a variant."""
    choices = recipe.choices
    if choices.against is not None:
        raise InputError("slim compares with the skill as it is now, so it takes no --against")
    if choices.goal not in (None, "not-worse") or choices.rule not in (None, SEQUENTIAL):
        raise InputError(f"slim confirms by {SEQUENTIAL} with the goal not-worse, and no other")
    loaded = load(recipe, attended)
    if loaded.file is None:
        loaded = load(replace(recipe, choices=replace(choices, goal="not-worse")), attended)
    plan, where = loaded.plan, loaded.file or Path(recipe.path)
    counts = [len(plan.arms[arm].skills) for arm in (plan.decision.baseline, *plan.treatments)]
    if counts != [0, 1]:
        raise InputError(f"{where}: slim needs a baseline without skills, and one arm with one")
    arm = plan.arms[plan.treatments[0]]
    if arm != Arm(arm.skills, arm.files, arm.force_load, arm.stages):
        raise InputError(f"{where}: for slim, the arm adds a skill and files, and nothing else")
    if plan.approval.runner is not None:
        raise InputError(f"{where}: slim registers its own second run, so it takes no runner")
    if not plan.scored_cases or plan.decision.score == "preference" or plan.people_score:
        raise InputError(
            f"{where}: slim needs cases with assertions, which a check or the judge can score"
        )
    return loaded


def screening_of(batch: Batch, audit: Frozen) -> tuple[Frozen, list[str]]:
    """With warnings."""
    plan, [name] = audit.plan, audit.plan.treatments
    [skill] = audit.skills(name)
    sections = tuple(sections_of(as_text(b"".join(lines_of(batch, skill)), SKILL_FILE)))
    if not 2 <= len(sections) <= MOST_SECTIONS:
        raise InputError(
            f"{skill.name}: its {SKILL_FILE} has {counted(len(sections), 'section')}, and slim "
            f"takes 2 to {MOST_SECTIONS}; "
            + ("put some under a common heading" if sections[1:] else "give its parts headings")
        )
    full, copies = plan.arms[name], _copies(batch, audit, name)
    full = replace(full, files={to: path for to, path in full.files.items() if to not in copies})
    rule = replace(
        plan.decision,
        baseline=FULL,
        rule=SEQUENTIAL,
        goal="not-worse",
        narrow_to=(),
        generalize=False,
        stop_early=None,
    )
    rounds = plan.repeats if plan.decision.sequential else default_rounds(len(plan.scored_cases))
    try:
        screening = replace(
            plan,
            claim=f"On these cases, {skill.name} is not worse without the sections that seem idle.",
            predictions=(),
            hypotheses=(),
            analysis=Analysis(),
            arms=variants(full, sections),
            repeats=1,
            decision=rule,
            slim=Slim(sections, rounds),
        )
        screening = completed(screening)
    except ValueError as error:
        raise InputError(f"{skill.name}: {error}") from None
    warnings = [f"{to} is left out of the trials, since it is the whole skill" for to in copies]
    return frozen_from(batch, audit, screening), warnings


def frozen_from(batch: Batch, source: Frozen, plan: Plan) -> Frozen:
    """From what the source froze, and not from the files as they are now."""
    frozen = Frozen(plan, inputs_for(batch, source, plan))
    starts = {
        f"{case.id}/{arm}": recipe_of(batch, frozen, case, arm).build(batch)
        for arm in plan.arms
        for case in plan.cases
    }
    return replace(frozen, starts=starts)


def _copies(batch: Batch, audit: Frozen, arm: str) -> list[str]:
    """The arm's files that would hand each variant the sections that it lacks."""
    main, copies = lookup(batch, audit.skills(arm)[0].digest, SKILL_FILE), []
    for place, source in audit.plan.arms[arm].files.items():
        given = audit.input("file", source)
        inner = (entry.digest for _, entry in walk(batch, given.digest)) if given.tree else ()
        if main and main.digest in (given.digest, *inner):
            copies.append(place)
    return copies
