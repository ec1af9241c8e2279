"""The shapes of results that `import` reads. The first reader that knows a source reads it."""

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
    """Raises ValueError."""
    cause = "its shape is unknown"
    if reader := next((reader for reader in READERS if reader.knows(source)), None):
        try:
            return reader, reader.read(source, wanted)
        except NoHeaderError as error:
            cause = str(error)
    raise ValueError(f"{cause}. governor reads: {'; '.join(each.shape for each in READERS)}")
