"""Reads the evidence bundle of Timeless Harness, and checks that no row is missing or doubled.

The bundle has two conditions. `mapping.md` gives each pair's two opaque ids. Each grader N has
`grades/gN-scores.csv` with a row per output, and `grades/gN-winners.csv` with a row per pair.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import product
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
_FLAGS = ("fatal_omission", "unnecessary_process")

_Small = Annotated[int, Meta(ge=1, le=1000)]
_Names = Annotated[tuple[str, ...], Meta(min_length=1, max_length=1000)]


class ByArm(msgspec.Struct, Generic[T], frozen=True):
    """One value for each of the two conditions."""

    baseline: T
    treatment: T


class Preferences(msgspec.Struct, frozen=True):
    """How often each condition was preferred."""

    baseline_wins: int
    treatment_wins: int
    ties: int


class Figures(msgspec.Struct, frozen=True):
    """A bundle's totals, as its manifest claims them under "recomputed_aggregate"."""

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
    """A bundle's manifest.json."""

    schema_version: Literal[1]
    design: _Design
    expected_counts: dict[str, int]
    recomputed_aggregate: Figures
    interpretation: _Interpretation


class Marks(NamedTuple):
    """One grader's marks for one output: a score for each dimension, and two flags."""

    scores: tuple[Decimal, ...]
    fatal_omission: bool
    unnecessary_process: bool


class Grade(NamedTuple):
    """One grader on one pair. `preference` is +1 for the treatment and −1 for the baseline."""

    case: str
    trial: int
    baseline: Marks
    treatment: Marks
    preference: int


_Pairs = dict[tuple[str, int], tuple[str, str]]  # The ids of two outputs, by case and trial.


def read_bundle(folder: Path, files: Collection[str]) -> tuple[BundleManifest, list[Grade]]:
    """Return the manifest and every grade of a bundle that consists of `files`.

    Raise EvidenceError if a row or a file is missing, doubled or malformed.
    """
    with _reading(folder, MANIFEST) as text:
        manifest = decode(text.encode(), BundleManifest)
        design = manifest.design
        if len(design.cases) * design.trials_per_case * 2 > limits.TRIALS:
            raise ValueError(f"it has over {limits.TRIALS:,} trials")
    with _reading(folder, "mapping.md") as text:
        pairs = _parse_pairs(text, "baseline_id", "timeless_id")
        _require_exactly(product(design.cases, range(1, design.trials_per_case + 1)), pairs)
        outputs = [name for ids in pairs.values() for name in ids]
        _require_exactly(dict.fromkeys(outputs), outputs)
    grades: list[Grade] = []
    for grader in range(1, design.grader_result_sets + 1):
        with _reading(folder, f"graders/grader-manifest-{grader}.md") as text:
            shown = _parse_pairs(text, "first_id", "second_id")
            _require_exactly(_in_either_order(pairs), _in_either_order(shown))
        marks = _read_marks(folder, grader, design, pairs)
        grades += _read_grades(folder, grader, pairs, marks)
    with _reading(folder, MANIFEST):
        _require_contents(manifest, files, outputs, grades=len(grades))
    return manifest, grades


def _require_contents(
    manifest: BundleManifest, files: Collection[str], outputs: list[str], grades: int
) -> None:
    """Check that the bundle has just the files of its design, and the counts that it expects."""
    graders = range(1, manifest.design.grader_result_sets + 1)
    files_by_kind = {
        "case_files": [f"cases/{case}.md" for case in manifest.design.cases],
        "opaque_outputs": [f"outputs/{name}.md" for name in outputs],
        "grader_manifests": [f"graders/grader-manifest-{n}.md" for n in graders],
        "grader_note_files": [f"grades/g{n}-notes.md" for n in graders],
    }
    wanted = [f"grades/g{n}-{kind}.csv" for n in graders for kind in ("scores", "winners")]
    counts = {
        "paired_trials": len(outputs) // 2,
        "pair_preferences": grades,
        "score_rows": 2 * grades,
    }
    for kind, names in files_by_kind.items():
        wanted += names
        counts[kind] = len(names)
    _require_exactly(wanted, (name for name in files if "/" in name), what="file")
    for kind, claimed in manifest.expected_counts.items():
        if kind in counts and counts[kind] != claimed:
            raise ValueError(f"it expects {claimed} {kind}, but there are {counts[kind]}")


def _read_marks(folder: Path, grader: int, design: _Design, pairs: _Pairs) -> dict[str, Marks]:
    """Return one grader's marks, by the id of the output."""
    dimensions = [plain_name(name) for name in design.dimensions]
    scale = design.score_range
    with _reading(folder, f"grades/g{grader}-scores.csv") as text:
        columns = ("case", "trial", "id", *dimensions, *_FLAGS)
        rows = [row.cells for row in read_table(text, columns)]
        wanted = [(*pair, name) for pair, ids in pairs.items() for name in ids]
        _require_exactly(wanted, ((*_pair_of(row), row["id"]) for row in rows))
        marks = {}
        for row in rows:
            marks[row["id"]] = Marks(
                scores=tuple(number(row[name]) for name in dimensions),
                fatal_omission=yes_or_no(row["fatal_omission"]),
                unnecessary_process=yes_or_no(row["unnecessary_process"]),
            )
        for name, given in marks.items():
            if not all(scale.minimum <= score <= scale.maximum for score in given.scores):
                raise ValueError(f"a score of {name} is off the scale")
    return marks


def _read_grades(
    folder: Path, grader: int, pairs: _Pairs, marks: dict[str, Marks]
) -> Iterator[Grade]:
    with _reading(folder, f"grades/g{grader}-winners.csv") as text:
        rows = [row.cells for row in read_table(text, ("case", "trial", "winner"))]
        _require_exactly(pairs, map(_pair_of, rows))
        for row in rows:
            case, trial = _pair_of(row)
            baseline, treatment = pairs[case, trial]
            preferences = {baseline.lower(): -1, treatment.lower(): 1, "tie": 0}
            winner = row["winner"].lower()
            if winner not in preferences:
                raise ValueError(f'the winner "{row["winner"]}" is not in its pair')
            yield Grade(
                case=case,
                trial=trial,
                baseline=marks[baseline],
                treatment=marks[treatment],
                preference=preferences[winner],
            )


def _parse_pairs(markdown: str, first: str, second: str) -> _Pairs:
    """Return the ids in two columns of a Markdown table."""
    table = "\n".join(line for line in markdown.split("\n") if re.match(r"\s*\|.*\w", line))
    rows = [row.cells for row in read_table(table, ("case", "trial", first, second))]
    pairs = {_pair_of(row): (row[first], row[second]) for row in rows}
    _require_exactly(pairs, map(_pair_of, rows))
    return pairs


def _in_either_order(pairs: _Pairs) -> list[tuple[object, ...]]:
    return [(case, trial, *sorted(ids)) for (case, trial), ids in pairs.items()]


def _pair_of(row: dict[str, str]) -> tuple[str, int]:
    return row["case"], int(row["trial"])


def _require_exactly(wanted: Iterable[T], given: Iterable[T], what: str = "row") -> None:
    """Raise ValueError unless the same items are given as are wanted, in any order."""
    wanted_counts = Counter(iter(wanted))  # Without iter(), a dict's values would be the counts.
    given_counts = Counter(iter(given))
    for key in wanted_counts - given_counts:
        raise ValueError(f'the {what} "{_in_words(key)}" is missing')
    for key in given_counts - wanted_counts:
        raise ValueError(f'the {what} "{_in_words(key)}" is doubled or not in the design')


def _in_words(key: object) -> str:
    return " ".join(map(str, key)) if isinstance(key, tuple) else str(key)


@contextmanager
def _reading(folder: Path, name: str) -> Iterator[str]:
    """Give a file's text, and turn any error in the block into an EvidenceError that names it."""
    try:
        yield as_text(read_regular(inside(folder, name), limits.TEXT_BYTES), name)
    except OSError as error:
        raise EvidenceError("malformed", f"{name}: {error.strerror}") from None
    except InputError as error:
        raise EvidenceError("malformed", str(error)) from None
    except ValueError as error:
        raise EvidenceError("malformed", f"{name}: {error}") from None
