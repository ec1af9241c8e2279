"""Commands about governor's own skill and evidence: self-audit and install-skill."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import click

from governor.cli import options
from governor.cli.output import emit
from governor.cli.verify import verification_lines
from governor.model.agent_kinds import AGENT_KINDS

if TYPE_CHECKING:
    from governor.importers.timeless.recount import Recount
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
    from pathlib import Path

    from governor.formats.output_file import require_replaceable, write_output
    from governor.formats.shipped import shipped
    from governor.model.codec import as_json as to_json
    from governor.model.text import inert
    from governor.pipeline.self_audit import EVIDENCE, self_audit
    from governor.report.summary import summary

    if output and Path(output).resolve().is_relative_to(
        Path(evidence or shipped() / EVIDENCE).resolve()
    ):
        raise click.UsageError("--output must be outside the evidence")
    found = self_audit(evidence)
    decisions = [summary(view) for view in found.views]
    result = {name: value for name, value in vars(found).items() if name not in ("runs", "views")}
    result["decisions"] = decisions
    lines = list(_lines(found))
    if output:
        texts = {"self-audit.json": to_json(result), "self-audit.txt": inert("\n".join(lines))}
        for name in texts:
            require_replaceable(Path(output, name))
        for name, text in texts.items():
            write_output(Path(output, name), f"{text}\n".encode())
    emit(result, as_json, *lines, head=found.verification.head if found.verification else None)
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

    path, call = install_skill(agent, project), f"{AGENT_KINDS[agent].mention}governor"
    emit({"path": path}, as_json, f"wrote {path}", f"it loads only when you type {call}")


def _lines(found: "SelfAudit") -> Iterator[str]:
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
    from governor.model.text import counted, one_line

    figures, ours = recount.figures, recount.pair_level
    votes, means, pairs = figures.preference_counts, figures.mean_dimension_score, ours.pairs

    def both(baseline: object, treatment: object) -> str:
        return f"NATIVE {baseline} | TIMELESS {treatment}"

    yield f"PREFERENCES: {both(votes.baseline_wins, votes.treatment_wins)} | TIES {votes.ties}"
    yield f"MEAN SCORE: {both(f'{means.baseline:.3f}', f'{means.treatment:.3f}')}"
    for title, flags in (
        ("FATAL OMISSIONS", figures.fatal_omission_flags),
        ("UNNECESSARY PROCESS", figures.unnecessary_process_flags),
    ):
        yield f"{title}: {both(flags.baseline, flags.treatment)}"
    yield "\nThe bundle's own stated conclusions:"
    yield f"DECISION: {one_line(recount.stated_decision.upper())}"
    yield f"CURRENT GOVERNOR: {one_line(recount.stated_governor.upper())}"
    total = pairs.baseline_wins + pairs.treatment_wins + pairs.ties
    bounds = "{:.6f} to {:.6f}".format(*ours.interval) if ours.interval else "none"
    yield f"\nBy interval/1, with the graders averaged inside each of {counted(total, 'pair')}:"
    yield f"PAIRS: {both(pairs.baseline_wins, pairs.treatment_wins)} | TIES {pairs.ties}"
    yield f"EFFECT: {ours.effect:.6f} | INTERVAL {bounds} | MARGIN {ours.margin}"
    harm = "established" if ours.reason == "harms" else "not established"
    yield f"PAIR-LEVEL DECISION: {ours.decision.upper()} ({ours.reason}; harm is {harm})"
    yield (
        "\nThe bundle is unsigned and was not preregistered. Its files agree with each other; "
        "nothing shows who made them, or when."
    )


COMMANDS = (self_audit, install_skill)
