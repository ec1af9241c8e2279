"""What docs/api.md shows, today and in the last release, works unless the changelog says not."""

import inspect
import pkgutil
import re
import sys
import typing

import pytest

import governor
from tests.support.lab import ROOT
from tests.support.releases import source_of
from tests.test_docs import blocks, succeeds

NAME = re.compile(r"`([A-Za-z_]\w*)(?:[(=][^`]*)?`")
CALL = re.compile(r"`(\w+)\(([^`]*)\)`")


@pytest.fixture(params=["today", "released"])
def manual(request, tmp_path_factory):
    """The page, and the names in it that need no longer work."""
    if request.param == "today":
        return (ROOT / "docs/api.md").read_text(), set()
    rows = re.findall(r"^\|([^|]*)\|", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    broken = set(NAME.findall("".join(rows)))
    return (source_of(2, tmp_path_factory) / "docs/api.md").read_text(), broken


def rows_of(page):
    """The table of functions: the calls that each row shows, and what it says of them."""
    rows = re.findall(r"^\| (`\w+\(.*?) \| (.*) \|$", page, re.MULTILINE)
    assert len(rows) > 10
    return [(CALL.findall(calls), text) for calls, text in rows]


def attributes_of(kind, depth=3):
    """The attributes of a result, and of the public classes in it."""
    names = set()
    for inner in typing.get_args(kind):
        names |= attributes_of(inner, depth)
    if depth and getattr(kind, "__module__", "").startswith("governor."):
        fields = inspect.get_annotations(kind) if inspect.isclass(kind) else {}
        names |= {*dir(kind), *fields, *getattr(kind, "__dataclass_fields__", ())}
        for field in fields.values():
            names |= attributes_of(field, depth - 1)
    return names


def test_each_function_takes_the_arguments_that_the_manual_shows(manual):
    page, broken = manual
    for calls, _ in rows_of(page):
        for name, shown in calls:
            if name in broken and name not in dir(governor):
                continue
            before, _, after = shown.partition("*")
            positional = re.findall(r"(?<![=\w])\w+", before)
            keywords = set(re.findall(r"(?<![=\w])\w+", after)) - broken
            signature = inspect.signature(getattr(governor, name))
            signature.bind(*positional, **dict.fromkeys(keywords))
            signature.bind(**dict.fromkeys([*positional, *keywords]))


def test_each_result_has_the_attributes_that_the_manual_shows(manual):
    page, broken = manual
    for calls, text in rows_of(page):
        shown = set(NAME.findall(re.sub(r"`\w+=[^`]*`", "", text)))
        known = {*dir(governor), *broken, "None"}
        for name in {*dict(calls), *shown} & set(dir(governor)):
            function = getattr(governor, name)
            if inspect.isfunction(function):
                signature = inspect.signature(function, eval_str=True)
                known |= {*signature.parameters, *attributes_of(signature.return_annotation)}
        assert shown - known == set(), calls


def test_each_class_and_error_that_the_manual_names_is_exported(manual):
    page, broken = manual
    classes = {name for name in NAME.findall(page) if re.fullmatch(r"([A-Z][a-z]+)+", name)}
    assert classes - {"None", "Decimal", *broken, *dir(governor)} == set()
    statuses = re.findall(r"^\| `(\w+Error)` \|.*\| (\d) \|$", page, re.MULTILINE)
    assert len(statuses) >= 3
    for name, status in statuses:
        assert getattr(governor, name).exit_status == int(status)


def test_every_exported_name_loads_and_none_is_hidden_by_a_subpackage():
    modules = {module.name for module in pkgutil.iter_modules(governor.__path__)}
    assert all(getattr(governor, name) for name in dir(governor))
    assert not modules & set(dir(governor))


@pytest.mark.slow
def test_the_released_manuals_program_still_runs(lab, scripted_engine, tmp_path_factory):
    page = source_of(2, tmp_path_factory) / "docs/api.md"
    succeeds("bash", "-euxo", "pipefail", "-c", "".join(blocks(page, "sh")))
    succeeds(sys.executable, "-c", "".join(blocks(page, "python")))
