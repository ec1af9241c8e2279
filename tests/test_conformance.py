"""The published vectors hold. After a change to format 2, run `make conformance`."""

import fnmatch
import json
import zipfile
from typing import get_args

import pytest

from governor.model.errors import ProblemKind
from governor.model.records import KINDS
from governor.state.features import FEATURES
from tests.support.conformance import FOLDER, found_in

INDEX = json.loads((FOLDER / "index.json").read_bytes())


@pytest.mark.parametrize("entry", INDEX, ids=lambda entry: entry["file"].rpartition("/")[2])
def test_a_vector_gives_its_problems(entry):
    assert found_in(entry) == entry["problems"]


def test_each_kind_of_problem_has_a_vector():
    assert {kind for entry in INDEX for kind in entry["problems"]} == set(get_args(ProblemKind))


def test_each_feature_and_each_kind_of_record_is_in_an_honest_vector():
    names = {entry["file"] for entry in INDEX if not entry["problems"]}
    features, kinds = set(), set()
    for name in (name for name in names if name.endswith(".zip")):
        with zipfile.ZipFile(FOLDER / name) as archive:
            for path in fnmatch.filter(archive.namelist(), "*ledger/*.json"):
                record = json.loads(archive.read(path))
                features.update(record.get("features", ()))
                kinds.add(record["kind"])
    assert features == FEATURES
    assert kinds == {*KINDS, "set", "outcome"}
