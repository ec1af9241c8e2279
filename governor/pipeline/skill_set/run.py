"""`run` of a set."""

from collections.abc import Callable

from governor.model.allowed import Allowed
from governor.model.layout import AnyPath
from governor.pipeline.skill_set.work import AuditedSet, Offer, RunOptions, Work, carry_out_set
from governor.runner.index_writer import writable_index
from governor.runner.progress import Watcher
from governor.runner.signing_key import Key, signer_for
from governor.verifier.experiment import locate, read
from governor.verifier.index import read_traces


def run_set(
    folder: AnyPath,
    *,
    allow_live: bool = False,
    jobs: int = 1,
    show: Callable[[Offer], None] | None = None,
    confirm: Callable[[], bool] | None = None,
    progress: Watcher | None = None,
    key: Key = None,
    allow: Allowed | None = None,
) -> AuditedSet:
    """Takes the latest audit to its table from the frozen inputs alone, as its runner must."""
    signer = signer_for(key, place := locate(folder))
    with writable_index(place, signer) as index:
        traces = read_traces(index)
        runs = {name: read(place / name).run(run_id) for name, run_id in index.runs.items()}
        todo = {name: run for name, run in runs.items() if run.decision is None}
        terms = RunOptions(allow_live, jobs, show, confirm, progress, signer, allow)
        return carry_out_set(index, traces, Work(index.latest, todo, {}, {}), terms)
