"""A stage's prompt is a template: {{prompt}}, a case's {{var}}, or an earlier {{stage}}."""

import re
from collections.abc import Callable

_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")


def placeholders(template: str) -> list[str]:
    return _PLACEHOLDER.findall(template)


def filled(template: str, value_of: Callable[[str], str]) -> str:
    """One pass, so that braces in a value stay text."""
    return _PLACEHOLDER.sub(lambda found: value_of(found[1]), template)
