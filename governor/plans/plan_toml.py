"""Reads plan.toml."""

import tomllib
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

from governor.formats.convert import convert
from governor.model import limits
from governor.model.cases import Arm
from governor.model.errors import InputError
from governor.model.plan_file import PlanFile
from governor.plans.written import WrittenPlan, keys_in, with_default_rule
from governor.seal.user_files import read_text


def read_toml(path: Path) -> dict[str, object]:
    """Return a TOML file's data, with its numbers as decimals.

    A margin of float 0.1 would decide differently.
    """
    text = read_text(path, limits.PLAN_BYTES)
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read_written_plan(path: Path) -> WrittenPlan:
    """Return the plan in a file as it is written there, so that flags can override it."""
    data = read_toml(path)
    if data.keys() & {"decision", "hypotheses"} and not data.keys() & {"arms", "cases"}:
        raise InputError(
            f"{path}: it has no arms or cases, so it suits only `governor import --plan`"
        )
    keys = keys_in(data)
    data.setdefault("name", path.resolve().parent.name)
    decision = data.get("decision", {})
    if isinstance(decision, dict):
        data["decision"] = with_default_rule(decision)
    approval = data.get("approval")
    if isinstance(approval, dict) and type(approval.get("expires")) is date:
        approval["expires"] = datetime.combine(approval["expires"], time(23, 59, 59), UTC)
    try:
        _check_arms(data.get("arms"))
        return WrittenPlan(convert(data, PlanFile), keys)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _check_arms(arms: object) -> None:
    """Check the arms one at a time, because msgspec's errors leave out the keys of a table."""
    if not isinstance(arms, dict):
        return
    for name, arm in arms.items():
        try:
            convert(arm, Arm)
        except ValueError as error:
            raise ValueError(f'arm "{name}": {error}') from None
