"""A stage's prompt is a template: {{prompt}}, a case's {{var}}, or an earlier {{stage}}."""

import re
from collections.abc import Callable, Iterator

_PLACEHOLDER = re.compile(r"\{\{\s*([\w.-]+)\s*\}\}")


def placeholders(template: str) -> list[str]:
    """Return the names that the template asks for."""
    return _PLACEHOLDER.findall(template)


def filled(template: str, value_of: Callable[[str], str]) -> Iterator[str]:
    """Yield the prompt in pieces. It takes one pass, so that braces in a value stay text."""
    for index, piece in enumerate(_PLACEHOLDER.split(template)):
        yield value_of(piece) if index % 2 else piece
