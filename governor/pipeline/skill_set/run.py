"""`run` of a set."""

from governor.model.layout import AnyPath
from governor.pipeline.skill_set.execute import AuditedSet, SetWork, execute_set, with_signer
from governor.runner.index_writer import writable_index
from governor.runner.options import RunOptions
from governor.runner.set_spending import settled_traces
from governor.runner.signing_key import signer_for
from governor.runner.tasks import Task
from governor.verifier.experiment import locate, read


def run_set(folder: AnyPath, options: RunOptions) -> AuditedSet:
    """Take the latest audit to its table from the frozen inputs alone, as its runner must."""
    folder = locate(folder)
    options = with_signer(options, folder)
    with writable_index(folder, signer_for(options.key)) as index:
        traces = settled_traces(index, options)
        tasks = [
            Task(name, folder / name, run_id)
            for name, run_id in index.runs.items()
            if read(folder / name).run(run_id).decision is None
        ]
        return execute_set(index, traces, SetWork(index.latest, tasks), options)
