"""Commands about governor's own skill and evidence: self-audit and install-skill."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import click

from governor.cli import options
from governor.cli.output import emit
from governor.cli.verify import verification_lines
from governor.model.agent_kinds import AGENT_KINDS

if TYPE_CHECKING:
    from governor.importers.timeless.recount import PairLevel, Recount
    from governor.pipeline.self_audit import SelfAudit


@click.command("self-audit")
@click.option(
    "--evidence", metavar="PATH", help="Check this export or Timeless Harness bundle instead."
)
@click.option(
    "--output", "-o", metavar="DIR", help="Also write the result to this folder, as text and JSON."
)
@options.as_json
def self_audit(evidence: str | None, output: str | None, as_json: bool) -> int:
    """Check governor's own evidence, offline and at no cost."""
    from governor.pipeline.self_audit import self_audit
    from governor.report.summary import summary

    if output:
        _require_outside_evidence(output, evidence)
    found = self_audit(evidence)
    result = {name: value for name, value in vars(found).items() if name not in ("runs", "views")}
    result["decisions"] = [summary(view) for view in found.views]
    lines = list(_lines(found))
    if output:
        _write_result(output, result, lines)
    head = found.verification.head if found.verification else None
    emit(result, as_json, *lines, head=head)
    return 0 if found.ok else 1


@click.command("install-skill")
@click.option(
    "--agent",
    required=True,
    type=click.Choice(["codex", "claude"], case_sensitive=False),
    help="Install for this agent.",
)
@click.option("--project", metavar="DIR", help="Install into this project, not for this user.")
@options.as_json
def install_skill(agent: Literal["codex", "claude"], project: str | None, as_json: bool) -> None:
    """Install governor's own skill for Codex or Claude Code."""
    from governor.pipeline.install import install_skill

    path = install_skill(agent, project)
    mention = f"{AGENT_KINDS[agent].mention}governor"
    emit({"path": path}, as_json, f"wrote {path}", f"it loads only when you type {mention}")


def _require_outside_evidence(output: str, evidence: str | None) -> None:
    from pathlib import Path

    from governor.formats.shipped import shipped
    from governor.pipeline.self_audit import EVIDENCE

    checked = Path(evidence or shipped() / EVIDENCE).resolve()
    if Path(output).resolve().is_relative_to(checked):
        raise click.UsageError("--output must be outside the evidence")


def _write_result(output: str, result: object, lines: list[str]) -> None:
    """Write the result as JSON and as text, or neither if one would replace a user's file."""
    from pathlib import Path

    from governor.formats.output_file import require_replaceable, write_output
    from governor.model.codec import as_json
    from governor.model.text import inert

    texts = {
        Path(output, "self-audit.json"): as_json(result),
        Path(output, "self-audit.txt"): inert("\n".join(lines)),
    }
    for file in texts:
        require_replaceable(file)
    for file, text in texts.items():
        write_output(file, f"{text}\n".encode())


def _lines(found: "SelfAudit") -> Iterator[str]:
    """Yield what was checked, each decision, and whether that is about the skill as shipped."""
    from governor.report.terminal import decision_text

    yield from (f"problem ({problem.kind}): {problem.message}" for problem in found.problems)
    yield f"EVIDENCE: VERIFIED {found.files} FILES" if found.ok else "EVIDENCE: NOT VERIFIED"
    if found.timeless:
        yield from _recount_lines(found.timeless)
    if found.verification:
        yield from verification_lines(found.verification)
    for view in found.views:
        yield from ("", decision_text(view))
    if found.skill_is_audited is None:
        return
    yield "\nThe key comes with the evidence, so identity shows only that the two agree."
    if found.skill_is_audited:
        yield "SKILL.md is the audited version. docs/self-audit.md says what this cannot show."
    else:
        yield "SKILL.md is no longer the audited version, so this evidence is not about it."


def _recount_lines(recount: "Recount") -> Iterator[str]:
    """Yield a Timeless Harness bundle's figures, its own conclusions, and then governor's."""
    from governor.model.text import one_line

    figures = recount.figures
    votes = figures.preference_counts
    means = figures.mean_dimension_score
    omissions = figures.fatal_omission_flags
    process = figures.unnecessary_process_flags
    yield f"PREFERENCES: {_by_arm(votes.baseline_wins, votes.treatment_wins)} | TIES {votes.ties}"
    yield f"MEAN SCORE: {_by_arm(f'{means.baseline:.3f}', f'{means.treatment:.3f}')}"
    yield f"FATAL OMISSIONS: {_by_arm(omissions.baseline, omissions.treatment)}"
    yield f"UNNECESSARY PROCESS: {_by_arm(process.baseline, process.treatment)}"
    yield "\nThe bundle's own stated conclusions:"
    yield f"DECISION: {one_line(recount.stated_decision.upper())}"
    yield f"CURRENT GOVERNOR: {one_line(recount.stated_governor.upper())}"
    yield from _pair_level_lines(recount.pair_level)
    yield (
        "\nThe bundle is unsigned and was not preregistered. Its files agree with each other; "
        "nothing shows who made them, or when."
    )


def _pair_level_lines(result: "PairLevel") -> Iterator[str]:
    from governor.model.text import counted

    pairs = result.pairs
    total = pairs.baseline_wins + pairs.treatment_wins + pairs.ties
    bounds = "{:.6f} to {:.6f}".format(*result.interval) if result.interval else "none"
    harm = "established" if result.reason == "harms" else "not established"
    yield f"\nBy interval/1, with the graders averaged inside each of {counted(total, 'pair')}:"
    yield f"PAIRS: {_by_arm(pairs.baseline_wins, pairs.treatment_wins)} | TIES {pairs.ties}"
    yield f"EFFECT: {result.effect:.6f} | INTERVAL {bounds} | MARGIN {result.margin}"
    yield f"PAIR-LEVEL DECISION: {result.decision.upper()} ({result.reason}; harm is {harm})"


def _by_arm(baseline: object, treatment: object) -> str:
    return f"NATIVE {baseline} | TIMELESS {treatment}"


COMMANDS = (self_audit, install_skill)
