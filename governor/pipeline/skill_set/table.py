"""Seals a set's table, and writes it out."""

from msgspec.structs import replace

from governor.model.skill_set import TABLES, OutcomeRecord
from governor.report.skill_set.formats import RENDERERS
from governor.report.skill_set.rows import SkillTable, table_of
from governor.runner.index_writer import append
from governor.seal.digests import digest_of
from governor.seal.durable import publish
from governor.seal.signer import Signer
from governor.verifier.index import Index


def seal_table(index: Index, signer: Signer, *, is_finished: bool) -> SkillTable:
    """Make the table from the ledgers as they stand. One that says nothing new is not sealed."""
    table = table_of(index)
    files = {name: RENDERERS[format](table) for format, name in TABLES.items()}
    record = OutcomeRecord(
        heads={name: index.experiment(name).head for name in index.runs},
        finished=is_finished,
        tables={name: digest_of(data) for name, data in files.items()},
    )
    last = index.records[-1]
    if last != replace(record, seq=last.seq, prev=last.prev, time=last.time, signer=last.signer):
        append(index, record, signer)
    for name, data in files.items():
        publish(index.folder / name, data)
    return table
