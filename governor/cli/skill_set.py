"""What the commands do with a folder of skills, or with the set that its audit made."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from governor.cli.output import emit, say, spend_question, warn
from governor.cli.progress import progress_bar
from governor.cli.results import Printing, meets, print_set
from governor.cli.witness import words_of

if TYPE_CHECKING:
    from governor.estimates.cost import Estimate
    from governor.pipeline.skill_set.work import Offer
    from governor.plans.flags import PlanFlags


def is_set(path: str) -> bool:
    from governor.verifier.index import is_set

    return is_set(path)


def refuse(**given: object) -> None:
    """For flags that mean something only to one experiment."""
    for name, value in given.items():
        if value:
            flag = "--" + name.replace("_", "-")
            raise click.UsageError(f"{flag} goes with one skill, and this is a set of them")


def foresee(
    skills: str, output: str | None, since: str | None, choices: "PlanFlags", as_json: bool
) -> int:
    from governor.estimates.skill_set import folded
    from governor.pipeline.skill_set.audit import foresee_set

    seen = foresee_set(skills, output, changed_since=since, choices=choices)
    reasons = {name: [skill.reason] for name, skill in seen.skills.items() if skill.reason}
    warn([*seen.warnings, *folded(reasons)])
    states = Counter(skill.state for skill in seen.skills.values())
    lines = _counts(states), _cost(seen.estimate), "Nothing was spent or written."
    emit(seen, as_json, *lines)
    return 2 if states.keys() - {"no-evals", "unedited"} == {"broken"} else 0


def audit(skills: str, output: str | None, how: Printing, **given: Any) -> int:
    from governor.pipeline.skill_set.audit import audit_set

    with progress_bar() as progress:
        audited = audit_set(
            skills, output, progress=progress, key=how.key, **_asking(how.verbose), **given
        )
    return print_set(audited, how)


def run(folder: str, how: Printing, **given: Any) -> int:
    from governor.pipeline.skill_set.run import run_set

    with progress_bar() as progress:
        audited = run_set(folder, progress=progress, key=how.key, **_asking(how.verbose), **given)
    return print_set(audited, how, words_of(given["allow"]))


def extend(folder: str, how: Printing, **given: Any) -> int:
    from governor.pipeline.skill_set.extend import extend_set

    own = {
        name: given.pop(name)
        for name in ("rounds", "max_usd", "max_calls", "allow_live", "jobs", "key", "allow")
    }
    refuse(**given)
    with progress_bar() as progress:
        audited = extend_set(folder, progress=progress, **_asking(how.verbose), **own)
    return print_set(audited, how, words_of(own["allow"]))


def status(folder: str, model: str | None, require_fresh: bool, how: Printing) -> int:
    from governor.estimates.skill_set import folded
    from governor.pipeline.skill_set.status import status_of_set
    from governor.report.skill_set.formats import text_lines
    from governor.report.skill_set.rows import SkillTable

    now = status_of_set(folder, model=model)
    changes = {
        name: [f"{'STALE' if stale else 'not compared'}: {line}" for line in now.changes[name][:3]]
        for name, stale in now.stale.items()
    }
    fresh = sum(stale is False for stale in now.stale.values())
    lines = [*text_lines(SkillTable(now.skills, now.notes)), "", *folded(changes)]
    emit(
        now,
        how.as_json,
        *lines,
        f"{fresh:,} of {len(now.stale):,} are known to be current",
        head=now.head,
    )
    is_met = meets(now.skills, how.require)
    return 0 if is_met and not (require_fresh and fresh < len(now.stale)) else 1


def report(folder: str, output: str | None, format: str | None, as_json: bool) -> None:
    from governor.pipeline.skill_set.report import report_of_set, write_report_of_set

    if output == "-":
        click.echo(report_of_set(folder, format or "html"), nl=False)
    else:
        path = write_report_of_set(folder, output, format)
        emit({"report": path}, as_json, f"report: {path}")


def _asking(verbose: bool) -> dict[str, Any]:
    confirm = spend_question()
    return {"show": lambda offer: _show(offer, verbose), "confirm": confirm}


def _show(offer: "Offer", verbose: bool) -> None:
    from governor.estimates.skill_set import limit_line
    from governor.model.text import one_line
    from governor.report.plan_summary import data_lines, design_lines

    record, plans = offer.record, offer.plans
    states = Counter[str](
        member.skipped or ("to-audit" if name in plans else "unchanged")
        for name, member in record.skills.items()
    )
    lines = [_counts(states)]
    if verbose:
        lines += [f"{name}: {line}" for name, plan in plans.items() for line in design_lines(plan)]
    lines += dict.fromkeys(line for plan in plans.values() for line in data_lines(plan.frozen.plan))
    limit = limit_line(record.limits, offer.spent_calls)
    say("\n".join(map(one_line, [*lines, _cost(offer.estimate), limit])), err=True)
    warn(offer.warnings)


def _counts(states: Counter[str]) -> str:
    from governor.model.text import counted

    words = {"to-audit": "to audit", "no-evals": "without evals"}
    parts = [f"{number:,} {words.get(state, state)}" for state, number in states.most_common()]
    return counted(states.total(), "skill") + (f": {', '.join(parts)}." if parts else ".")


def _cost(estimate: "Estimate") -> str:
    basis = "from earlier calls" if estimate.basis == "history" else "a guess from sizes"
    return (
        f"Likely cost: {estimate.amounts} ({basis})." if estimate.calls[1] else "It costs nothing."
    )
