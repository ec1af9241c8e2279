"""`export` of a set."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from governor.model.layout import GIT_FILES, INDEX, AnyPath
from governor.model.skill_set import TABLES
from governor.pipeline.execute import require_verified
from governor.pipeline.export import Exported, export
from governor.runner.export_target import staged
from governor.runner.index_writer import locked_index, require_outside
from governor.runner.signing_key import Key
from governor.verifier.experiment import locate


def export_set(
    folder: AnyPath,
    output: AnyPath,
    *,
    withhold: Iterable[str] = (),
    unblind: bool = False,
    key: Key = None,
) -> Exported:
    """Exports every experiment that the index names, with the index and the tables."""
    kinds, target = [withhold] if isinstance(withhold, str) else list(withhold), Path(output)
    with locked_index(locate(folder)) as index:
        require_verified(index.folder)
        require_outside(index, target)
        with staged(target) as draft:
            each = [
                export(index.folder / name, draft / name, withhold=kinds, unblind=unblind, key=key)
                for name in index.named()
            ]
            (draft / INDEX / "ledger").mkdir(parents=True)
            # With anything withheld there are no reports, so every link of the page would be dead.
            tables = [name for kind, name in TABLES.items() if not (kinds and kind == "html")]
            own = [f"{INDEX}/ledger/{name}" for name in index.ledger.files()]
            for path in (*own, *filter(index.files.exists, tables)):
                shutil.copyfile(index.folder / path, draft / path)
            for path, data in GIT_FILES.items():
                (draft / path).write_bytes(data)
            sizes = [path.stat().st_size for path in draft.rglob("*") if path.is_file()]
    size = target.stat().st_size if target.is_file() else sum(sizes)
    withheld = tuple(sorted({kind for one in each for kind in one.withheld}))
    return Exported(target, withheld, len(sizes), size, index.heads[-1])
