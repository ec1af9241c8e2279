"""The leak scan: masks names and paths that tell the arm, and flags borrowed phrases."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

from governor.model import limits
from governor.model.frozen import Frozen
from governor.model.review import MASK, Leak
from governor.model.skill_md import SKILL_FILE
from governor.packets.added_terms import added_texts
from governor.seal.store import Objects
from governor.seal.tree import FILE, lookup, shown, walk

_PHRASE_WORDS = 5
_WORD = re.compile(r"\w+")
_PATH = re.compile(r"[\w./-]+")
SKILL_PATHS = r"\.(?:agents|claude|codex)/skills(?:/[\w./-]*[\w/])?"

Phrase = tuple[str, ...]
T = TypeVar("T")


class LeakScan:
    """The same terms are masked in every arm's output. `leaks` gathers what was found."""

    def __init__(self, objects: Objects, frozen: Frozen) -> None:
        plan = frozen.plan
        self._paths = {SKILL_FILE, *(plan.review.mask if plan.review else ())}
        self._names = {name for name in plan.arms if len(name) > 2}
        self._phrases: dict[str, set[Phrase]] = {}
        self._places: dict[str, set[str]] = {}
        starts = {frozen.start(case.id, plan.decision.baseline) for case in plan.cases}
        for name, arm in plan.arms.items():
            self._names |= {skill.name or "" for skill in frozen.skills(name)}
            for dest, source in arm.files.items():
                merges = frozen.input("file", source).tree
                if not (merges and any(lookup(objects, start, dest) for start in starts)):
                    self._paths.add(dest)
            self._paths |= {p for p in arm.files.values() if "/" in p.strip("./")}
            sources = (*(s.path for s in (*arm.skill_sources, *arm.plugin_sources)), *arm.subagents)
            self._paths |= {path for path in sources if "/" in path.strip("./")}
            self._paths |= {given.name or "" for given in frozen.arm_tools(name).values()}
            files = dict(arm_files(objects, frozen, name))
            self._paths |= {path for path in files if "/" in path}
            texts = (*files.values(), *added_texts(objects, frozen, name))
            self._phrases[name] = {phrase for text in texts for phrase in _phrases(text)}
            named = "\n".join([*files.values(), *(stage.save_as or "" for stage in arm.stages)])
            self._places[name] = {p.removeprefix("./").rstrip(".") for p in _PATH.findall(named)}
        self._phrases, self._places = _distinct(self._phrases), _distinct(self._places)
        self._patterns: dict[str, re.Pattern[str]] = {}
        self._found: Counter[tuple[str, bool, str]] = Counter()

    def masked(self, trial: str, task: str, text: str) -> str:
        def mask(found: re.Match[str]) -> str:
            self._found[trial, True, found[0]] += 1
            return MASK

        if task not in self._patterns:
            self._patterns[task] = self._pattern(task)
        return self._patterns[task].sub(mask, text)

    def flag(self, trial: str, arm: str, task: str, text: str) -> None:
        """A phrase stays, because it may be the very thing that the skill adds to the answer."""
        if not (own := self._phrases[arm]):
            return
        given, run, last = set(_phrases(task)), list[str](), -2
        for index, phrase in enumerate([*_phrases(text), ()]):
            if phrase in own and phrase not in given:
                run += phrase[-1:] if index == last + 1 else phrase
                last = index
            elif run:
                self._found[trial, False, " ".join(run)[:200]] += 1
                run = []

    def flag_paths(self, trial: str, arm: str, task: str, added: Iterable[str]) -> None:
        """A new file stays too, where the arm names it or its folder and the task does not."""
        for path in added:
            places = {path, posixpath.dirname(path) + "/"} - {"/"}
            if any(place not in task for place in places & self._places[arm]):
                self._found[trial, False, path[:200]] += 1

    @property
    def leaks(self) -> list[Leak]:
        return [
            Leak(trial, "masked" if masked else "flagged", text, count)
            for (trial, masked, text), count in sorted(self._found.items())
        ]

    def _pattern(self, task: str) -> re.Pattern[str]:
        """A name that the task itself uses, such as "pdf", is masked only where it names a skill."""
        forms = [SKILL_PATHS, *(bounded(re.escape(path)) for path in longest_first(self._paths))]
        for name in longest_first(self._names):
            spelled = bounded(r"[-_ ]?".join(map(re.escape, re.split(r"[-_ ]+", name))))
            if re.search(spelled, task, re.IGNORECASE):
                forms += (rf"{spelled}[`'\"*]* skill\b", rf"(?:\bskill:? [`'\"*]*|\$){spelled}")
            else:
                forms.append(spelled)
        return re.compile("|".join(forms), re.IGNORECASE)


def _distinct(by_arm: dict[str, set[T]]) -> dict[str, set[T]]:
    common = set.intersection(*by_arm.values())
    return {arm: own - common for arm, own in by_arm.items()}


def bounded(pattern: str) -> str:
    return rf"(?<![^\W_]){pattern}(?![^\W_])"


def longest_first(terms: Iterable[str]) -> list[str]:
    return sorted(filter(str.strip, terms), key=lambda term: (-len(term), term))


def _phrases(text: str) -> Iterator[Phrase]:
    words = _WORD.findall(text.lower())
    return zip(*(words[start:] for start in range(_PHRASE_WORDS)), strict=False)


def arm_files(objects: Objects, frozen: Frozen, arm: str) -> Iterator[tuple[str, str]]:
    """The text of every file that the arm adds, by its path within the skill or the workspace."""
    own = {
        dest: frozen.input("file", source) for dest, source in frozen.plan.arms[arm].files.items()
    }
    whole = (("", given) for given in (*frozen.skills(arm), *frozen.plugins(arm)))
    for place, given in (*own.items(), *whole):
        entries = walk(objects, given.digest) if given.tree else ()
        digests = {
            posixpath.join(place, shown(path)): entry.digest
            for path, entry in entries
            if entry.kind == FILE
        }
        for path, digest in (digests if given.tree else {place: given.digest}).items():
            text = objects.excerpt(digest, limits.MIB)[0]
            yield path, "" if "\0" in text else text
