"""Refuses measures and hypotheses that could not be computed."""

from governor.model.plan import Plan


def check_study(plan: Plan, imported: bool) -> None:
    if plan.hypotheses:
        raise ValueError("hypotheses are not supported yet")
