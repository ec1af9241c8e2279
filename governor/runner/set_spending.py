"""Reads what a set has spent, before it spends more."""

from governor.runner.options import RunOptions
from governor.runner.writer import open_experiment
from governor.verifier.index import Index, Trace, read_traces


def settled_traces(index: Index, options: RunOptions) -> dict[str, Trace]:
    """Return each experiment's trace, once the calls that a kill left in flight have their charge.

    A call that was still waiting for its witness turns out to be free. Were it charged until then,
    a run could close at a limit of the set that `verify` finds was never reached.
    """
    traces = read_traces(index)
    runs = index.runs if index.sets else {}
    for name, run_id in runs.items():
        if not any(call.outcome == "interrupted" for _, _, call in traces[name].calls):
            continue
        from governor.runner.endings import seal_interrupted  # Slow to load.
        from governor.runner.witness import witnessed

        with open_experiment(index.folder / name, options) as writer:
            run = writer.run(run_id)
            is_ours = run.operator == writer.signer.public.text
            if run.in_flight and run.plan.approval.witness is not None and is_ours:
                with witnessed(writer, run) as witness:
                    seal_interrupted(writer, run, witness)
                traces[name] = Trace.of(writer)
    return traces
