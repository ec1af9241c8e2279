"""The leak scan of format 2: removes self-reference, replaces what is left, and flags the rest."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from governor.model.frozen import Frozen
from governor.model.review import MASK, Leak
from governor.model.skill_md import SKILL_FILE, body_of
from governor.packets.added_terms import (
    KINDS,
    MCP_TOOLS,
    PLUGIN_PATHS,
    added_names,
    differing_models,
)
from governor.packets.leaks import SKILL_PATHS, LeakScan, arm_files, bounded, longest_first
from governor.seal.store import Objects

STAND_IN = "notes"
_GENERIC = r"\b(?:the|this|my) (?:provided |available |relevant |loaded )?skill\b"
_ANY_SKILL = r"\b(?:a|no|any) (?:\w+ )?skills?\b"
_NEVER = re.compile("(?!)")
_TITLE = re.compile(r"^# +(.*\w)", re.MULTILINE)
_EXTENSION = re.compile(r"(?<=\w)\.[A-Za-z]{1,5}$")

Action = Literal["masked", "flagged", "removed"]


class MaskPatterns(NamedTuple):
    """For one item. `references` also finds "the skill", in a group of that name."""

    paths: re.Pattern[str]
    names: re.Pattern[str]
    references: re.Pattern[str]
    words: frozenset[str]

    def may_be_in(self, text: str) -> bool:
        """Far quicker than the patterns: each term has one of `words`."""
        return any(map(text.lower().__contains__, self.words))


NO_TERMS = MaskPatterns(_NEVER, _NEVER, _NEVER, frozenset())
"""For a reader who knows the arms."""


class Cleaner:
    """Cleans the texts of one trial. `marked`: a replaced term shows as the mask."""

    def __init__(self, terms: MaskPatterns, marked: bool) -> None:
        self.terms, self._marked = terms, marked
        self.found: Counter[tuple[Action, str]] = Counter()

    @property
    def replaced(self) -> list[str]:
        return [text for action, text in self.found if action == "masked"]

    def note(self, action: Action, text: str) -> None:
        self.found[action, text[:200]] += 1

    def name(self, text: str) -> str:
        """For a path or a command, which has no sentences."""
        return self.terms.names.sub(self._replace, text) if self.terms.may_be_in(text) else text

    def line(self, text: str) -> str:
        def left(found: re.Match[str]) -> str:
            return found[0] if found["generic"] else self.name(found[0])

        def removed(words: str) -> None:
            self.note("removed", words)

        if not self.terms.may_be_in(text):
            return text
        # Its patterns are slow to compile, and most commands never need them.
        from governor.packets.self_reference import without_self_reference

        body = text.partition("\n")[0].rstrip("\r")
        kept = without_self_reference(body, self.terms.references, removed, left)
        return self.name(kept) + text[len(body) :]

    def text(self, text: str) -> str:
        return self._by_line(text, self.line)

    def thinned(self, text: str, before: str) -> str:
        """For a diff, which cleans the rest: only takes out the new lines that `text` would."""
        if not self.terms.may_be_in(text):
            return text
        old, probe = set(before.splitlines(keepends=True)), Cleaner(self.terms, self._marked)

        def if_emptied(line: str) -> str:
            return self.line(line) if line not in old and _is_empty(probe.line(line)) else line

        return self._by_line(text, if_emptied)

    def _by_line(self, text: str, cleaned: Callable[[str], str]) -> str:
        """A line that only spoke of the skill goes, and so does the gap that it would leave."""
        if not self.terms.may_be_in(text):
            return text
        kept, dropped = list[str](), False
        for line in text.splitlines(keepends=True):
            clean = cleaned(line)
            if clean != line and _is_empty(clean):
                dropped = True
            elif line.strip() or not dropped or (kept and kept[-1].strip()):
                kept.append(clean)
                dropped = False
        return "".join(kept).rstrip() + "\n" if dropped and kept else "".join(kept)

    def _replace(self, found: re.Match[str]) -> str:
        self.note("masked", found[0])
        extension = _EXTENSION.search(found[0])
        return MASK if self._marked else STAND_IN + (extension[0] if extension else "")


class BlindScan(LeakScan):
    def __init__(self, objects: Objects, frozen: Frozen) -> None:
        super().__init__(objects, frozen)
        arms = frozen.plan.arms
        self._skills = {arm: {s.name for s in frozen.skills(arm) if s.name} for arm in arms}
        self._asked = set(frozen.plan.review.mask if frozen.plan.review else ())
        self._titles, hints = set[str](), dict[str, set[str]]()
        self._added, self._models = set[str](), differing_models(frozen)
        for arm in arms:
            skills, added = added_names(objects, frozen, arm)
            self._skills[arm] |= skills
            self._added |= added
            files = list(arm_files(objects, frozen, arm))
            headings = (_TITLE.search(body_of(text)) for path, text in files if path == SKILL_FILE)
            titles = {heading[1][:200] for heading in headings if heading}
            self._titles |= titles
            names = {posixpath.basename(path) for path, _ in files if _EXTENSION.search(path)}
            hints[arm] = titles | names | self._skills[arm] | added
        common = set.intersection(*hints.values())
        self._hints = {arm: sorted(own - common) for arm, own in hints.items()}
        terms = self._paths.union(self._titles, *self._skills.values(), filter(_is_compound, arms))
        terms |= self._added | self._models
        longest = (max(_parts(term.lower()), key=len) for term in terms)
        self._words = frozenset(["skill", *longest, *(["mcp__"] if self._added else [])])
        self._cleaned: list[Leak] = []

    def terms(self, context: str) -> MaskPatterns:
        """`context` is what the case says."""
        paths = [rf"(?<![\w~./-])[~./][\w./-]{{0,200}}?{SKILL_PATHS}", SKILL_PATHS]
        paths += [PLUGIN_PATHS] if self._added else []
        own = [
            re.escape(path)
            for path in longest_first(self._paths - self._asked)
            if re.search("[./]", path) and path not in context
        ]
        paths += [bounded(f"(?:{'|'.join(own)})")] if own else []
        forms = [*paths, *self._added_forms(context), *self._forms(context)]
        forms += (bounded(re.escape(term)) for term in longest_first(self._asked))
        names = "|".join(forms)
        generic = "(?!)" if re.search(r"\bskill", context, re.IGNORECASE) else _GENERIC
        run = rf"(?:{names})(?:[`'\"*]{{0,3}}(?: [`'\"*]{{0,3}}(?:{names})| \(`?(?:{names})`?\)))*"
        return MaskPatterns(
            re.compile("|".join(paths), re.IGNORECASE),
            re.compile(names, re.IGNORECASE),
            re.compile(rf"{run}|(?P<generic>{generic})", re.IGNORECASE),
            self._words,
        )

    def _forms(self, context: str) -> Iterator[str]:
        """Words such as `playwright` or "code review" may be the answer itself, and so count only
        where they name a skill.
        """
        skills = set[str]().union(*self._skills.values())
        for name in longest_first(skills | self._titles):
            spelled = _spelled(name)
            yield from (rf"{spelled}[`'\"*]* skill\b", rf"\bskill:? [`'\"*]*{spelled}")
            if (
                name in skills
                and _is_compound(name)
                and not re.search(spelled, context, re.IGNORECASE)
            ):
                titled = " ".join(map(str.capitalize, _parts(name)))
                joined = "[-_]".join(map(re.escape, _parts(name)))
                yield r"(?:(?<![\w/.])[$/])?" + bounded(rf"(?:{joined}|(?-i:{re.escape(titled)}))")
        for arm in longest_first(self._skills.keys() - skills):
            if _is_compound(arm) and arm.lower() not in context.lower():
                yield bounded(re.escape(arm))

    def _added_forms(self, context: str) -> Iterator[str]:
        """As with a skill, a plain word counts only where it names the server, plugin or subagent."""
        yield from [MCP_TOOLS] if self._added else []
        for name in longest_first(self._added):
            spelled = _spelled(name)
            yield rf"{spelled}[`'\"*]* {KINDS}\b|\b{KINDS}:? [`'\"*]+{spelled}|(?<=_type\": \"){spelled}"
            if (_is_compound(name) or ":" in name) and name.lower() not in context.lower():
                yield bounded(re.escape(name))
        for model in longest_first(self._models):
            if not re.search(_spelled(model), context, re.IGNORECASE):
                yield _spelled(model)

    def keep(self, trial: str, cleaner: Cleaner) -> None:
        self._cleaned += (Leak(trial, *key, count) for key, count in cleaner.found.items())

    def hints(self, arm: str, context: str, text: str, others: Iterable[str]) -> Iterator[str]:
        """The arm's titles, file names and skill names that this text alone holds."""
        known = "\n".join([context, *others])
        lower = text.lower()
        likely = [h for h in self._hints[arm] if max(_parts(h.lower()), key=len) in lower]
        generic = [_GENERIC] if self._skills[arm] else []
        # "No skill covers this" tells the baseline.
        generic += [_ANY_SKILL] if any(self._skills.values()) and "skill" in lower else []
        for hint in [*map(_spelled, likely), *generic]:
            found = re.search(hint, text, re.IGNORECASE)
            if found and not re.search(hint, known, re.IGNORECASE):
                yield found[0]

    def lacking(self, arm: str, arms: Iterable[str]) -> list[str]:
        """Those of these arms that were given something else."""
        return [other for other in arms if self._hints[other] != self._hints[arm]]

    @property
    def leaks(self) -> list[Leak]:
        every = [*super().leaks, *self._cleaned]
        return sorted(every, key=lambda leak: (leak.trial, leak.action, leak.text, leak.count))


def _is_empty(line: str) -> bool:
    return not line.strip(" \t\r\n>#*/_-")


def _parts(name: str) -> list[str]:
    return re.split(r"[-_ ]+", name)


def _spelled(name: str) -> str:
    return bounded(r"[-_ ]?".join(map(re.escape, _parts(name))))


def _is_compound(name: str) -> bool:
    return bool(re.search(r"[^\W_][-_][^\W_]", name))
