"""A plan as a user writes it."""

from msgspec.structs import asdict, replace

from governor.model.cases import Workspace
from governor.model.plan import Plan


class PlanFile(Plan, frozen=True):
    """The contents of plan.toml, where `workspace` and `setup` are defaults for the cases."""

    workspace: str | Workspace | None = None  # type: ignore[assignment]
    setup: str | None = None  # type: ignore[assignment]

    def as_plan(self) -> Plan:
        """Return the plan with the defaults passed on to its cases."""
        skills = [skill for arm in self.arms.values() for skill in arm.skill_sources]
        if self.slim or any(skill.without for skill in skills):
            raise ValueError("slim, and a skill's without, are for `governor slim` to write")
        cases = []
        for case in self.cases:
            workspace = case.workspace or self.workspace
            cases.append(replace(case, workspace=workspace, setup=case.setup or self.setup))
        return Plan(**asdict(replace(self, cases=tuple(cases), workspace=None, setup=None)))
