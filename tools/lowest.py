"""Prints a pin of each direct dependency at the lowest version that pyproject.toml allows."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def lowest_pin(line: str) -> str:
    """Return the requirement with its lower bound as the only version allowed."""
    requirement = Requirement(line)
    bounds = [each.version for each in requirement.specifier if each.operator == ">="]
    if not bounds:
        raise SystemExit(f"pyproject.toml: give {requirement.name} a lower bound, with >=")
    marker = f"; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}=={bounds[0]}{marker}"


def main() -> None:
    """Print the pins of the package and of every extra that users install."""
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text()
    project = tomllib.loads(text)["project"]
    lines = list(project["dependencies"])
    for name, extra in project["optional-dependencies"].items():
        if name != "dev":
            lines += extra
    for line in lines:
        print(lowest_pin(line))


if __name__ == "__main__":
    main()
