"""`extend`: gives an unresolved run, or a set, more rounds or more budget."""

from typing import TYPE_CHECKING

import click

from governor.cli import options, step_options
from governor.cli.results import Printing, print_audited, print_set

if TYPE_CHECKING:
    from governor.model.allowed import Allowed


@click.command()
@step_options.experiment
@step_options.run_id
@click.option("--rounds", type=click.IntRange(1), metavar="N", help="Allow N more rounds.")
@click.option("--max-usd", metavar="N", help="Allow N more dollars.")
@click.option("--max-calls", type=click.IntRange(1), metavar="N", help="Allow N more calls.")
@click.option("--max-tokens", type=click.IntRange(1), metavar="N", help="Allow N more tokens.")
@click.option("--max-seconds", metavar="N", help="Allow N more seconds.")
@step_options.allow_live
@step_options.jobs
@step_options.require
@step_options.reason("Record why the run goes on.")
@step_options.allowances
@step_options.key
@step_options.verbose
@options.as_json
def extend(
    experiment: str,
    run_id: str | None,
    rounds: int | None,
    max_usd: str | None,
    max_calls: int | None,
    max_tokens: int | None,
    max_seconds: str | None,
    allow_live: bool,
    jobs: int,
    require: tuple[str, ...],
    reason: str,
    allow: "Allowed",
    key: str | None,
    verbose: bool,
    as_json: bool,
) -> int:
    """Go on with a run that ended unresolved. No call is repeated."""
    from governor.cli.spending import at_the_terminal, reported
    from governor.pipeline.extend import run_extension
    from governor.pipeline.skill_set.extend import run_set_extension
    from governor.plans.extension import More
    from governor.runner.options import RunOptions
    from governor.verifier.index import is_set

    more = More.of(
        rounds=rounds,
        max_usd=max_usd,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_seconds=max_seconds,
    )
    run_options = RunOptions(key, allow_live, jobs, allow=allow)
    how = Printing(as_json, verbose, require, key)
    if is_set(experiment):
        step_options.refuse_for_a_set(run_id=run_id, max_tokens=max_tokens, max_seconds=max_seconds)
        with at_the_terminal(run_options, verbose=verbose) as attended:
            table = run_set_extension(experiment, more, attended, reason=reason)
        return reported(table.folder, print_set(table, how, step_options.allowance_flags(allow)))
    with at_the_terminal(run_options, verbose=verbose) as attended:
        audited = run_extension(experiment, more, attended, run_id=run_id, reason=reason)
    return reported(audited.experiment, print_audited(audited, how))


COMMANDS = (extend,)
