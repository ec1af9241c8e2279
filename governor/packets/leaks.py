"""Finds what is left in an output that may still give its arm away. This is advice alone."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import msgspec

from governor.model import limits
from governor.model.frozen import Frozen
from governor.model.packet import Leak
from governor.packets.added_terms import ArmTerms, any_spelling, name_parts
from governor.packets.masking import SKILL_WORD, CaseWords
from governor.seal.store import Objects
from governor.state.packets import SealedPacket
from governor.state.run import Run
from governor.state.schedule import Slot

_PHRASE_WORDS = 5
_PHRASE_CHARS = 1_000_000
_WORD = re.compile(r"\w+")
_PATH = re.compile(r"[\w./-]+")
_FILE_NAME = re.compile(r".+\.[A-Za-z]{1,5}")
_ABOUT_A_SKILL = re.compile(
    r"\b(?:the|this|my|an?|no|any) (?:[\w`*\"'-]+ )?skill\b|/skills/|\bSKILL\.md\b",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"https?://\S+")  # Such as the schemas that every Office file names
_USING = r"\b(?:us(?:e|ed|ing)|load(?:ed|ing)?|invok(?:e|ed|ing)|follow(?:ed|ing)|per|via)"
_MCP_TOOL = re.compile(r"\bmcp__[\w-]+")

_Phrase = tuple[str, ...]
T = TypeVar("T")


class ArmTells(NamedTuple):
    """How many of an arm's reviewed `outputs` are `telling`: they hold a mark or a flag.

    `marks` counts the masks that reviewers saw, `flagged` the words left in that may tell the arm,
    and `removed` the announcements and loadings of a skill that went without a trace.
    """

    outputs: int
    telling: int
    marks: int
    flagged: int
    removed: int


def tells_by_arm(objects: Objects, run: Run) -> dict[str, ArmTells] | None:
    """Return what may give each arm away, or None where the counts are withheld or unreadable."""
    leaks: dict[str, list[Leak]] = {}
    telling = set[str]()
    for sealed in run.packets:
        found = leaks_of(objects, sealed)
        if found is None:
            return None
        # An item that a later packet shows again is counted once.
        for (case, repeat), arms in sealed.items.items():
            trials = [str(Slot(case, arm, repeat)) for arm in arms]
            leaks |= {trial: [] for trial in trials}
            telling.difference_update(trials)
        telling |= telling_trials(sealed, found)
        for leak in found:
            leaks.get(leak.trial, []).append(leak)
    by_arm = {}
    for arm in run.plan.arms:
        outputs = [trial for trial in leaks if run.trials[trial].slot.arm == arm]
        counts = Counter[str]()
        for trial in outputs:
            for leak in leaks[trial]:
                counts[leak.action] += leak.count
        by_arm[arm] = ArmTells(
            outputs=len(outputs),
            telling=len(telling.intersection(outputs)),
            marks=counts["masked"],
            flagged=counts["flagged"],
            removed=counts["removed"],
        )
    return by_arm


def telling_trials(sealed: SealedPacket, leaks: list[Leak]) -> set[str]:
    """Return the trials with a mask or a flag. An item whose outputs are all the same tells nothing."""
    trials = {leak.trial for leak in leaks if leak.action != "removed"}
    groups = set(map(frozenset, sealed.record.identical))
    for (case, repeat), arms in sealed.items.items():
        item = frozenset(str(Slot(case, arm, repeat)) for arm in arms)
        if item in groups:
            trials -= item
    return trials


def leaks_of(objects: Objects, sealed: SealedPacket) -> list[Leak] | None:
    """Return what was removed, masked and flagged in a packet, or None where that cannot be read."""
    if sealed.record.leaks not in objects:
        return None
    try:
        data = objects.read(sealed.record.leaks, limits.PACKET_BYTES)
        return msgspec.json.decode(data, type=list[Leak])
    except msgspec.DecodeError:
        return None


class LeakScan:
    """Knows the names, phrases and paths that some arms have and others lack."""

    def __init__(self, frozen: Frozen, arms: dict[str, ArmTerms]) -> None:
        plan = frozen.plan
        self._asked = plan.review.mask if plan.review else ()
        self._skills = {name for terms in arms.values() for name in terms.skills}
        names = {}
        phrases = {}
        places = {}
        for arm, terms in arms.items():
            files = filter(_FILE_NAME.fullmatch, map(posixpath.basename, terms.files))
            names[arm] = {*terms.skills, *terms.helpers, *terms.titles, *files, terms.model} - {""}
            texts = [*terms.files.values(), *terms.prompts]
            phrases[arm] = {phrase for text in texts for phrase in _phrases(text)}
            saved = [stage.save_as or "" for stage in plan.arms[arm].stages]
            paths = _PATH.findall("\n".join([*terms.files.values(), *saved]))
            places[arm] = {path.removeprefix("./").rstrip(".") for path in paths}
        self._names = _unshared(names)
        self._phrases = _unshared(phrases)
        self._places = _unshared(places)

    def flags(
        self, arm: str, case: CaseWords, texts: dict[str, str], added: Iterable[str]
    ) -> Iterator[str]:
        """Yield each thing in this arm's output that may tell its arm.

        `texts` has all that is shown of the item's outputs, by arm. `added` are this one's new files.
        """
        text = texts[arm]
        yield from self._own_names(arm, case, texts)
        yield from self._borrowed_phrases(arm, case.task, texts)
        lowered = text.lower()
        if "mcp__" in text:
            yield from set(_MCP_TOOL.findall(text))
        yield from (term for term in self._asked if term.lower() in lowered)
        # "No skill covers this" tells the baseline as surely as "the skill says" tells the other.
        if self._skills and "skill" in lowered and "skill" not in case.text.lower():
            yield from {found[0] for found in _ABOUT_A_SKILL.finditer(text)}
        for path in added:
            places = {path, posixpath.dirname(path) + "/"} - {"/"}
            if any(place not in case.text for place in places & self._places[arm]):
                yield path

    def _own_names(self, arm: str, case: CaseWords, texts: dict[str, str]) -> Iterator[str]:
        """Yield the arm's names that its output has, and that no arm without them came up with."""
        lowered = texts[arm].lower()
        for name in sorted(self._names[arm]):
            if max(name_parts(name.lower()), key=len) not in lowered:
                continue
            spelled = any_spelling(name)
            as_a_skill = re.search(rf"{spelled}\W{{0,4}}{SKILL_WORD}", texts[arm], re.IGNORECASE)
            found = as_a_skill or re.search(spelled, texts[arm], re.IGNORECASE)
            others = [text for other, text in texts.items() if name not in self._names[other]]
            is_common = any(re.search(spelled, text, re.IGNORECASE) for text in others)
            invoked = _invocation(name, texts[arm]) if name in self._skills else None
            if invoked and not any(_invocation(name, text) for text in others):
                yield invoked
                continue
            # The key is shown beside the outputs, so a name in it sets none of them apart.
            if as_a_skill or (found and not is_common and not case.uses(name)):
                yield found[0] if found else name

    def _borrowed_phrases(self, arm: str, task: str, texts: dict[str, str]) -> Iterator[str]:
        """Yield each run of words from the arm's files that no arm without them came up with.

        It may be the very thing that the files add.
        """
        if not self._phrases[arm]:
            return
        given = set(_phrases(task))
        for other, text in texts.items():
            if other != arm:
                written = self._phrases[arm].intersection(_phrases(text[:_PHRASE_CHARS]))
                given |= written - self._phrases[other]
        run: list[str] = []
        for phrase in [*_phrases(texts[arm][:_PHRASE_CHARS]), ()]:
            if phrase in self._phrases[arm] and phrase not in given:
                run += phrase[-1:] if run else phrase
            elif run:
                yield " ".join(run)
                run = []


def _invocation(name: str, text: str) -> str | None:
    """Return the words that call on a skill without saying "skill", such as "$xlsx"."""
    called = rf"(?<![^\s(`*])[$/]{re.escape(name)}(?![\w/-]|\.\w)"
    quoted = rf"{_USING} (?:the )?[`*\"“]+{any_spelling(name)}[`*\"”]+"
    plain = rf"{_USING} {any_spelling(name)}(?![/-]|\.\w)"
    found = re.search(f"{called}|{quoted}|{plain}", text, re.IGNORECASE)
    return found[0] if found else None


def _unshared(by_arm: dict[str, set[T]]) -> dict[str, set[T]]:
    common = set.intersection(*by_arm.values())
    return {arm: found - common for arm, found in by_arm.items()}


def _phrases(text: str) -> Iterator[_Phrase]:
    words = _WORD.findall(_ADDRESS.sub(" ", text.lower()))
    return zip(*(words[start:] for start in range(_PHRASE_WORDS)), strict=False)
