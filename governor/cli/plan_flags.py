"""The flags that override a plan's keys, which `audit`, `init` and `slim` share."""

import click

from governor.cli import options
from governor.model.agent_kinds import AGENT_KINDS

_KINDS = [name for name, kind in AGENT_KINDS.items() if not kind.runs_command]

plan_flags = options.stacked(
    click.option(
        "--agent",
        type=click.Choice(_KINDS, case_sensitive=False),
        help="The kind of agent.  [default: the plan's, or local]",
    ),
    click.option("--model", help="The agent's model."),
    click.option("--reasoning", metavar="EFFORT", help="The model's reasoning effort."),
    click.option("--base-url", metavar="URL", help="The endpoint that serves the model."),
    click.option(
        "--api-key-env",
        metavar="NAME",
        help="The variable that holds the API key, for chat or opencode.",
    ),
    click.option(
        "--judge-model", metavar="MODEL", help="The judge's model.  [default: the agent's]"
    ),
    click.option(
        "--repeats",
        type=click.IntRange(1),
        metavar="N",
        help="Run at most this many rounds.  [default: enough for 50 pairs]",
    ),
    click.option(
        "--against",
        metavar="GIT_REV",
        help="Also test the skill as it was then. With --goal not-worse, that is the baseline.",
    ),
    click.option("--max-usd", metavar="N", help="Stop after spending this many dollars."),
    click.option(
        "--max-calls", type=click.IntRange(1), metavar="N", help="Stop after this many model calls."
    ),
    click.option(
        "--goal",
        type=click.Choice(["better", "cheaper", "not-worse"], case_sensitive=False),
        help="What the skill must be shown to be.  [default: better]",
    ),
    options.rule,
    click.option(
        "--margin", metavar="N", help="The smallest gain in score that counts.  [default: 0.10]"
    ),
    options.cost,
    click.option(
        "--max-cost-ratio",
        metavar="N",
        help="Keep a skill only up to N times the baseline's cost.  [default: 1 + 10 × its gain]",
    ),
    click.option(
        "--price",
        multiple=True,
        metavar="NAME=USD",
        help="Dollars per million tokens. NAME is input, output, cache_read or cache_write, or "
        "judge.input and so on.",
    ),
    click.option(
        "--approver", multiple=True, metavar="KEY", help="A public key that may approve the run."
    ),
    click.option("--runner", metavar="KEY", help="The only public key that may run the plan."),
    click.option(
        "--witness", metavar="REPO", help="A git remote that lets only one copy of the plan run."
    ),
    click.option("--force-load", is_flag=True, help="Make the agent load the skill."),
    click.option(
        "--evals", metavar="FILE", help="Take the cases from this file.  [default: the skill's]"
    ),
)
