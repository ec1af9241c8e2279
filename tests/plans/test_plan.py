import json
import os
import tomllib
from pathlib import Path

import jsonschema
import pytest

from governor.model.schemas import schemas
from tests.support.lab import ROOT, snapshot
from tests.support.plans import read_plan

COMMAND = 'kind = "command"\ncommand = ["./agent.sh"]'
CHECK = 'checks = [{ contains = "7431" }]'
PEM = "-----BEGIN " + "PRIVATE KEY-----\nTm90IGEga2V5Lg==\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": "repeat = 3"}, 'unknown key "repeat"; did you mean "repeats"?'),
        (
            {"tables": "[decision]\nmargn = 0.1"},
            'decision: unknown key "margn"; did you mean "margin"',
        ),
        (
            {"case": 'checks = [{ contain = "x" }]'},
            'case "c1" checks[0]: unknown key "contain"; did',
        ),
        ({"agent": 'kind = "codx"'}, "choose from"),
        ({"tables": "[budget]\nmax_usd = nan"}, "max_usd must be a finite number"),
        ({"tables": "[budget]\nmax_seconds = inf"}, "max_seconds must be a finite number"),
        ({"tables": "[budget]\nmax_tokens = nan"}, "budget.max_tokens: expected int"),
        ({"tables": "[budget]\nmax_calls = -1"}, "budget.max_calls"),
        ({"tables": "[budget]\ncall_seconds = -0.5"}, "call_seconds must be above 0"),
        ({"tables": "[decision]\nmax_cost_ratio = 0.9"}, "max_cost_ratio must be at least 1"),
        ({"tables": "[decision]\nmargin = 1e-999999999"}, "decimal places"),
        ({"tables": "[decision]\nmargin = 0,1"}, "not valid TOML"),
        ({"tables": '[decision]\nbaseline = "native"'}, 'no arm is named "native"'),
        ({"tables": '[decision]\nnarrow_to = ["tag"]'}, 'no case has the tag "tag"'),
        (
            {"tables": '[decision]\nnarrow_to = ["t"]', "case": f'tags = ["t"]\n{CHECK}'},
            "every case",
        ),
        ({"tables": "[decision]\nstop_early = true", "repeats": 1}, "stop_early cannot be used"),
        ({"tables": "[decision]\ngeneralize = true", "cases": 1}, "no interval"),
        ({"tables": '[[cases]]\nid = "c1"\nprompt = "x"'}, 'duplicate case id "c1"'),
        ({"tables": '[[cases]]\nid = "x"\nprompt = "x"'}, 'case "x": it has no checks'),
        ({"tables": '[[cases]]\nid = "a/b"\nprompt = "x"'}, 'without "/"'),
        ({"tables": '[approval]\napprovers = ["ssh-rsa AAAA"]'}, "not a public key"),
        ({"cases": 0}, 'the key "cases" is missing'),
        ({"repeats": 0}, "repeats"),
        ({"repeats": 10**9}, "over the limit of 100,000"),
        ({"arms": "[arms.baseline]"}, "2 to 26 arms"),
        ({"arms": '[arms.baseline]\n[arms.a]\nskills = ["gone"]'}, 'arm "a": gone does not exist'),
        ({"arms": '[arms.baseline]\n[arms.a]\nskills = ["skills"]'}, "skills has no file SKILL.md"),
        (
            {"arms": '[arms.baseline]\n[arms.a]\nfiles = { "../x" = "agent.sh" }'},
            "inside the workspace",
        ),
        (
            {"case": 'checks = [{ run = "x", hidden = "hidden/a" }]'},
            'case "c1": hidden/a does not exist',
        ),
        ({"case": 'checks = [{ regex = "(" }]'}, "regex (:"),
        ({"case": 'checks = [{ contains = "" }]'}, "could never fail"),
        ({"case": 'checks = [{ contains = "a", run = "b" }]'}, "exactly one"),
        ({"case": f'workspace = "gone"\n{CHECK}'}, "gone does not exist"),
        ({"case": f'workspace = "."\n{CHECK}'}, "holds the output folder"),
        ({"case": f'workspace = {{ git = "skills" }}\n{CHECK}'}, "is not in a git repository"),
        ({"agent": 'kind = "command"\ncommand = ["./gone.sh"]'}, "gone.sh does not exist"),
        ({"agent": 'kind = "command"\ncommand = ["no-such-agent"]'}, "is not on the PATH"),
        ({"agent": 'kind = "command"\ncommand = ["./plan.toml"]'}, "chmod +x"),
        ({"agent": 'kind = "command"\ncommand = ["./skills"]'}, "skills is a folder"),
        ({"arms": '[arms.baseline]\n[arms.a]\nskill = ["s"]'}, 'arm "a": unknown key "skill"; did'),
        ({"case": r'checks = [{ run = "a\u0000" }]'}, "run holds a NUL"),
        ({"top": r'setup = "a\u0000"'}, "setup holds a NUL"),
        ({"agent": f'{COMMAND}\nenv = ["MY_API_KEY"]'}, "list it under secrets"),
        ({"agent": f'{COMMAND}\nenv = ["HOME"]'}, "each trial gets its own"),
        ({"agent": f"{COMMAND}\ntemperature = 1"}, "does not apply"),
        ({"agent": 'kind = "chat"\nmodel = "m"'}, "needs base_url"),
        ({"agent": 'kind = "local"\nmodel = "./weights"'}, "./weights does not exist"),
        ({"agent": 'kind = "codex"\nmodel = "m"\nsandbox = "danger-full-access"'}, "is refused"),
        ({"agent": 'kind = "claude"\nmodel = "m"\nsandbox = "bypassPermissions"'}, "is refused"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(lab, options, message):
    lab.plan(**options)
    result = lab.governor("prepare", "plan.toml", "--output", "deep/exp", status=2)
    assert result.err.count("\n") == 1 and message in result.err and not result.out
    assert not (lab.folder / "deep").exists()


def test_an_agent_script_saved_with_crlf_is_refused_before_it_costs_an_attempt(lab):
    lab.plan()
    (lab.folder / "agent.sh").write_bytes(b"#!/bin/sh\r\necho 7431\r\n")
    assert "agent.sh has Windows line endings" in lab.refused("prepare", "plan.toml", "-o", "exp")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", "A=1"),
        ("deep/id_rsa", "x"),
        ("auth.json", "{}"),
        ("tls.key", "x"),
        ("notes.txt", PEM),
    ],
)
def test_an_untracked_credential_is_refused_by_name_unless_excluded_or_allowed(lab, name, content):
    lab.write(f"app/{name}", content)
    lab.plan(case=f'workspace = "app"\n{CHECK}')
    assert name in lab.refused("prepare", "plan.toml", "--output", "exp")
    assert not lab.exp.exists()
    for key, files in (("exclude", 0), ("allow", 1)):
        lab.plan(case=f'workspace = {{ path = "app", {key} = ["{name}"] }}\n{CHECK}')
        lab.prepare("--run-id", key, "--reason", "another way")
        frozen = next(i for k, i in lab.state().frozen.inputs.items() if k.startswith("workspace"))
        assert (frozen.files, frozen.flagged) == (files, (name,) * files)


def test_a_refused_second_run_leaves_the_experiment_as_it_was(lab):
    lab.plan()
    lab.prepare()
    before = snapshot(lab.exp)
    assert "--run-id" in lab.refused("prepare", "plan.toml", "--output", "exp")
    assert "--reason" in lab.refused("prepare", "plan.toml", "--output", "exp", "--run-id", "v2")
    lab.write("app/big.txt", os.urandom(1000))
    lab.write("app/z/.env", "A=1")
    lab.plan(case=f'workspace = "app"\n{CHECK}')
    lab.prepare("--run-id", "v2", "--reason", "a workspace", status=2)
    lab.prepare("--run-id", "../v2", "--reason", "a workspace", status=2)
    assert snapshot(lab.exp) == before


def test_a_folder_with_other_things_in_it_is_never_taken_over(lab):
    lab.plan()
    lab.write("exp/keys/mine.txt", "mine")
    assert "neither an experiment nor an empty folder" in lab.refused(
        "prepare", "plan.toml", "-o", "exp"
    )
    assert snapshot(lab.exp) == {Path("keys/mine.txt"): b"mine"}


def test_usage_errors_and_missing_things_are_one_line_too(lab):
    assert "does not exist" in lab.refused("prepare", "gone.toml", "--output", "exp")
    assert "no experiment" in lab.refused("verify")
    assert "--jobs" in lab.refused("run", "--jobs", "0")
    assert "no experiment" in lab.governor("decide", "--json", status=2).json["error"]


def test_a_plan_saved_on_windows_is_the_same_plan(lab):
    path = lab.plan()
    clean = read_plan(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_plan(path) == clean
    path.write_bytes(path.read_text("utf-8-sig").encode("utf-16"))
    assert "save it as UTF-8" in lab.refused("prepare", "plan.toml", "--output", "exp")


def test_the_committed_schemas_are_those_of_the_structs():
    assert {path.name: path.read_bytes() for path in (ROOT / "schemas").iterdir()} == schemas()


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("examples/*/plan.toml")), ids=lambda p: p.parent.name
)
def test_the_examples_fit_the_plan_schema(path):
    validator = jsonschema.Draft202012Validator(json.loads(schemas()["plan.schema.json"]))
    plan = tomllib.loads(path.read_text())
    if any(path.parent.glob("*.csv")):  # Imported rows supply the rest.
        plan |= {"name": "", "arms": {}, "cases": []}
    validator.validate(plan)
    assert not validator.is_valid(plan | {"repeat": 1})
