"""Commands that look at a run: status, show, checkout."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from governor.cli import options, skill_set
from governor.cli.output import emit, say
from governor.cli.results import Printing, check_required
from governor.cli.run import describe
from governor.model.text import one_line

if TYPE_CHECKING:
    from governor.pipeline.show import Shown

_LISTED = 40
_CAPTURES = ("system", "prompt", "answer", "commands", "stdout", "stderr")


@click.command()
@options.evidence_or_path()
@options.run_id
@click.option(
    "--plan", metavar="PLAN|DIR", help="Compare with this.  [default: the run's own source]"
)
@click.option("--trials", "every", is_flag=True, help="List every trial, however many.")
@click.option("--model", help="The model in use today, to compare with the run's.")
@click.option(
    "--require-fresh", is_flag=True, help="Exit 1 unless the inputs are known to be unchanged."
)
@options.require
@options.as_json
def status(
    experiment: str,
    run_id: str | None,
    plan: str | None,
    every: bool,
    model: str | None,
    require_fresh: bool,
    require: tuple[str, ...],
    as_json: bool,
) -> int:
    """Show where each run stands, and whether it is stale."""
    from governor.model.text import columns
    from governor.pipeline.status import status
    from governor.report.wording import ISOLATION

    if skill_set.is_set(experiment):
        options.refuse_for_a_set(run_id=run_id, plan=plan, trials=every)
        how = Printing(as_json, False, require, None)
        return skill_set.status(experiment, model, require_fresh, how)
    now = status(experiment, run_id=run_id, plan=plan, model=model)
    rows = [(name, trial.state, str(trial.retries)) for name, trial in now.trials.items()]
    if len(rows) > _LISTED and not every:
        rows = [
            row for row in rows if row[1] not in ("finished", "pending", "not-run") or int(row[2])
        ]
        rows = [*rows[:_LISTED], ("(--trials lists all)", "", "")]
    lines = [*map(describe, now.runs.values()), ""]
    lines += (
        [*columns([(f"trials of {now.run_id}", "state", "retries"), *rows]), ""] if rows else []
    )
    lines += [f"isolation was {ISOLATION[level]}" for level in now.isolation]
    lines += [f"decision: {arm}: {choice}" for arm, choice in (now.decision or {}).items()]
    what = "the decision" if now.decision else "the plan"
    if now.stale is None:
        lines.append(f"not compared with today's inputs: {now.changes[0]}")
    elif now.stale:
        lines += [f"{what} is STALE; since it was frozen:", *(f"  {line}" for line in now.changes)]
    else:
        lines.append(f"{what} is current: nothing that it names has changed")
    emit(now, as_json, *lines, *(f"next: {step}" for step in now.next), head=now.head)
    if not check_required(now.decision or {f"run {now.run_id}": "undecided"}, require):
        return 1
    return 1 if require_fresh and now.stale is not False else 0


@click.command()
@options.evidence_or_path("TRIAL")
@options.run_id
@click.option(
    "--raw", type=click.Choice(_CAPTURES), help="Write this capture of the last attempt, whole."
)
@options.unblind
@options.key
@options.as_json
def show(
    trial: str,
    experiment: str,
    run_id: str | None,
    raw: str | None,
    unblind: bool,
    key: str | None,
    as_json: bool,
) -> None:
    """Show what happened in a trial, named CASE/ARM/ROUND."""
    from governor.pipeline.show import capture, show

    if raw is None:
        shown = show(experiment, trial, run_id=run_id, unblind=unblind, key=key)
        emit(shown, as_json, *_lines(shown))
        return
    for chunk in capture(experiment, trial, raw, run_id=run_id, unblind=unblind, key=key):
        if sys.stdout.isatty():
            say(chunk.decode(errors="replace"))
        else:
            sys.stdout.buffer.write(chunk)


@click.command()
@options.evidence_or_path("TRIAL", "DIR")
@options.run_id
@click.option("--before", is_flag=True, help="The workspace as the agent found it.")
@options.unblind
@options.key
@options.as_json
def checkout(
    trial: str,
    folder: str,
    experiment: str,
    run_id: str | None,
    before: bool,
    unblind: bool,
    key: str | None,
    as_json: bool,
) -> None:
    """Write a trial's final workspace into a folder."""
    from governor.pipeline.show import checkout

    path = checkout(
        experiment, trial, folder, run_id=run_id, before=before, unblind=unblind, key=key
    )
    emit({"path": path}, as_json, f"wrote {path}")


def _lines(shown: "Shown") -> Iterator[str]:
    def block(title: str, text: str) -> Iterator[str]:
        """Every line is marked, so that an agent's text cannot pose as ours."""
        if text:
            yield f"  {title}:"
            yield from (f"  | {line}" for line in text.splitlines())

    yield f"trial {shown.trial}: {shown.ending or 'not finished'}"
    for attempt in shown.attempts:
        call = attempt.call
        yield f"\nstage {attempt.stage}, attempt {attempt.attempt}: {call.outcome if call else 'in flight'}"
        if call is None:
            continue
        usage = call.usage and ", ".join(
            f"{getattr(call.usage, name)} {name.removesuffix('_tokens').replace('_', ' ')}"
            for name in call.usage.__struct_fields__
        )
        facts = {
            "detail": call.detail or None,
            "seconds": call.seconds,
            "tokens": usage or "unknown",
            "dollars": None if call.usd is None else f"{call.usd.normalize():f}",
            "skill loaded": call.loaded,
            "isolation": call.isolation,
            "worker": attempt.worker,
            "conversation": call.conversation,
            "redacted": ", ".join(call.redacted) or None,
        }
        yield from (f"  {name}: {value}" for name, value in facts.items() if value is not None)
        for name, text in attempt.texts.items():
            if name != "stdout" or call.stdout != call.answer:
                yield from block(name, text)
    for check in shown.checks:
        result = check.result
        yield f"\ncheck {check.name}: {result.state}" + (
            f" ({result.detail})" if result.detail else ""
        )
        yield from block("protected files that the agent had changed", "\n".join(result.tampered))
        yield from block("the agent's files that the check changed", "\n".join(result.altered))
        yield from block("output", check.output)
    for line in shown.checklist:
        yield f"\nassertion {one_line(line.text)}: {line.state}"
        yield from block("why", "\n".join(line.reasons))
    if shown.artifacts:
        yield "\nworkspace"
        yield from block(
            "changes", "\n".join(f"{a.change} {a.kind} {a.path}" for a in shown.artifacts)
        )
        yield from block("diff", shown.diff)


COMMANDS = (status, show, checkout)
