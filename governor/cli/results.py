"""Prints the result of an audit, a set or `slim`, and gives the exit status."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from decimal import Context
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from governor.cli.output import emit, quoted, say, warn

if TYPE_CHECKING:
    from governor.pipeline.decide import Decided
    from governor.pipeline.execute import Audited
    from governor.pipeline.skill_set.execute import AuditedSet
    from governor.pipeline.slim import Slimmed
    from governor.report.skill_set.rows import SkillRow


class Printing(NamedTuple):
    """How a decision is printed. `key` is repeated in the next step's command."""

    as_json: bool
    verbose: bool
    require: tuple[str, ...]
    key: str | None


def print_decision(
    decided: "Decided", folder: str, how: Printing, *lines: str, **fields: str
) -> int:
    """Returns the exit status. Only the preregistered decision can meet `require`."""
    from governor.report.next_step import as_data, place_of, sentences
    from governor.report.screen import screen_text, spent
    from governor.report.summary import summary
    from governor.report.terminal import decision_text

    run, require = decided.run, how.require
    place = place_of(run, folder, decided.plan, how.key)
    if run.runner:
        from governor.runner.confinement import flags_for
        from governor.verifier.experiment import read

        place = replace(place, flags=(*place.flags, *flags_for(read(folder).store, run.frozen)))
    if how.as_json:
        where = {"report": decided.report, "head": decided.head}
        emit(
            summary(decided.view) | {"next": as_data(decided.next, place)} | where | fields,
            True,
        )
    else:
        text = [decision_text(decided.view), spent(run)] if how.verbose else [screen_text(run)]
        for step in decided.next:
            text.append(f"Next: {sentences(step)}")
            text += [f"  {command}"] if (command := place.command(step)) else []
        report = decided.report or "not in this folder; `governor report` writes one"
        emit(None, False, *text, "", f"report: {report}", *lines, head=decided.head)
    decisions = {name: arm.decision for name, arm in decided.arms.items()}
    return 0 if check_required(decisions, require) else 1


def check_required(decisions: Mapping[str, str], require: tuple[str, ...]) -> bool:
    """Return whether `--require` is met, and say on stderr which decisions do not meet it."""
    if not require:
        return True
    unmet = {name: decision for name, decision in decisions.items() if decision not in require}
    for name, decision in unmet.items():
        say(f"required {' or '.join(require)}, but {name} is {decision}", err=True)
    return not unmet


def print_audited(audited: "Audited", how: Printing) -> int:
    """Returns the exit status."""
    if audited.stopped:
        warn([f"stopped early: {audited.stopped}"])
    folder = quoted(audited.experiment)
    if audited.decided is None:
        steps = list(audited.awaits)
        steps = ["The trials are sealed, and the plan needs a person.", *steps] if steps else []
        emit(
            audited,
            how.as_json,
            *steps or ["Run the same command again to resume."],
            head=audited.head,
        )
        return 3
    verified = f"verified; to check it again: governor verify -e {folder}"
    where = str(audited.experiment)
    status = print_decision(audited.decided, where, how, verified, experiment=where)
    return 3 if audited.stopped else status


def print_set(audited: "AuditedSet", how: Printing, flags: Sequence[str] = ()) -> int:
    """Returns the exit status. `flags` are repeated in the next step's command."""
    from governor.estimates.skill_set import folded
    from governor.model.skill_set import TABLES
    from governor.report.skill_set.formats import text_lines
    from governor.report.skill_set.rows import SkillTable

    warn(folded({name: [f"set aside: {why}"] for name, why in audited.faults.items()}))
    warn([f"stopped early: {audited.stopped}"] if audited.stopped else [])
    if audited.unchanged:
        say("No skill has changed since its decision, so nothing was spent.", err=True)
    lines, folder = text_lines(SkillTable(audited.skills, audited.notes)), quoted(audited.folder)
    rows = audited.skills.values()
    is_open = any(row.run_id and row.decision is None for row in rows)
    if audited.out_of_budget or (
        any(row.reason == "too-uncertain" for row in rows) and not is_open
    ):
        more = " ".join([_more(audited, how), *map(quoted, flags)])
        lines += ["Next: this goes on with the skills that are still unclear.", more]
    elif audited.stopped or audited.faults:
        lines.append("Run the same command again to resume.")
    lines += ["", f"report: {Path(audited.folder, TABLES['html'])}"]
    lines.append(f"verified; to check it again: governor verify {folder}")
    emit(audited, how.as_json, *lines, head=audited.head)
    is_met = meets(audited.skills, how.require)
    if audited.stopped or is_open:
        return 3
    if not is_met:
        return 1
    return 2 if {row.skipped for row in rows} - {"no-evals", "unedited"} == {"broken"} else 0


def _more(audited: "AuditedSet", how: Printing) -> str:
    """About as much again as the set has had."""
    limits, words = audited.limits, f"  governor extend -e {quoted(audited.folder)}"
    words += f" --max-usd {Context(2).normalize(limits.max_usd):f}" if limits.max_usd else ""
    if limits.max_calls or not limits.max_usd:
        calls = limits.max_calls or sum(row.calls for row in audited.skills.values())
        words += f" --max-calls {calls}" if calls else " --rounds 1"
    return words + (f" --key {quoted(how.key)}" if how.key else "")


def meets(rows: Mapping[str, "SkillRow"], require: tuple[str, ...]) -> bool:
    unmet = {name: row for name, row in rows.items() if require and not row.meets(require)}
    for name, row in unmet.items():
        found = row.decision or row.skipped or "undecided"
        say(f"required {' or '.join(require)}, but {name} is {found}", err=True)
    return not unmet


def print_slimmed(done: "Slimmed", how: Printing) -> int:
    require = how.require
    warn([f"stopped early: {done.stopped}"] if done.stopped else [])
    shown = {each.name: getattr(done, each.name) for each in fields(done) if each.repr}
    emit(shown, how.as_json, *_slim_lines(done, how.verbose, how.key), head=done.head)
    if done.stopped or done.view is None:
        return 3
    decision = done.result.decision if done.result else "unresolved"
    if require and decision not in require:
        say(f"required {' or '.join(require)}, but the slim skill is {decision}", err=True)
        return 1
    return 0


def _slim_lines(done: "Slimmed", verbose: bool, key: str | None) -> list[str]:
    from governor.model.text import columns, one_line
    from governor.report.circumstances import circumstances
    from governor.report.document import Lines, Table
    from governor.report.next_step import place_of, sentences
    from governor.report.screen import spent
    from governor.report.slim import slimming
    from governor.report.terminal import decision_text
    from governor.report.wording import cautions

    view, decided, lines = done.view, done.latest.decided, list[str]()
    if view is None or decided is None or view.run.plan.slim is None:
        return list(done.latest.awaits) or ["Run the same command again to resume."]
    for block in slimming(view):
        if isinstance(block, Table):
            body = [*columns([block.header, *block.rows]), *map(one_line, block.notes)]
            lines += [block.title, *(f"  {line}" for line in body), ""]
        elif isinstance(block, Lines):
            lines += [block.title, *(f"  {one_line(line)}" for line in block.lines), ""]
    lines += [decision_text(view), ""] if verbose else []
    for name in filter(None, (view.run.plan.slim.screening, view.run.id)):
        lines.append(f"Run {name}. {spent(view.history.runs[name])}")
    doubts = cautions(view.run.plan, done.result) if done.result else []
    lines += (f"Caution: {one_line(c)}" for c in (*doubts, *circumstances(view.run, routine=False)))
    place = place_of(view.run, done.experiment, None, key)
    for step in decided.next if done.result else ():
        lines.append(f"Next: {sentences(step)}")
        lines += [f"  {command}"] if (command := place.command(step)) else []
    if done.skill:
        lines.append(f"{'slim skill' if done.confirmed else 'unconfirmed skill'}: {done.skill}")
    lines += [f"report: {decided.report}"] if decided.report else []
    return [*lines, f"verified; to check it again: governor verify {quoted(done.experiment)}"]
