"""The formats of results that `import` reads. The first one that recognises a source reads it."""

from governor.formats.csv_table import NoHeaderError
from governor.importers import benchmark, harbor, inspect_log, iteration, promptfoo, table
from governor.importers.protocol import ReadResults, ResultFormat, Wanted
from governor.importers.source import ResultFiles

READERS = (
    benchmark.READER,
    iteration.READER,
    promptfoo.READER,
    harbor.READER,
    inspect_log.READER,
    table.READER,
)


def read_source(source: ResultFiles, wanted: Wanted) -> tuple[ResultFormat, ReadResults]:
    """Return the source's format and its results. Raise ValueError if they cannot be read."""
    cause = "its shape is unknown"
    reader = next((reader for reader in READERS if reader.recognises(source)), None)
    if reader is not None:
        try:
            return reader, reader.read(source, wanted)
        except NoHeaderError as error:
            cause = str(error)
    formats = "; ".join(each.description for each in READERS)
    raise ValueError(f"{cause}. governor reads: {formats}")
