"""Says each kind of warning once for a whole set."""

import re
from collections.abc import Iterable, Iterator, Mapping

from governor.model.messages import some

_PARTICULARS = re.compile(r'"[^"]*"|\S*[/\d]\S*')


def folded(warnings: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """Yield one line for each kind of warning, given the warnings of each skill.

    Warnings that differ only in names, numbers and paths are one kind, with the first one's words.
    """
    kinds: dict[str, dict[str, list[str]]] = {}
    for skill, lines in warnings.items():
        for line in lines:
            unnamed = re.sub(rf"\b{re.escape(skill)}\b", "", line)
            kind = _PARTICULARS.sub("", unnamed)
            kinds.setdefault(kind, {}).setdefault(line, []).append(skill)
    for skills_by_line in kinds.values():
        (line, skills), *others = skills_by_line.items()
        text = f"{some(skills)}: {line}"
        if others:
            other_skills = dict.fromkeys(skill for _, names in others for skill in names)
            text += f" (and {len(others):,} like it, in {some(list(other_skills))})"
        yield text
