"""Turns the graders of `claude plugin eval` into checks that mean the same, or lines for a judge."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from governor.decision.text_checks import match
from governor.model.cases import Check
from governor.model.text import require_inside
from governor.suites.assertions import javascript_pattern
from governor.suites.suite import (
    Caveat,
    Found,
    UnsupportedError,
    Unusable,
    weighted,
)

_COMMON = {"type", "name", "description", "weight", "arm", "body"}
_KEYS = {
    "regex": {"pattern", "flags", "match", "target"},
    "llm": {"criteria", "focus"},
    "file_exists": {"path", "exists"},
    "tool_used": {"tool", "input_match", "min", "max"},
}
_ANOTHER = "another skill"
# With -I, no file that the agent wrote can stand in for a module.
_SEARCH = (
    "import re, sys; text = open(sys.argv[2], encoding='utf-8', errors='replace').read(); "
    "sys.exit({}re.search(sys.argv[1], text))"
)
# Like a shell, it passes hidden folders by, and so the skill's own files.
_GLOB = (
    "import glob, os, sys; "
    "sys.exit(not any(map(os.path.isfile, glob.iglob(sys.argv[1], recursive=True))))"
)

Grader = Mapping[str, object]


def skills_sought(graders: Iterable[Grader], names: set[str]) -> frozenset[str]:
    """Whose use the graders look for. That one skill must stay unused says so only of ours."""
    calls = [g for g in graders if g.get("tool") == "Skill" and g.get("input_match")]
    if any(_is_about(grader, names) for grader in calls):
        return frozenset(names)
    return frozenset(_ANOTHER for grader in calls if grader.get("max") != 0)


def _is_about(grader: Grader, names: set[str]) -> bool:
    if not (pattern := str(grader.get("input_match") or "")):
        return True
    with suppress(UnsupportedError):
        check = Check(regex=javascript_pattern(pattern))
        prefixes = ["", *re.findall(r"[\w-]+:", pattern)[:8], "plugin:"]
        calls = ({"skill": prefix + name} for name in names for prefix in prefixes)
        texts = (json.dumps(call, separators=(",", ":")).encode() for call in calls)
        return any(match(check, [text], seconds=1).passed for text in texts)
    return False


class Graders:
    """`script` and `given` are what fills the workspace before the agent starts.

    `trigger` is what the graders say of the skill's use, and `outputs` the files that a judge reads.
    """

    def __init__(self, names: set[str], script: str, given: Iterable[str]) -> None:
        self._names, self._script, self._given = names, script, list(given)
        self.trigger: bool | None = None
        self.outputs: list[str] = []

    def read(self, grader: Grader) -> Iterator[Found]:
        if (kind := str(grader.get("type") or "")) not in _KEYS:
            yield Unusable(f'the grader "{kind}"' if kind else "a grader without a type")
            return
        try:
            if odd := grader.keys() - _COMMON - _KEYS[kind]:
                raise UnsupportedError(f'the key "{min(odd)}"')
            if kind == "tool_used":
                yield self._use(grader)
                return
            if grader.get("arm") not in (None, "both"):
                raise UnsupportedError(f"arm: {grader['arm']}")
            read = {"regex": _regex, "llm": self._line, "file_exists": self._exists}[kind]
            yield from weighted([read(grader)], grader.get("weight"))
        except UnsupportedError as error:
            yield Unusable(f'the grader "{kind}" with {error}')

    def _use(self, grader: Grader) -> Found:
        if grader.get("tool") != "Skill":
            raise UnsupportedError("a tool other than Skill")
        bounds = grader.get("min", 1), grader.get("max")
        if not _is_about(grader, self._names) or bounds not in ((1, None), (0, 0)):
            raise UnsupportedError("another skill, its arguments, or a count of uses")
        self.trigger = bounds == (1, None)
        return Caveat("a grader of the skill's use is measured as activation, and is not scored")

    def _line(self, grader: Grader) -> Found:
        if not (criteria := str(grader.get("criteria") or grader.get("body") or "").strip()):
            raise UnsupportedError("no criteria")
        if (file := _file(grader.get("focus"))) is None:
            return criteria
        if re.search(r"(?i)\.(png|jpe?g|gif|webp)$", file):
            raise UnsupportedError("an image")
        self.outputs.append(file)
        return f"Of the file {file}: {criteria}"

    def _exists(self, grader: Grader) -> Found:
        """Only a file that the agent made counts, so none that could have been there before."""
        path, wanted = _path(grader.get("path")), grader.get("exists", True)
        is_pattern = re.search(r"[*?\[]", path)
        if not isinstance(wanted, bool) or "{" in path or (is_pattern and path.startswith(".")):
            raise UnsupportedError("a pattern or a value that is not read")
        place = PurePosixPath(path)
        if (is_pattern and (self._script or self._given)) or (
            place.name in self._script or any(map(place.is_relative_to, self._given))
        ):
            raise UnsupportedError("a path that may exist before the agent starts")
        words = ["python3", "-I", "-c", _GLOB] if is_pattern else ["test", "-f"]
        return Check(run=shlex.join([*words, path]), negate=not wanted)


def _regex(grader: Grader) -> Found:
    flags, how = str(grader.get("flags") or ""), str(grader.get("match") or "contains")
    given = grader.get("pattern", grader.get("body"))
    if type(given) not in (str, int, float) or given == "":
        raise UnsupportedError("no pattern")
    pattern, negate = javascript_pattern(str(given), flags), how in ("not_contains", "count:0")
    if not negate and how != "contains":
        pattern = _exactly(pattern, how)
    if (file := _file(grader.get("target"))) is None:
        return Check(regex=pattern, negate=negate, ignore_case="i" in flags)
    pattern = f"(?i){pattern}" if "i" in flags else pattern
    try:
        re.compile(pattern)
    except (re.error, OverflowError):
        raise UnsupportedError("a pattern that cannot be run on a file") from None
    # An absent file fails either way.
    program = _SEARCH.format("None is not " if negate else "not ")
    return Check(run=shlex.join(["python3", "-I", "-c", program, pattern, file]))


def _exactly(pattern: str, how: str) -> str:
    """Takes the leftmost match so many times over, and then finds no other."""
    count = re.fullmatch(r"count:\s*([0-9]{1,2})", how)
    if not count or re.search(r"\(\?[P(]", pattern) or match(Check(regex=pattern), []).passed:
        raise UnsupportedError(f"match: {how}")
    further = rf"[\s\S]*?(?:{pattern})"
    return rf"\A(?>{further}){{{count[1]}}}(?!{further})"


def _file(target: object) -> str | None:
    """None for the last message."""
    if target in (None, "last_message"):
        return None
    if isinstance(target, Mapping) and target.get("source") == "file":
        return _path(target.get("path"))
    raise UnsupportedError(f"the target {target}")


def _path(given: object) -> str:
    try:
        require_inside("path", path := str(given or "").removeprefix("./"))
    except ValueError:
        raise UnsupportedError("a path outside the workspace") from None
    return path
