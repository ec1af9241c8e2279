"""The published vectors hold. `make conformance` makes those that are new."""

import json
from typing import get_args

import pytest

from governor.model.errors import ProblemKind
from governor.model.records import KINDS
from governor.state.features import FEATURES
from tests.support.conformance import FOLDER, features_in, found_in, records_in
from tests.support.lab import ROOT
from tools.conformance.__main__ import VECTORS

INDEX = json.loads((FOLDER / "index.json").read_bytes())


@pytest.mark.parametrize("entry", INDEX, ids=lambda entry: entry["file"].rpartition("/")[2])
def test_a_vector_gives_its_problems(entry):
    assert found_in(entry) == entry["problems"]


def test_each_kind_of_problem_has_a_vector():
    assert {kind for entry in INDEX for kind in entry["problems"]} == set(get_args(ProblemKind))


def test_each_feature_and_each_kind_of_record_is_in_an_honest_vector():
    honest = {entry["file"] for entry in INDEX if not entry["problems"]}
    records = [record for file in honest for record in records_in(FOLDER / file)]
    assert {name for record in records for name in record.get("features", ())} == FEATURES
    assert {record["kind"] for record in records} == {*KINDS, "set", "outcome"}


def test_a_vector_says_what_it_needs_in_the_specifications_names():
    page = (ROOT / "spec/README.md").read_text()
    for entry in INDEX:
        if not entry["problems"] and entry["file"] != "vectors/zip-spellings.zip":
            assert features_in(FOLDER / entry["file"]) <= set(entry["needs"]), entry["file"]
        assert all(f"`{name}`" in page for name in entry["needs"])


def test_every_zip_and_every_maker_is_in_the_index():
    listed = {entry["file"] for entry in INDEX}
    assert {f"vectors/{path.name}" for path in FOLDER.glob("vectors/*")} <= listed
    assert {f"vectors/{vector.name}.zip" for vector in VECTORS} <= listed
