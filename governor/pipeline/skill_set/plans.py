"""From a folder of skills to a plan for each, or to the reason why one has none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from governor.model.errors import InputError
from governor.model.plan import Plan
from governor.model.skill_md import SKILL_FILE
from governor.model.skill_set import Limits, Member
from governor.model.text import one_line
from governor.plans.discovery import FoundSkill, changed_since, find_skills
from governor.plans.earlier_version import require_kept_evals
from governor.plans.flags import PlanFlags
from governor.plans.load import LoadedPlan, PlanSource, load, require_able_judge, why_no_audit
from governor.plans.price_list import with_list_prices
from governor.report.paths import pathless
from governor.runner.gate import UNEDITED, is_unedited
from governor.verifier.index import Index


@dataclass
class Planned:
    """A skill is in `plans` if it can be audited, and in `members` once it has a run or a reason."""

    asked: Limits
    found: dict[str, FoundSkill]
    plans: dict[str, LoadedPlan] = field(default_factory=dict)
    members: dict[str, Member] = field(default_factory=dict)

    def enter(self, name: str, **facts: object) -> None:
        skill = self.found[name]
        sizes = skill.description_bytes, skill.body_bytes
        self.members[name] = replace(Member(skill.path, *sizes, skipped="broken"), **facts)

    @contextmanager
    def excusing(self, name: str) -> Iterator[None]:
        """What is wrong with one skill becomes its row."""
        try:
            yield
        except InputError as error:
            self.plans.pop(name, None)
            self.enter(name, detail=_shown(str(error)))


def plan_skills(
    folder: Path,
    output: Path,
    choices: PlanFlags,
    since: str | None,
    index: Index | None,
    attended: bool,
) -> Planned:
    """The limits are the set's, so no skill's plan holds them, and a new budget changes no plan."""
    if choices.evals is not None:
        raise InputError("--evals names one skill's cases, so it goes with that skill's folder")
    try:
        asked = Limits(choices.max_usd, choices.max_calls)
    except ValueError as error:
        raise InputError(str(error)) from None
    known = (
        {name: own.path for name, own in index.latest.skills.items()}
        if index and index.sets
        else {}
    )
    if not (found := find_skills(folder, known)):
        raise InputError(f"there is no {SKILL_FILE} in or under {folder}")
    for skill in found.values():
        if output.resolve().is_relative_to(skill.folder.resolve()) and skill.path != ".":
            raise InputError(f"{output} is inside {skill.folder}; choose an --output outside it")
    planned = Planned(asked, found if since is None else changed_since(found, folder, since))
    flags = replace(choices, max_usd=None, max_calls=None)
    for name, skill in planned.found.items():
        with planned.excusing(name):
            reason = why_no_audit(skill.folder, flags)
            if reason is not None:
                if flags.against is not None:
                    require_kept_evals(skill.folder, skill.name, flags.against)
                planned.enter(name, skipped="no-evals", detail=_shown(reason))
                continue
            loaded = load(PlanSource(str(skill.folder), flags), attended)
            require_able_judge(loaded)
            require_prices(loaded.plan, asked)
            if is_unedited(loaded, output / name):
                planned.enter(name, skipped="unedited", detail=UNEDITED)
            else:
                planned.plans[name] = loaded
    return planned


def _shown(reason: str) -> str:
    return one_line(pathless(reason), 600)


def require_prices(plan: Plan, limits: Limits) -> None:
    """A limit in dollars cannot be kept for an agent whose calls have no price."""
    if limits.max_usd is not None:
        with_list_prices(replace(plan, budget=limits.budget))
