"""The flags that shape a skill's plan, which `audit`, `init` and `slim` share."""

from typing import TYPE_CHECKING

import click

from governor.cli import options
from governor.model.agent_kinds import AGENT_KINDS

if TYPE_CHECKING:
    from governor.plans.flags import PlanFlags


plan_flags = options.stacked(
    click.option(
        "--agent",
        type=click.Choice(
            [name for name, kind in AGENT_KINDS.items() if not kind.runs_command],
            case_sensitive=False,
        ),
        help="For a skill's folder: the kind of agent.  [default: local]",
    ),
    click.option("--model", help="Its model."),
    click.option("--reasoning", metavar="EFFORT", help="Its reasoning effort."),
    click.option("--base-url", metavar="URL", help="Its endpoint."),
    click.option(
        "--api-key-env", metavar="NAME", help="The variable with the key, for chat or opencode."
    ),
    click.option("--judge-model", metavar="MODEL", help="The judge's model.  [default: the same]"),
    click.option(
        "--repeats",
        type=click.IntRange(1),
        metavar="N",
        help="Rounds.  [default: 3; under sequential/1, enough for 50 pairs]",
    ),
    click.option(
        "--against",
        metavar="GIT_REV",
        help="Add the skill as it was then, as an arm; with --goal not-worse, as the baseline.",
    ),
    click.option("--max-usd", metavar="N", help="The most dollars. It chooses sequential/1."),
    click.option(
        "--max-calls", type=click.IntRange(1), metavar="N", help="The most calls. So does this."
    ),
    click.option(
        "--goal",
        type=click.Choice(["better", "cheaper", "not-worse"], case_sensitive=False),
        help="What the skill must be. So does this.  [default: better]",
    ),
    options.rule,
    click.option("--margin", metavar="N", help="The least gain that counts.  [default: 0.10]"),
    options.cost,
    click.option("--max-cost-ratio", metavar="N", help="A fixed cap on cost, in baselines."),
    click.option(
        "--price",
        multiple=True,
        metavar="NAME=USD",
        help="Per million tokens: input, output, cache_read, cache_write; or judge.input and so on.",
    ),
    click.option("--approver", multiple=True, metavar="KEY", help="A public key that may approve."),
    click.option("--runner", metavar="KEY", help="The public key that alone may run it."),
    click.option("--witness", metavar="REPO", help="A git remote that lets one copy run."),
    click.option("--force-load", is_flag=True, help="Make the agent load the skill."),
    click.option("--evals", metavar="FILE", help="The cases.  [default: the nearest suite]"),
)


def chosen(flags: dict[str, object]) -> "PlanFlags":
    from governor.plans.flags import parse_flags

    return parse_flags(flags)
