"""What the commands do with a folder of skills, or with the set that its audit made."""

from governor.cli.output import emit
from governor.cli.results import Printing, meets


def is_set(path: str) -> bool:
    from governor.verifier.index import is_set

    return is_set(path)


def status(folder: str, model: str | None, require_fresh: bool, how: Printing) -> int:
    from governor.estimates.skill_set import folded
    from governor.pipeline.skill_set.status import status_of_set
    from governor.report.skill_set.formats import text_lines
    from governor.report.skill_set.rows import SkillTable

    now = status_of_set(folder, model=model)
    changes = {
        name: [f"{'STALE' if stale else 'not compared'}: {line}" for line in now.changes[name][:3]]
        for name, stale in now.stale.items()
    }
    fresh = sum(stale is False for stale in now.stale.values())
    lines = [*text_lines(SkillTable(now.skills, now.notes)), "", *folded(changes)]
    emit(
        now,
        how.as_json,
        *lines,
        f"{fresh:,} of {len(now.stale):,} are known to be current",
        head=now.head,
    )
    is_met = meets(now.skills, how.require)
    return 0 if is_met and not (require_fresh and fresh < len(now.stale)) else 1
