"""`slim/1`: the variants that a screening runs, what it chooses, and the confirmation that follows.

`slim` and `verify` share all of it. spec/features.md states it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Literal, TypeVar

from msgspec.structs import replace

from governor.analysis.screening import design, effects, is_kept
from governor.decision.controls import calibration_of
from governor.decision.rows import decided_rows
from governor.decision.soundness import soundness_faults
from governor.model.cases import Arm
from governor.model.errors import EvidenceError
from governor.model.frozen import Frozen, Input
from governor.model.plan import Budget, Plan
from governor.model.skill_md import SKILL_FILE
from governor.model.slim import FULL, SLIM, Section
from governor.seal.memory import Writable
from governor.seal.store import Objects
from governor.seal.tree import FILE, Entry, graft, lookup
from governor.state.run import Run
from governor.state.schedule import Slot

N = TypeVar("N", int, Decimal)

Obstacle = Literal["unsound", "unfinished", "never-activated", "no-scores", "all-kept", "no-budget"]


@dataclass(frozen=True)
class Screened:
    """`worths` has one for each section. With an `obstacle`, no confirmation may follow."""

    worths: tuple[Fraction | None, ...]
    cut: tuple[Section, ...]
    obstacle: Obstacle | None


def variants(full: Arm, sections: tuple[Section, ...]) -> dict[str, Arm]:
    """The screening's arms. The first is the whole skill."""
    return {
        f"variant-{number}" if number else FULL: arm_without(
            full, (section for section, has in zip(sections, row, strict=True) if not has)
        )
        for number, row in enumerate(design(len(sections)))
    }


def arm_without(full: Arm, cut: Iterable[Section]) -> Arm:
    [skill] = full.skill_sources
    return replace(full, skills=(replace(skill, without=tuple(each.lines for each in cut)),))


def screened(run: Run, secret: bytes | None) -> Screened:
    """For a screening that is closed. `secret` is its blinding secret, where it had a judge."""
    plan, rows = run.plan, decided_rows(run, secret)
    assert plan.slim is not None
    sections, controls = plan.slim.sections, calibration_of(run)
    unknown = (None,) * len(sections)
    if any(soundness_faults(run)) or (controls and controls.fault):
        return Screened(unknown, (), "unsound")
    if run.close is None or run.close.reason != "complete":
        return Screened(unknown, (), "unfinished")
    grid = [[rows.row(Slot(case.id, arm, 1)) for arm in plan.arms] for case in plan.scored_cases]
    if {row.loaded for own in grid for row in own} - {None} == {False}:
        return Screened(unknown, (), "never-activated")
    if not any(row.score for own in grid for row in own):
        return Screened(unknown, (), "no-scores")
    worths = tuple(effects(len(sections), ([row.score for row in own] for own in grid)))
    margin = Fraction(plan.decision.margin)
    cut = tuple(s for s, worth in zip(sections, worths, strict=True) if not is_kept(worth, margin))
    if not cut:
        return Screened(worths, cut, "all-kept")
    return Screened(worths, cut, None if budget_left(run) else "no-budget")


def budget_left(run: Run) -> Budget | None:
    """The screening's limits cover both runs. None where they admit no further call."""
    budget, spent = run.plan.budget, run.spending
    seconds = _less(budget.max_seconds, spent.elapsed)
    if spent.obstacle() or (seconds is not None and seconds <= 0):
        return None
    return replace(
        budget,
        max_calls=_less(budget.max_calls, spent.calls),
        max_tokens=_less(budget.max_tokens, int(spent.tokens.charged)),
        max_usd=_less(budget.max_usd, Decimal(spent.usd.charged)),
        max_seconds=seconds,
    )


def _less(limit: N | None, used: N) -> N | None:
    return None if limit is None else limit - used


def confirming(screening: Plan, run_id: str, cut: Iterable[Section], budget: Budget) -> Plan:
    """The confirmation's plan. The screening's fixed all of it but `cut` and what is left to spend."""
    assert screening.slim is not None
    full = screening.arms[FULL]
    return replace(
        screening,
        arms={FULL: full, SLIM: arm_without(full, cut)},
        repeats=screening.slim.repeats,
        budget=budget,
        slim=replace(screening.slim, screening=run_id),
    )


def inputs_for(objects: Writable, source: Frozen, plan: Plan) -> dict[str, Input]:
    """The source's inputs, with each skill that the plan cuts made from the whole one."""
    inputs = {key: given for key, given in source.inputs.items() if not key.startswith("skill:")}
    for skill in (skill for arm in plan.arms.values() for skill in arm.skill_sources):
        given = source.input("skill", replace(skill, without=()).label)
        if skill.without:
            entry, lines = _main(objects, given), lines_of(objects, given)
            for first, last in sorted(skill.without, reverse=True):
                del lines[first - 1 : last]
            text = b"".join(lines)
            shorter = entry._replace(size=len(text), digest=objects.put(text))
            tree = graft(objects, given.digest, {SKILL_FILE.encode(): shorter})
            given = replace(given, digest=tree, size=given.size - entry.size + len(text))
        inputs[f"skill:{skill.label}"] = given
    return inputs


def lines_of(objects: Objects, skill: Input) -> list[bytes]:
    """Those of its SKILL.md, each with its own ending."""
    return objects.read(_main(objects, skill).digest).splitlines(keepends=True)


def _main(objects: Objects, skill: Input) -> Entry:
    entry = lookup(objects, skill.digest, SKILL_FILE)
    if entry is None or entry.kind != FILE:
        raise EvidenceError("malformed", f"the skill {skill.name} has no {SKILL_FILE}")
    return entry
