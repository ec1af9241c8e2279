"""The starting tree of a case in an arm: its workspace, with its files and the arm installed."""

from typing import NamedTuple

from msgspec.structs import replace

from governor.model.cases import Case
from governor.model.frozen import Frozen, Input
from governor.seal.memory import Writable
from governor.seal.tree import EMPTY, FILE, Entry, folder, graft


class TreeRecipe(NamedTuple):
    """A workspace, and the entry to put at each path. Equal recipes give equal trees."""

    root: str
    edits: tuple[tuple[bytes, Entry], ...]

    def build(self, objects: Writable) -> str:
        return graft(objects, self.root, dict(self.edits))


def entry_of(given: Input) -> Entry:
    """Return the tree entry of a frozen file or folder."""
    return folder(given.digest) if given.tree else Entry(FILE, given.mode, given.size, given.digest)


def recipe_of(objects: Writable, frozen: Frozen, case: Case, arm: str) -> TreeRecipe:
    """Return the recipe. At one path, the arm's file wins over the case's, and a skill over both."""
    root = frozen.input("workspace", case.source.label).digest if case.source else EMPTY
    files = {path: frozen.input("case-file", source) for path, source in case.files.items()}
    for path, text in case.texts.items():
        data = text.encode()
        files[path] = Input(objects.put(data), tree=False, size=len(data))
    for path, source in frozen.plan.arms[arm].files.items():
        files[path] = frozen.input("file", source)
    for skill in frozen.skills(arm):
        files[f"{frozen.plan.agent.skills_folder}/{skill.name}"] = skill
    edits = tuple((path.encode(), entry_of(given)) for path, given in files.items())
    return TreeRecipe(root, edits)


def setup_of(frozen: Frozen, name: str) -> object:
    """Return all that an arm's trials get beside their starting trees, by content."""
    arm = frozen.plan.arms[name]
    return (
        replace(frozen.plan.agent_of(name), prices=None, list_prices=None),
        [given.digest for given in (*frozen.plugins(name), *frozen.subagents(name))],
        replace(arm, skills=(), files={}, agent=None, plugins=(), subagents=()),
    )
