"""An edited skill against the version that it was, as `--against` sets them up.

Both versions may well beat the baseline, so their decisions do not show what the edit broke.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from governor.analysis.exact import decimal, total
from governor.analysis.pairs import Grid
from governor.model.messages import some
from governor.model.results import Tally
from governor.model.text import counted, one_line
from governor.report.comparisons import (
    Difference,
    case_gains,
    difference,
    paired_scores,
    shared_rounds,
)
from governor.report.document import Block, Comparison, Lines
from governor.report.sections.assertion_counts import assertion_rows
from governor.report.view import View, once_per_view
from governor.report.wording import is_pass_or_fail, share
from governor.state.schedule import Slot

_DETAILED_CASES = 10


@dataclass(frozen=True)
class Edit:
    """The arms `new` and `old` hold two versions of a skill, the old one as it was at `revision`.

    Of the `cases` that both were scored on, `worse` and `better` name those whose score changed,
    the largest change first. `broken` has the assertions that were met less often, by case, even
    where a gain in another hides that from the score.
    """

    new: str
    old: str
    revision: str
    cases: int
    worse: tuple[str, ...]
    better: tuple[str, ...]
    broken: dict[str, list[str]]
    scores: Grid
    difference: Difference

    @property
    def damaged(self) -> tuple[str, ...]:
        """The cases that got worse, and then the others in which an assertion broke."""
        return tuple(dict.fromkeys((*self.worse, *self.broken)))


@once_per_view
def edit_of(view: View) -> Edit | None:
    """Return the run's new version against its old one, or None if it has no such pair of arms."""
    found = _versions(view)
    if found is None:
        return None
    comparison, revision = found
    scores = paired_scores(view, comparison)
    gains = case_gains(scores)
    ranked = sorted(gains, key=lambda case: -abs(gains[case]))
    return Edit(
        new=comparison.arm,
        old=comparison.reference,
        revision=revision,
        cases=len(gains),
        worse=tuple(case for case in ranked if gains[case] < 0),
        better=tuple(case for case in ranked if gains[case] > 0),
        broken=_broken_assertions(view, comparison),
        scores=scores,
        difference=difference(view, comparison, scores),
    )


def comparisons_of(view: View) -> list[Comparison]:
    """Return the comparisons by which a case or an assertion can get worse or better.

    An old version is a reference for the new one, and is not itself under test.
    """
    plan = view.run.plan
    baseline = plan.decision.baseline
    edit = edit_of(view)
    if edit is None or edit.old == baseline:
        return [Comparison(arm, baseline) for arm in plan.treatments]
    tested = [arm for arm in plan.treatments if arm != edit.old]
    return [Comparison(edit.new, edit.old), *(Comparison(arm, baseline) for arm in tested)]


def edit_blocks(view: View) -> Iterator[Block]:
    """Yield the new version against the old, with the cases that changed."""
    edit = edit_of(view)
    if edit is None:
        return
    lines = [_case_line(view, edit, case) for case in edit.damaged[:_DETAILED_CASES]]
    if edit.damaged[_DETAILED_CASES:]:
        lines.append(f"Something also broke in: {', '.join(edit.damaged[_DETAILED_CASES:])}.")
    if edit.better:
        lines.append(f"Better: {some(edit.better, most=_DETAILED_CASES)}.")
    if edit.old != view.run.plan.decision.baseline:
        lines += _overall_lines(view, edit)
    yield Lines(lines, _headline(edit), is_alert=bool(edit.damaged))


def edit_caution(view: View, arm: str) -> str | None:
    """Name the cases that got worse in one sentence, if this arm is a new version that has any."""
    edit = edit_of(view)
    if edit is None or edit.new != arm or not edit.damaged:
        return None
    cases = some(edit.damaged, most=_DETAILED_CASES)
    return one_line(
        f"The new version fails where the one at {edit.revision} did better, in {cases}."
    )


def repair_advice(view: View, arm: str) -> str:
    """Return the sentence on what the edit broke that leads this arm's next step, or ""."""
    edit = edit_of(view)
    if edit is None or edit.new != arm or not edit.damaged:
        return ""
    return f"Read the trials of {some(edit.damaged, most=_DETAILED_CASES)} for what the edit broke."


def edit_advice(view: View, arm: str) -> str | None:
    """Return what to do about a new version, where the advice for any skill would mislead."""
    edit = edit_of(view)
    if edit is None or edit.new != arm:
        return None
    decision = view.result.arms[arm].decision
    is_gate = edit.old == view.run.plan.decision.baseline
    if is_gate and decision == "retire":
        return "Undo the edit, or repair it and audit again. This says nothing against the old version."
    if decision != "keep" or not edit.damaged:
        return None
    advice = "Keep the edit only if that loss is acceptable, or was chance."
    if is_gate:
        return advice
    return f"{advice} To have the edit itself decided, audit it with --goal not-worse."


def edit_as_data(view: View) -> dict[str, object] | None:
    """Return the edit for JSON."""
    edit = edit_of(view)
    if edit is None:
        return None
    names = ("new", "old", "revision", "cases", "worse", "better", "broken")
    return {name: getattr(edit, name) for name in names}


def _versions(view: View) -> tuple[Comparison, str] | None:
    """Find an arm with skills as they are, and another with the same skills at a revision."""
    plan = view.run.plan
    for new, old in permutations(plan.arms, 2):
        current = plan.arms[new].skill_sources
        earlier = plan.arms[old].skill_sources
        revisions = [skill.rev for skill in earlier if skill.rev]
        if new == plan.decision.baseline or not revisions or any(skill.rev for skill in current):
            continue
        if [skill.path for skill in current] == [skill.path for skill in earlier]:
            return Comparison(new, old), revisions[0]
    return None


def _broken_assertions(view: View, comparison: Comparison) -> dict[str, list[str]]:
    broken = {}
    for case in view.run.plan.scored_cases:
        texts = [row.text for row in assertion_rows(view, case, [comparison]) if row.worse]
        if texts:
            broken[case.id] = texts
    return broken


def _new_crashes(view: View, edit: Edit, case: str) -> int:
    """Count the case's rounds in which the new version crashed or timed out, and the old did not."""
    count = 0
    for repeat in range(1, shared_rounds(view, Comparison(edit.new, edit.old)) + 1):
        new = view.rows.row(Slot(case, edit.new, repeat)).ending
        old = view.rows.row(Slot(case, edit.old, repeat)).ending
        count += new == "agent_failure" and old == "finished"
    return count


def _headline(edit: Edit) -> str:
    subject = f"The new version against the old ({edit.revision})"
    if not edit.cases:
        return f"{subject}: no case has a score in both."
    cases = counted(edit.cases, "case")
    hidden = len(edit.damaged) - len(edit.worse)
    also = (
        f" An assertion broke in {counted(hidden, 'case')} whose score did not fall."
        if hidden
        else ""
    )
    if not (edit.worse or edit.better):
        return f"{subject}: the same score in {cases}.{also}"
    worse = f"{len(edit.worse):,}" if edit.worse else "none"
    better = f"{len(edit.better):,}" if edit.better else "none"
    return f"{subject}: worse in {worse} of {cases}, better in {better}.{also}"


def _case_line(view: View, edit: Edit, case: str) -> str:
    broken = some([f'"{one_line(text, 80)}"' for text in edit.broken.get(case, ())], most=3)
    if case not in edit.worse:
        return f"Case {case} scores no lower, but this broke: {broken}."
    line = _worse_score(view, edit, case)
    crashes = _new_crashes(view, edit, case)
    if crashes:
        return f"{line} The new version crashed or timed out in {counted(crashes, 'trial')}."
    return f"{line} This broke: {broken}." if broken else line


def _worse_score(view: View, edit: Edit, case: str) -> str:
    pairs = [pair for pair in edit.scores[case] if pair.complete]
    passes = is_pass_or_fail(view.run)
    new = share(Tally(decimal(total(pair.treatment or 0 for pair in pairs)), len(pairs)), passes)
    if view.run.plan.decision.score == "preference":
        return f"Case {case} got worse: the new version was preferred {new}."
    old = share(Tally(decimal(total(pair.baseline or 0 for pair in pairs)), len(pairs)), passes)
    return f"Case {case} got worse: {new}, from {old}."


def _overall_lines(view: View, edit: Edit) -> Iterator[str]:
    """Yield the edit's effect and cost over all cases.

    Where the old version is the baseline, its card has these figures.
    """
    found = edit.difference
    if found.pairs:
        yield (
            f"Over all cases: {found.effect} points; interval {found.interval}, from "
            f"{counted(found.pairs, 'pair')}. Cost: {found.cost}."
        )
    has_crashes = any(_new_crashes(view, edit, case) for case in edit.worse)
    if found.may_be_chance and has_crashes:
        yield "That interval holds 0, but it is of all cases together, and does not clear a crash."
    elif found.may_be_chance and (edit.worse or edit.better):
        yield "That interval holds 0, so chance may explain the change."
    yield "The decisions below compare each version with the baseline, and not with each other."
