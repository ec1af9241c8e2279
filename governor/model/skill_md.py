"""The name and the two parts of a SKILL.md."""

import re

SKILL_FILE = "SKILL.md"
SKILL_PARTS = ("scripts", "references", "assets")
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


def body_of(text: str) -> str:
    """Return the instructions, without the front matter."""
    found = FRONT_MATTER.match(text)
    return text[found.end() :] if found else text
