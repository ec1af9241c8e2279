"""Reads the evidence bundle of Timeless Harness, and checks that no row is missing or doubled.

The bundle has two conditions. `mapping.md` gives each pair's two opaque ids. Each grader N has
`grades/gN-scores.csv` with a row per output, and `grades/gN-winners.csv` with a row per pair.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from governor.formats.csv_table import read_table
from governor.model import limits
from governor.model.codec import decode, require_number
from governor.model.errors import EvidenceError, InputError
from governor.model.numbers import number
from governor.model.text import as_text
from governor.model.typed_words import plain_name, yes_or_no
from governor.seal.files import inside, read_regular

T = TypeVar("T")

MANIFEST = "manifest.json"
FLAGS = ("fatal_omission", "unnecessary_process")

_Small = Annotated[int, Meta(ge=1, le=1000)]
_Names = Annotated[tuple[str, ...], Meta(min_length=1, max_length=1000)]


class ByArm(msgspec.Struct, Generic[T], frozen=True):
    baseline: T
    treatment: T


class Preferences(msgspec.Struct, frozen=True):
    baseline_wins: int
    treatment_wins: int
    ties: int


class Figures(msgspec.Struct, frozen=True):
    """What the bundle claims under "recomputed_aggregate"."""

    preference_counts: Preferences
    mean_dimension_score: ByArm[Decimal]
    fatal_omission_flags: ByArm[int]
    unnecessary_process_flags: ByArm[int]

    def __post_init__(self) -> None:
        for mean in msgspec.structs.astuple(self.mean_dimension_score):
            require_number("mean_dimension_score", mean)


class _Range(msgspec.Struct, frozen=True):
    minimum: int
    maximum: int


class _Design(msgspec.Struct, frozen=True):
    cases: _Names
    trials_per_case: _Small
    grader_result_sets: _Small
    score_range: _Range
    dimensions: _Names


class _Interpretation(msgspec.Struct, frozen=True):
    decision: str
    current_governor_effectiveness: str


class BundleManifest(msgspec.Struct, frozen=True):
    schema_version: Literal[1]
    design: _Design
    expected_counts: dict[str, int]
    recomputed_aggregate: Figures
    interpretation: _Interpretation


class Marks(NamedTuple):
    scores: tuple[Decimal, ...]
    flags: tuple[bool, ...]


class Grade(NamedTuple):
    """One grader on one pair. `preference` is +1 for the treatment and −1 for the baseline."""

    case: str
    trial: int
    baseline: Marks
    treatment: Marks
    preference: int


_Pairs = dict[tuple[str, int], tuple[str, str]]


def read_bundle(folder: Path, files: Collection[str]) -> tuple[BundleManifest, list[Grade]]:
    """`files` are the bundle's own. Raises EvidenceError."""
    with _reading(folder, MANIFEST) as text:
        manifest = decode(text.encode(), BundleManifest)
        design = manifest.design
        if len(design.cases) * design.trials_per_case * 2 > limits.TRIALS:
            raise ValueError(f"it has over {limits.TRIALS:,} trials")
    with _reading(folder, "mapping.md") as text:
        pairs = _pairs(text, ("baseline_id", "timeless_id"))
        trials = range(1, design.trials_per_case + 1)
        _require_exactly([(case, trial) for case in design.cases for trial in trials], pairs)
        outputs = [name for ids in pairs.values() for name in ids]
        _require_exactly(dict.fromkeys(outputs), outputs)
    graders, grades = range(1, design.grader_result_sets + 1), list[Grade]()
    for grader in graders:
        with _reading(folder, f"graders/grader-manifest-{grader}.md") as text:
            shown = _pairs(text, ("first_id", "second_id"))
            ours, theirs = ([(*k, *sorted(v)) for k, v in p.items()] for p in (pairs, shown))
            _require_exactly(ours, theirs)
        grades += _grades(folder, f"grades/g{grader}", design, pairs)
    kinds = {
        "case_files": [f"cases/{case}.md" for case in design.cases],
        "opaque_outputs": [f"outputs/{name}.md" for name in outputs],
        "grader_manifests": [f"graders/grader-manifest-{n}.md" for n in graders],
        "grader_note_files": [f"grades/g{n}-notes.md" for n in graders],
    }
    tables = [f"grades/g{n}-{kind}.csv" for n in graders for kind in ("scores", "winners")]
    counts = {kind: len(names) for kind, names in kinds.items()}
    counts |= {"paired_trials": len(pairs), "pair_preferences": len(grades)}
    counts["score_rows"] = 2 * len(grades)
    with _reading(folder, MANIFEST):
        wanted = [*tables, *(name for names in kinds.values() for name in names)]
        _require_exactly(wanted, (name for name in files if "/" in name), "file")
        for kind, claimed in manifest.expected_counts.items():
            if counts.get(kind, claimed) != claimed:
                raise ValueError(f"it expects {claimed} {kind}, but there are {counts[kind]}")
    return manifest, grades


def _grades(folder: Path, stem: str, design: _Design, pairs: _Pairs) -> Iterator[Grade]:
    dimensions, scale = [plain_name(name) for name in design.dimensions], design.score_range
    with _reading(folder, f"{stem}-scores.csv") as text:
        rows = [row.cells for row in read_table(text, ("case", "trial", "id", *dimensions, *FLAGS))]
        wanted = [(*pair, name) for pair, ids in pairs.items() for name in ids]
        _require_exactly(wanted, ((*_pair(row), row["id"]) for row in rows))
        marks = {
            row["id"]: Marks(
                tuple(number(row[name]) for name in dimensions),
                tuple(yes_or_no(row[name]) for name in FLAGS),
            )
            for row in rows
        }
        for name, given in marks.items():
            if not all(scale.minimum <= score <= scale.maximum for score in given.scores):
                raise ValueError(f"a score of {name} is off the scale")
    with _reading(folder, f"{stem}-winners.csv") as text:
        rows = [row.cells for row in read_table(text, ("case", "trial", "winner"))]
        _require_exactly(pairs, map(_pair, rows))
        for row in rows:
            baseline, treatment = pairs[_pair(row)]
            signs = {baseline.lower(): -1, treatment.lower(): 1, "tie": 0}
            if (sign := signs.get(row["winner"].lower())) is None:
                raise ValueError(f'the winner "{row["winner"]}" is not in its pair')
            yield Grade(*_pair(row), marks[baseline], marks[treatment], sign)


def _pairs(markdown: str, columns: tuple[str, str]) -> _Pairs:
    """The two ids in each row of a Markdown table."""
    table = (line for line in markdown.split("\n") if re.match(r"\s*\|.*\w", line))
    rows = [row.cells for row in read_table("\n".join(table), ("case", "trial", *columns))]
    pairs = {_pair(row): (row[columns[0]], row[columns[1]]) for row in rows}
    _require_exactly(pairs, map(_pair, rows))
    return pairs


def _pair(row: dict[str, str]) -> tuple[str, int]:
    return row["case"], int(row["trial"])


def _require_exactly(wanted: Iterable[T], given: Iterable[T], what: str = "row") -> None:
    once, seen = Counter(iter(wanted)), Counter(iter(given))
    for odd, fault in (
        (once - seen, "is missing"),
        (seen - once, "is doubled or not in the design"),
    ):
        for key in odd:
            name = " ".join(map(str, key)) if isinstance(key, tuple) else key
            raise ValueError(f'the {what} "{name}" {fault}')


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[str]:
    """Gives the file's text, and names the file in any complaint about it."""
    try:
        yield as_text(read_regular(inside(folder, name), limits.TEXT_BYTES), name)
    except OSError as error:
        raise EvidenceError("malformed", f"{name}: {error.strerror}") from None
    except InputError as error:
        raise EvidenceError("malformed", str(error)) from None
    except ValueError as error:
        raise EvidenceError("malformed", f"{name}: {error}") from None
