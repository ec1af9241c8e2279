"""What a reader should know about a run as a whole, whatever it decided."""

from collections.abc import Iterator

from governor.analysis.rules import RULES
from governor.decision.rows import last_rounds
from governor.model.records import PlanRecord
from governor.model.skill_set import BUDGET_STOPS
from governor.model.text import counted
from governor.report.additions import named
from governor.report.paths import pathless
from governor.report.soundness import notes
from governor.report.wording import ISOLATION, two_rules
from governor.state.run import Run


def circumstances(run: Run, routine: bool = True) -> list[str]:
    """What a reader should know about the run as a whole. `routine` adds what went as planned."""
    plan, lines = run.plan, list[str]()
    if not isinstance(run.record, PlanRecord):
        lines += _of_import(run)
    elif plan.agent.has_tools or not any(arm.skills for arm in plan.arms.values()):
        levels = (level for level in run.isolation if routine or level == "none")
        lines += [f"Isolation was {ISOLATION[level]}." for level in levels]
    elif routine:
        lines.append(
            "The model got the skill's text as its system prompt; it did not choose to load it."
        )
    for name, arm in plan.arms.items() if routine else ():
        if name != plan.decision.baseline and (words := ", ".join(named(arm))):
            lines.append(f'What is said of "the skill" is said of all that {name} has: {words}.')
    if plan.pilot:
        lines.append("This run is a pilot.")
    if routine and run.close and run.close.look:
        lines.append(f"Stopped early, as planned, after {run.close.look} of {plan.repeats} rounds.")
    if run.close and run.close.reason in (*BUDGET_STOPS, "abandoned"):
        why = run.close.detail or "it was abandoned"
        lines.append(f"Closed after {run.sealed} of {counted(run.planned, 'trial')}: {why}.")
    if failed := sum(trial.ending == "agent_failure" for trial in run.trials.values()):
        lines.append(
            f"The agent crashed or timed out in {counted(failed, 'trial')}; each scores 0."
        )
    for tries, what in ((run.trials, "trial"), (run.judging, "judge's question")):
        if lost := [each.attempts[-1].call for each in tries.values() if each.ending == "lost"]:
            why = pathless(lost[-1].detail).rstrip(".") if lost[-1] else ""
            lines.append(f"Retries ran out on {counted(len(lost), what)}; the last time: {why}.")
    lines += [*notes(run), *_extensions(run, routine)]
    if again := {trial.id: trial.restarts for trial in run.trials.values() if trial.restarts}:
        most = max(again, key=again.__getitem__)
        lines.append(
            f"Checks were cut off and started again in {counted(len(again), 'trial')}, "
            f"most often in {most}: {counted(again[most], 'time')}."
        )
    if bare := sum(bool(t.work) and t.work[-1].fatal and not t.after for t in run.trials.values()):
        lines.append(f"A full disk left {counted(bare, 'trial')} without a sealed workspace.")
    if run.witness_lost:
        lines.append(
            "The plan's witness was lost, and the run was decided without it. "
            "Nothing rules out a second copy of the run, or calls that are not shown."
        )
    if run.unblindings:
        lines.append("Someone looked at the arms while the review was pending.")
    if routine and len(plan.treatments) > 1:
        lines.append("Each arm is compared with the baseline alone; error rates are per arm.")
    return lines


def _of_import(run: Run) -> Iterator[str]:
    yield (
        "These results were imported: not preregistered, not witnessed, and sealed only from the "
        "import on."
    )
    if rounds := last_rounds(run).values():
        weights = "Each case weighs the same in the effect."
        if RULES[run.plan.rule].by_round:
            weights = "A case that was run more often weighs more."
        yield (
            f"Cases were run {min(rounds):,} to {max(rounds):,} times. This assumes that a repeat "
            f"which no arm has was never planned, and was not dropped for its result. {weights}"
        )


def _extensions(run: Run, routine: bool) -> Iterator[str]:
    if not run.extensions:
        return
    rounds = ", ".join(f"{past.whole_rounds:,}" for past in run.earlier)
    if routine:
        yield f"Extended {counted(len(run.extensions), 'time')}: it was unresolved after round {rounds}."
    if not RULES[run.record.rule].by_round:
        yield two_rules(run.record.rule, run.plan.rule, run.plan.decision.sequential_terms[1])
