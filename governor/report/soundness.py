"""What made a measurement unsound, the one thing to change, and what stands beside a decision."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from governor.decision.served import answers_to
from governor.decision.soundness import is_checked, soundness_faults
from governor.model.plan import ANYONE, JUDGE
from governor.model.results import ArmResult
from governor.model.text import counted
from governor.report.controls import REMEDY
from governor.state.run import Run


class Cause(NamedTuple):
    what: str
    change: str

    def __str__(self) -> str:
        return f"{self.what} {self.change}"


CAUSES = {
    "judge-unreliable": Cause("The judge failed its controls, so no trial was run.", REMEDY),
    "treatment-absent": Cause(
        "The agent did not get a skill of its arm, or something else of the arm failed to load.",
        "Mend the skill's front matter so that the agent offers it, or set force_load = true; or "
        "mend what failed.",
    ),
    "treatment-leaked": Cause(
        "The agent had a skill that is not its arm's.",
        "Remove that skill from the workspace and from the agent's own installation.",
    ),
    "prompt-cut": Cause(
        "The server shortened a prompt, so the model did not read all of it.",
        "Give the model a longer context on the server.",
    ),
    "identical-arms": Cause(
        "This arm gets exactly what the baseline gets, so nothing was tested.",
        "Give it the skill or the files to test.",
    ),
    "models-differ": Cause(
        "Different models served the two sides of some pairs, or not the arms' own, and the rest do "
        "not decide.",
        "Name one exact model, with no router or fallback.",
    ),
    "reviewer-absent": Cause(
        "Verdicts that the plan asked for are absent, and the rest do not decide.",
        "Get every reviewer's verdicts before deciding.",
    ),
    "unplanned-review": Cause(
        "The decision depends on further reviewers, whom the plan did not name.",
        "List them under reviewers in [review].",
    ),
    "mostly-failed": Cause(
        "The agent crashed or timed out in most trials of both arms.",
        "Mend what `governor show` gives for those trials, or raise call_seconds.",
    ),
    "saving-unknown": Cause(
        "No gain in score was shown, and unknown costs leave open whether it saves anything.",
        'Use a unit of cost that this agent reports, or set cost = "none".',
    ),
}
_REPLIES = {
    "cut-off": "cut off at the token limit",
    "refused": "refused by the model",
    "filtered": "blocked by a content filter",
}


def replies(run: Run) -> dict[str, dict[str, int]]:
    """By arm, how many trials had an answer that was not whole, of each kind."""
    counts = {arm: dict.fromkeys(_REPLIES, 0) for arm in run.plan.arms}
    for trial in run.trials.values():
        for kind in _REPLIES.keys() & {call.reply for call in trial.calls}:
            counts[trial.slot.arm][kind] += 1
    return counts


def other_models(run: Run) -> dict[str, dict[str, int]]:
    """By arm, and for the judge: the calls that each model served in the planned one's place."""
    calls = [
        (trial.slot.arm, run.plan.agent_of(trial.slot.arm, stage), call)
        for trial in run.trials.values()
        for call, stage in zip(trial.counted, trial.stages, strict=False)
    ]
    if judge := run.plan.judge:
        calls += [(JUDGE, judge, call) for asks in run.judging.values() for call in asks.counted]
    counts: dict[str, Counter[str]] = {}
    for who, agent, call in calls:
        if agent.model and call.model and not answers_to(call.model, agent.model):
            counts.setdefault(who, Counter())[call.model] += 1
    return {who: dict(sorted(served.items())) for who, served in sorted(counts.items())}


def notes(run: Run) -> Iterator[str]:
    """What may have swayed the run's result without voiding it."""
    counts = replies(run)
    ended = Counter(trial.slot.arm for trial in run.trials.values() if trial.calls)
    for kind, words in _REPLIES.items():
        if any(own[kind] for own in counts.values()):
            each = ", ".join(
                f"{arm} {own[kind]:,} of {ended[arm]:,}" for arm, own in counts.items()
            )
            yield f"Answers {words}, and scored as they came: {each}."
    for slot, sign in soundness_faults(run):
        calls = run.trials[str(slot)].counted
        if sign == "treatment-absent" and run.plan.arms[slot.arm].additions:
            yield from (
                f"In {slot}, {c.detail}." for c in calls if c.treatment == "absent" and c.detail
            )
    for who, served in other_models(run).items():
        planned = run.plan.agent_of(who) if who in run.plan.arms else run.plan.agents[JUDGE]
        each = ", ".join(f"{model} served {counted(n, 'call')}" for model, n in served.items())
        yield f"The plan names the model {planned.model}, but for {who}, {each}."
    if is_checked(run) and run.verdicts:
        names = sorted({verdict.reviewer for verdict in run.verdicts})
        if run.plan.review is None:
            yield "The plan has no review, so the verdicts that were given did not decide."
        elif run.plan.reviewers == (ANYONE,) and len(names) > 1:
            yield f"The plan names no reviewer. Verdicts came from: {', '.join(names)}."


def doubts(arm: ArmResult) -> Iterator[str]:
    if arm.mixed_pairs:
        yield (
            f"Different models served the two sides of {counted(arm.mixed_pairs, 'pair')}, "
            "counted as missing."
        )
    if arm.absent_reviewers:
        yield f"Planned verdicts are absent, and count as missing: {', '.join(arm.absent_reviewers)}."
