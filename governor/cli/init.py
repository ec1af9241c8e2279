"""`init`: writes a plan for a skill, or copies an example."""

from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.cli.output import emit, quoted, say, spend_question, warn
from governor.cli.plan_flags import chosen, plan_flags
from governor.model.text import counted

if TYPE_CHECKING:
    from governor.pipeline.draft import DraftOffer


@click.command()
@click.argument("skill", metavar="[SKILL_DIR]", required=False)
@click.option("--example", metavar="NAME", help="Copy an example that comes with governor.")
@click.option(
    "--output", "-o", metavar="PATH", help="Where to write.  [default: plan.toml, or NAME]"
)
@plan_flags
@click.option(
    "--draft-evals", is_flag=True, help="Pay for one call, in which the agent proposes cases."
)
@click.option("--allow-live", is_flag=True, help="Pay for that call without asking.")
@options.as_json
def init(
    skill: str | None,
    example: str | None,
    output: str | None,
    draft_evals: bool,
    allow_live: bool,
    as_json: bool,
    **choices: object,
) -> None:
    """Write a plan for a skill, or copy an example."""
    from governor.pipeline.init import Written, copy_example, write_plan

    written: Written
    if skill is not None and example is None and draft_evals:
        from governor.pipeline.draft import write_drafted_plan

        confirm = spend_question()
        written = write_drafted_plan(
            skill,
            output,
            chosen(choices),
            allow_live=allow_live,
            show=_show_offer,
            confirm=confirm,
        )
    elif skill is not None and example is None:
        written = write_plan(skill, output, chosen(choices))
    elif example is not None and skill is None and not any([*choices.values(), draft_evals]):
        written = Written(copy_example(example, output))
    else:
        raise click.UsageError("give either a skill's folder, or only --example NAME")
    warn(written.warnings)
    then = f"governor audit {quoted(written.path)}"
    if results := min(written.path.glob("*.csv"), default=None):
        plan, folder = (quoted(written.path / name) for name in ("plan.toml", "experiment"))
        then = f"governor import {quoted(results)} --plan {plan} --output {folder}"
    if written.starter or draft_evals:
        then = f"{'write' if written.starter else 'check'} the plan's cases, then: {then}"
    emit(
        written, as_json, str(written) if draft_evals else f"wrote {written.path}", f"next: {then}"
    )


def _show_offer(offer: "DraftOffer") -> None:
    sent = counted(len(offer.files), "file")
    say(f"The draft sends {sent} of the skill to {offer.destination}.", err=True)
    say(f"Likely cost: {offer.estimate}.", err=True)
    warn(offer.warnings)


COMMANDS = (init,)
