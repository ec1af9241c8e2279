"""Writes the plan.toml for a skill's folder: from its evals, or as a starter."""

import os
import shlex
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from governor.analysis.rules.sequential_1 import default_rounds
from governor.formats.skill_md import parse_skill
from governor.model.agent import Prices
from governor.model.agent_kinds import AGENT_KINDS
from governor.model.cases import Case, Check, Skill
from governor.model.codec import Struct
from governor.model.errors import InputError
from governor.model.plan import SEQUENTIAL, Plan
from governor.model.skill_md import SKILL_FILE
from governor.model.text import one_line
from governor.plans.earlier_version import existed_at, move_since, same_at
from governor.plans.flags import PlanFlags
from governor.plans.subjects import AuditSubject, is_subject, subject_of
from governor.seal.files import read_text
from governor.suites.evals_json import EVALS_FILE
from governor.suites.find import find_suite, read_suite
from governor.suites.suite import Suite

_PREVIOUS = "previous"

_REPEATS = 3
_STARTER = [
    Case(
        "needs-the-skill",
        "TODO: a task that the agent gets wrong without the skill.",
        tags=("needs-skill",),
        checks=(Check(contains="TODO: text that only a right answer has"),),
    ),
    Case(
        "trap",
        "TODO: a task that looks alike, where following the skill would do harm.",
        checks=(Check(regex="TODO: a pattern that a right answer matches"),),
        trap="TODO: the mistake that this case invites",
    ),
]


def gateway(kind: str) -> str | None:
    """The endpoint that this shell uses. Trials get no such variable, so the plan must say it."""
    variable = AGENT_KINDS[kind].gateway if kind in AGENT_KINDS else None
    return os.environ.get(variable or "") or None


def earlier_versions(plan: Plan) -> tuple[Skill, ...]:
    """The skills of the arm that `against` adds."""
    return plan.arms[_PREVIOUS].skill_sources if _PREVIOUS in plan.arms else ()


def is_gate(plan: Plan) -> bool:
    """Whether the skill is compared directly with its earlier version."""
    return plan.decision.baseline == _PREVIOUS


class SkillPlan(NamedTuple):
    """`lost` names the cases that are left out for lack of a file."""

    text: str
    warnings: tuple[str, ...]
    lost: tuple[str, ...]
    is_starter: bool


def skill_plan(skill: Path, base: Path, choices: PlanFlags, to_edit: bool = False) -> SkillPlan:
    """Its paths start from `base`. Only a plan `to_edit` may be a starter, or run a suite's scripts."""
    if is_subject(skill):
        subject, suite = subject_of(skill, choices, scripts=to_edit)
        return _planned(subject.folder, base, choices, suite, [*suite.warnings], subject)
    search = None if choices.evals else find_suite(skill)
    if search and search.path is None:
        if not to_edit:
            raise InputError(
                f"{skill}: {search.failure}. `governor init {shlex.quote(str(skill))}` writes a "
                "plan to fill in, and with --draft-evals has an agent propose the cases"
            )
        lead = "this plan is only a starter, so write its cases, or have --draft-evals propose some"
        return _planned(skill, base, choices, None, [f"{lead}: {search.failure}"])
    path = search.path if search and search.path else Path(choices.evals or "")
    name = parse_skill(read_text(skill / SKILL_FILE), skill.resolve().name).name
    suite = read_suite(skill, name, path, scripts=to_edit)
    found = [f"the cases come from {suite.label}"] if search and suite.label[:2] == ".." else []
    passed = search.passed if search else ()
    return _planned(skill, base, choices, suite, [*found, *passed, *suite.warnings])


def starter_plan(skill: Path, choices: PlanFlags) -> str:
    return _planned(skill, skill, choices, None, []).text


def _planned(
    skill: Path,
    base: Path,
    choices: PlanFlags,
    evals: Suite | None,
    warnings: list[str],
    subject: AuditSubject | None = None,
) -> SkillPlan:
    """A `subject` takes the skill's place."""
    text = subject or parse_skill(read_text(skill / SKILL_FILE), skill.resolve().name)
    place = os.path.relpath(skill.resolve(), base.resolve())
    cases = evals.cases if evals else _STARTER
    bare = [case.id for case in cases if case.scored and not case.checks and not case.checklist]
    compared = len(bare) == sum(case.scored for case in cases)
    if bare and not compared:
        cases = [replace(case, scored=False) if case.id in bare else case for case in cases]
        label = evals.label if evals else EVALS_FILE
        warnings.append(f"{label}: with nothing to check, these are not scored: {', '.join(bare)}")
    if bare and compared:
        warnings.append("no case has a check, so a judge says which of two answers is better")
    judged = any(case.checklist for case in cases) or (compared and bool(bare))
    agent, scored = _agent(choices), sum(case.scored for case in cases)
    # Cases that only measure activation have no score for a rule to look at.
    sequential = choices.sequential and (scored > 0 or choices.rule is not None)
    against, own_files = choices.against, evals.skill_files if evals else {}
    if against is not None and not existed_at(skill, against):
        warnings = [
            *warnings,
            f"{text.name} is new since {against}, so it is compared with no skill",
        ]
        against = None
    elif against is not None and (old := move_since(skill, against)):
        warnings = [
            *warnings,
            f"{text.name} is compared with {old} at {against}, which it replaces",
        ]
    gate = against if choices.goal == "not-worse" else None
    claim = f"With {text.name}, the agent does better on these cases."
    if gate is not None:
        claim = f"On these cases, {text.name} is not worse than it was at {gate}."
        listed, own_files = own_files, same_at(skill, gate, own_files)
        if edited := ", ".join(sorted(listed.keys() - own_files.keys())):
            warnings.append(f"each version has its own {edited} only inside its skill's folder")
    lines = [
        f"# Does {text.name} earn its cost? Edit this, then run `governor audit` on it.",
        "# Paths start from this file's folder.",
        *(f"# Note: {one_line(warning)}" for warning in warnings),
        *_assignments({"name": text.name}),
        "# Say what the skill should improve, before you see any output.",
        *_assignments({"claim": claim}),
        "# The most rounds. The run stops as soon as the answer is clear."
        if sequential
        else "# Each case runs this often in each arm. More repeats detect smaller effects.",
        f"repeats = {choices.repeats or (default_rounds(scored) if sequential else _REPEATS)}",
        "\n[agent]  # kind: local, chat, codex, claude, opencode or command",
        *_assignments(agent),
        _prices(choices.prices),
    ]
    if judged:
        lines.append("\n[judge]  # Judges the outputs blind. Without this table, a person does.")
        model = choices.judge_model or choices.model
        lines += _assignments(agent | {"model": model})
        if prices := choices.judge_prices or (choices.prices if model == choices.model else None):
            lines.append(_prices(prices))
    source: object = place
    if evals and evals.label != EVALS_FILE and evals.answers:
        answers = [os.path.relpath(each, base.resolve()) for each in evals.answers]
        source = {"path": place, "evals": answers if answers[1:] else answers[0]}
    forced = ["force_load = true"] if choices.force_load else []
    files = [*_assignments({"files": _from(place, own_files) or None})]
    current = ["\n[arms.skill]", *_assignments({"skills": [source]}), *forced, *files]
    previous = [
        f"\n[arms.{_PREVIOUS}]  # The skill as it was at that revision.",
        *_assignments({"skills": [{"path": place, "rev": against}]} if against else {}),
        *forced,
    ]
    if subject and subject.files:
        shared = _from(place, own_files)  # What the cases list is no part of the instructions.
        lines += ["\n[arms.baseline]", *files, f"\n[arms.{subject.arm}]"]
        lines += _assignments({"files": shared | _from(place, subject.files)})
    elif subject:
        lines += ["\n[arms.baseline]", f"\n[arms.{subject.arm}]"]
        lines += [*_assignments({"plugins": [source]}), *files]
    elif gate is not None:
        lines += [*previous, *files, *current]
    else:
        lines += ["\n[arms.baseline]", *current, *(previous if against else ())]
    lines += [
        "\n[decision]",
        *_assignments({"baseline": None if gate is None else _PREVIOUS}),
        *_decision(choices, sequential, checked=not judged),
        "\n[budget]",
        "# max_tokens = 2_000_000",
        "# max_usd = 5.0" if choices.max_usd is None else f"max_usd = {choices.max_usd}",
        *_assignments({"max_calls": choices.max_calls}),
        "call_seconds = 1800",
    ]
    named = {"approvers": list(choices.approver) or None, "runner": choices.runner}
    if approval := list(_assignments(named | {"witness": choices.witness})):
        lines += ["\n[approval]", *approval]
    for case in cases:
        placed = replace(case, files=_from(place, case.files))
        lines += ["\n[[cases]]", *_assignments(_given(placed))]
    lost = tuple(evals.lost if evals else ())
    return SkillPlan("\n".join(lines) + "\n", tuple(warnings), lost, evals is None)


def _prices(prices: Prices | None) -> str:
    example = Prices(*map(Decimal, ("3", "15", "0.3", "3.75")))
    listed = ", ".join(f"{name} = {usd}" for name, usd in _given(prices or example).items())
    return f"{'' if prices else '# '}prices = {{ {listed} }}  # $ per million"


def _decision(choices: PlanFlags, sequential: bool, checked: bool) -> Iterator[str]:
    """`checked` is whether automatic checks give the whole score."""
    if sequential:
        yield from _assignments({"rule": SEQUENTIAL})
        yield f'goal = "{choices.goal or "better"}"  # better, cheaper or not-worse'
        if checked:
            yield 'score = "mean"  # the share of a trial\'s checks that pass'
    elif choices.goal not in (None, "better"):
        raise InputError(f"--goal {choices.goal} needs the rule {SEQUENTIAL}, and a scored case")
    else:
        yield from _assignments({"rule": choices.rule})
    yield from _assignments({"cost": choices.cost})
    margin = "0.10" if choices.margin is None else choices.margin
    yield f"margin = {margin}          # the smallest gain in score that is worth having"
    if sequential and choices.max_cost_ratio is None:
        yield "# max_cost_ratio = 3  # a fixed cap; without one, each 10 points gained allow 1× more"
    else:
        cap = "1.25" if choices.max_cost_ratio is None else choices.max_cost_ratio
        yield f"max_cost_ratio = {cap}  # the most that a kept skill may cost, against the baseline"


def starter_text_in(case: Case) -> str | None:
    """The first of the starter's placeholders that this case still holds."""
    own = list(_texts(case))
    placeholders = (text for starter in _STARTER for text in _texts(starter))
    found = (text for text in placeholders if any(text.rstrip(".") in each for each in own))
    return next(found, "TODO" if (case.prompt or "").strip(" \n:.") == "TODO" else None)


def _texts(case: Case) -> Iterator[str]:
    checks = (check.contains or check.regex or check.equals for check in case.checks)
    return filter(None, (case.prompt, *checks, case.trap))


def _from(place: str, files: Mapping[str, str]) -> dict[str, str]:
    return {dest: os.path.normpath(os.path.join(place, src)) for dest, src in files.items()}


def _agent(choices: PlanFlags) -> dict[str, object]:
    kind = choices.agent or "local"
    base_url = choices.base_url or gateway(kind)
    traits = AGENT_KINDS[kind]
    if traits.runs_command:
        raise InputError("a command agent needs a plan; `governor init` writes one to edit")
    if not traits.embedded and not choices.model:
        raise InputError(f"--agent {kind} needs --model")
    if "base_url" in traits.needs and not base_url:
        raise InputError(f"--agent {kind} needs --base-url")
    return {
        "kind": kind,
        "model": choices.model,
        "reasoning": choices.reasoning,
        "base_url": base_url,
        "api_key_env": choices.api_key_env,
        "temperature": 0.3 if traits.embedded else None,
    }


def _given(struct: Struct) -> dict[str, object]:
    """The fields that are not at their defaults, as plain data."""
    values: dict[str, object] = {}
    for field in msgspec.structs.fields(struct):
        if (value := getattr(struct, field.name)) in (field.default, {}):
            continue
        if field.name in ("weight", "threshold"):
            value = int(value) if value == int(value) else float(value)
        if isinstance(value, tuple):
            value = [_given(each) if isinstance(each, Struct) else each for each in value]
        values[field.name] = value
    return values


def _assignments(table: Mapping[str, object]) -> Iterator[str]:
    """Tables are written inline, so that each value stays under its own header and comment."""
    import tomlkit.items  # `run` need not load it.

    inline = tomlkit.inline_table()
    inline.update({key: value for key, value in table.items() if value is not None})
    for key in inline:
        value = tomlkit.item(inline.item(key))
        if isinstance(value, tomlkit.items.Array):
            value.multiline(key in ("checks", "checklist"))
        yield f"{key} = {value.as_string()}"
