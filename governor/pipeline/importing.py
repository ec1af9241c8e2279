"""`import`: seals another harness's results as a run, for the same rule and report."""

from dataclasses import dataclass
from pathlib import Path

from governor.importers.source import ResultFiles
from governor.model.errors import InputError
from governor.model.frozen import Frozen
from governor.model.layout import AnyPath
from governor.model.records import ImportRecord
from governor.model.text import one_line
from governor.plans.flags import parse_flags
from governor.plans.from_results import read_results, read_terms
from governor.runner.options import RunOptions
from governor.runner.registration import new_run_id
from governor.runner.signing_key import Key
from governor.runner.writer import create_experiment
from governor.seal.files import describe
from governor.state.features import UNEVEN, features_of


@dataclass(frozen=True)
class Imported:
    experiment: Path
    run_id: str
    rule: str
    rows: int
    cases: int
    arms: tuple[str, ...]
    baseline: str
    repeats: int
    warnings: tuple[str, ...]
    head: str
    harness: str = "csv"


def import_results(
    results: AnyPath,
    output: AnyPath,
    *,
    baseline: str | None = None,
    plan: AnyPath | None = None,
    rule: str | None = None,
    cost: str | None = None,
    score: str | None = None,
    run_id: str | None = None,
    reason: str = "",
    key: Key = None,
) -> Imported:
    """Registers a CSV file's rows, or a harness's own results, as a closed run for `decide`.

    Of `plan`, only `[decision]`, the measures, the hypotheses and `[analysis]` are read.
    `baseline`, `rule` and `cost` override the plan's. `score` names one of several scores. The
    files that were read are sealed beside the rows.
    """
    given = ResultFiles(Path(results))
    terms = read_terms(Path(plan) if plan else None, parse_flags({"rule": rule, "cost": cost}))
    try:
        read = read_results(given, terms, baseline, score)
    except ValueError as error:
        raise InputError(f"{given.path}: {error}") from None
    except OSError as error:
        raise InputError(f"{error.filename}: {describe(error)}") from None
    features = {*features_of(read.plan), *([UNEVEN] if read.uneven else [])}
    with create_experiment(output, RunOptions(key)) as writer:
        run_id = new_run_id(writer, run_id, reason)
        signer = writer.signer.public.text
        with writer.store.batch() as batch:
            source = batch.put(given.sealed)
            batch.commit()
        writer.append(
            ImportRecord(
                run=run_id,
                signer=signer,
                features=tuple(sorted(features)),
                info={"harness": read.harness},
                reason=one_line(reason),
                rule=read.plan.rule,
                source=source,
                frozen=Frozen(read.plan),
                rows=read.rows,
            )
        )
        return Imported(
            experiment=writer.folder,
            run_id=run_id,
            rule=read.plan.rule,
            rows=len(read.rows),
            cases=len(read.plan.cases),
            arms=tuple(read.plan.arms),
            baseline=read.plan.decision.baseline,
            repeats=read.plan.repeats,
            warnings=read.warnings,
            head=writer.head,
            harness=read.harness,
        )
