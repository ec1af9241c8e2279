"""A skill reaches its own arm, answers reach none, and what is named is there or is warned of."""

import json
import shutil

import pytest

from governor.seal.tree import walk
from governor.verifier.experiment import read
from tests.support.lab import SKILL
from tests.support.plans import read_plan

HOME = "skills/house-rules"


def start(lab, arm, case="c1"):
    opened = read(lab.exp)
    tree = opened.run().frozen.start(case, arm)
    return {path.decode() for path, entry in walk(opened.store, tree) if entry.kind == "f"}


def evals(lab, *cases):
    lab.write(f"{HOME}/SKILL.md", SKILL)
    entries = [{"must_contain": ["7431"]} | case for case in cases]
    lab.write(f"{HOME}/evals/evals.json", json.dumps(entries))
    lab.governor(
        "init", HOME, "--agent", "chat", "--model", "m", "--base-url", "http://127.0.0.1:9"
    )
    return read_plan(lab.folder / "plan.toml")


def test_evals_that_list_the_skill_give_it_to_its_arm_alone(lab):
    lab.write(f"{HOME}/references/ports.md", "7431")
    lab.write(f"{HOME}/evals/files/guide.txt", SKILL.replace("\n", "\r\n").encode())
    lab.write(f"{HOME}/evals/files/in.csv", "a")
    files = ["SKILL.md", "references/ports.md", "files/guide.txt", "files/in.csv"]
    evals(lab, {"id": "c1", "prompt": "Port?", "files": [*files, {"path": "x", "content": SKILL}]})
    lab.prepare()
    assert start(lab, "baseline") == {"in.csv"} and "references/ports.md" in start(lab, "skill")


@pytest.mark.parametrize(
    "case",
    [
        f'files = {{ "notes.dat" = "{HOME}/SKILL.md" }}',
        f'files = {{ "docs" = "{HOME}" }}',
        f'files = {{ "p.md" = "{HOME}/references/ports.md" }}',
        'texts = { "a.md" = "Note:\\nThe staging server  listens on port 7431." }',
        'workspace = "app"',
    ],
)
def test_a_plan_that_hands_the_baseline_the_skill_is_refused(lab, case):
    lab.write(f"{HOME}/references/ports.md", "Ports.")
    lab.write("app/AGENTS.md", f"Be brief.\n\n{SKILL}")
    lab.plan(case=f'{case}\nchecks = [{{ contains = "7431" }}]')
    assert "the baseline would get" in lab.refused("prepare", "plan.toml", "--output", "exp")


def test_copies_of_the_skill_are_left_out_of_a_workspace(lab):
    lab.write("app/main.py", "")
    lab.write("app/docs/SKILL.md", SKILL)
    lab.write("app/docs/task.md", "")
    lab.write("app/vendor/rules/SKILL.md", SKILL.replace("7431", "7000"))
    lab.write("app/vendor/rules/references/more.md", "more")
    lab.write("app/.cursor/rules/pay.mdc", SKILL.replace("\n", "\r\n").encode())
    lab.write("app/house-rules-workspace/iteration-1/benchmark.json", "{}")
    lab.plan(case='workspace = "app"\nchecks = [{ contains = "7431" }]')
    assert "vendor/rules is left out" in lab.prepare().err
    assert start(lab, "baseline") == {"main.py", "docs/task.md"}
    lab.step("verify")


@pytest.mark.parametrize("rev", ["", ', rev = "HEAD"'])
def test_past_answers_in_a_skill_reach_no_trial(lab, rev):
    kept = {"SKILL.md", "assets/benchmark.json", "references/iteration-1/notes.md", "workspace/a"}
    past = [
        "Evals/evals.json",
        "house-rules-workspace/iteration-2/a/out.md",
        "house-rules-workspace/skill-snapshot/notes.md",
        "results/eval-1/with_skill/outputs/answer.md",
        "runs/1/grading.json",
        "runs/1/outputs/answer.md",
        "runs/2/grading.json",
        "runs/2/answer.md",
        "benchmark.json",
        "published/ledger/000001-plan.json",
        "published/runs/main/preregistration.md",
    ]
    for name in [*kept - {"SKILL.md"}, *past]:
        lab.write(f"{HOME}/{name}", "7431")
    lab.plan(arms=f'[arms.baseline]\n[arms.skill]\nskills = [{{ path = "{HOME}"{rev} }}]')
    if rev:
        lab.commit(HOME)
    else:
        shutil.make_archive(lab.folder / HOME / "out", "zip", lab.folder / HOME, "published")
    assert "earlier answers and grades are left out" in lab.prepare().err
    assert start(lab, "skill") == {f".agents/skills/house-rules/{name}" for name in kept}


def test_litter_makes_no_run_stale(lab):
    lab.write("app/main.py", "")
    lab.plan(case='workspace = "app"\nchecks = [{ contains = "7431" }]')
    lab.prepare()
    for name in (".DS_Store", "._main.py", "Thumbs.db", "__pycache__/a.pyc", ".SKILL.md.swp"):
        lab.write(f"app/{name}", "x"), lab.write(f"{HOME}/{name}", "x")
    lab.step("status", "--require-fresh")
    lab.write("app/.env.example", "x")
    lab.step("status", "--require-fresh", status=1)


@pytest.mark.parametrize(
    ("prompt", "files", "places"),
    [
        ("I have a CSV in data/sales.csv. Plot it.", ["sales.csv"], {"data/sales.csv"}),
        ("Sum `./in/sales.csv`, by b.json", ["sales.csv", "b.json"], {"in/sales.csv", "b.json"}),
        ("Clean it and save it as out/sales.csv", ["sales.csv"], {"sales.csv"}),
        ("Fix src/a.py", ["app/src/a.py", "app/README"], {"src/a.py", "README"}),
        ("Sum sales.csv.", ["one/sales.csv"], {"sales.csv"}),
    ],
)
def test_a_file_arrives_where_the_prompt_names_it(lab, prompt, files, places):
    for name in files:
        lab.write(f"{HOME}/evals/files/{name}", "a")
    plan = evals(lab, {"prompt": prompt, "files": [f"evals/files/{name}" for name in files]})
    assert set(plan.cases[0].files) == places
    assert "is not there" not in lab.prepare().err


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("See [the table](../shared/piers.md#night).", "../shared/piers.md"),
        ("Read `../shared/piers.md` first.", "../shared/piers.md"),
        ("Read references/gone.md.", "references/gone.md"),
        ("See [more](references/more.md).", "../../shared/piers.md"),
        ("Run ${CLAUDE_PLUGIN_ROOT}/bin/x.sh", "bin/x.sh"),
        ("Use ~/.claude/skills/house-rules/references/here.md", "~/.claude"),
        ("Use [this](references/here.md), {baseDir}/references/here.md and/or ../ TCP/IP.", None),
        (
            "Run scripts/build.sh, edit src/app.ts, see [docs](https://a.example/b.md) [x](url)",
            None,
        ),
    ],
)
def test_what_a_skill_refers_to_is_there_or_named(lab, text, named):
    lab.write("skills/shared/piers.md", "KESTREL")
    lab.write(f"{HOME}/references/here.md", "here")
    lab.write(f"{HOME}/references/more.md", "See [piers](../../shared/piers.md).")
    lab.write(f"{HOME}/SKILL.md", SKILL + text)
    lab.plan()
    warned = [line for line in lab.prepare().err.splitlines() if "refers to" in line]
    assert [named in line for line in warned] == ([True] if named else [])


@pytest.mark.parametrize(
    ("prompt", "warned"),
    [
        ("I have a CSV in data/sales.csv.", True),
        ("Summarize report.pdf", True),
        ("Use /mnt/data/given.json", True),
        ("Read given.json, and write a summary to out/summary.md", False),
        ("Create src/app.py, then fix src/app.py", False),
        ("In TypeScript/Node.js, e.g. at example.com/a.html, is 1/2.5 read from I/O?", False),
    ],
)
def test_what_a_prompt_refers_to_is_there_or_named(lab, prompt, warned):
    plan = lab.plan(cases=1, case='texts = { "given.json" = "{}" }\nchecks = [{ contains = "7" }]')
    plan.write_text(plan.read_text().replace("Which port, 1?", prompt))
    assert ("which is not there" in lab.prepare().err) == warned


def test_a_starter_is_refused_until_it_is_filled_in(lab):
    lab.write("s/SKILL.md", SKILL)
    lab.governor("init", "s")
    assert "starter's" in lab.refused("audit", "plan.toml", "--output", "exp", "--allow-live")
    lab.plan(case='checks = [{ contains = "TODO: remove this" }]')
    lab.prepare()


def test_the_embedded_model_is_not_made_a_judge_unasked(lab):
    lab.write("s/SKILL.md", SKILL)
    lab.write("s/evals/evals.json", '[{"prompt": "Port?", "assertions": ["Is polite"]}]')
    error = lab.refused("audit", "s")
    assert "cannot judge" in error and "--agent claude" in error
    assert not (lab.folder / ".governor").exists()


def test_a_run_that_froze_litter_is_not_stale_for_it(lab, monkeypatch):
    lab.plan()
    lab.write(f"{HOME}/.DS_Store", "x")
    with monkeypatch.context() as earlier:
        earlier.setattr("governor.freeze.sources.is_litter", lambda name: False)
        lab.prepare()
    assert ".agents/skills/house-rules/.DS_Store" in start(lab, "skill")
    lab.step("status", "--require-fresh")
    assert lab.audit()["run_id"] == "main"
