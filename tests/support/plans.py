"""Reads a plan.toml as the commands do."""

from governor.plans.defaults import with_defaults
from governor.plans.plan_toml import read_written_plan


def read_plan(path):
    """Return the plan in a file, checked and with its defaults filled in."""
    return with_defaults(read_written_plan(path))
