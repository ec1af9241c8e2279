"""The four commands of the one-pair screen, with the real Codex."""

import json
from pathlib import Path

import pytest

from tests.support.coding import BODY, KEY, MODELS, holds
from tests.support.lab import SKILL, needs, snapshot
from tests.support.model_server import Run, model_server, steps

PREPARE = "prepare --task TASK.md --skill {} --rubric RUBRIC.md --source app --output exp --max-cost-ratio {}"
RUN = f"run --experiment exp --model {MODELS['codex']} --reasoning low --sandbox workspace-write"
RUN += " --run-id screen-1 --allow-live"
BLIND = "blind --experiment exp --run-id screen-1"
DECIDE = "decide --experiment exp --run-id screen-1 --verdict verdict.json"


def script(asked):
    port = 7431 if BODY in asked.text else 80
    return steps(Run(f"echo {port} > port.txt; echo kept > notes.txt"), f"It is {port}.")(asked)


@pytest.fixture
def server(lab, monkeypatch):
    needs("codex")
    lab.write("TASK.md", "Write the staging port to port.txt.\n")
    lab.write("RUBRIC.md", "The port is right.\n")
    lab.write("SKILL.md", f"The staging server {BODY}.\n")
    lab.write("app/port.txt", "unknown\n")
    with model_server(script) as server:
        monkeypatch.setenv("CODEX_API_KEY", KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield server


def typed(lab, line, **options):
    return lab.governor(*line.split(), **options)


def review(lab):
    """Writes a flat verdict for the output that has the right port, and returns the packet."""
    grader = lab.exp / "runs/screen-1/grader"
    assert json.loads((grader / "verdict-template.json").read_text())
    (item,) = json.loads((grader / "packet.json").read_text())["items"]
    (winner,) = (label for label, output in item["outputs"].items() if "7431" in output["answer"])
    verdict = {
        "winner": winner,
        "material_improvement": True,
        "supported_scope": "ports",
        "correctable_hypothesis": "",
        "notes": "Right port.",
    }
    lab.write("verdict.json", json.dumps(verdict))
    return (grader / "packet.md").read_text()


def earned(lab, cap):
    """Time is a cost of the screen too, and here it is noise."""
    baseline, skill = (
        lab.state().trials[f"task/{arm}/1"].calls[0] for arm in ("baseline", "skill")
    )
    return "keep" if skill.seconds / baseline.seconds <= cap else "narrow"


def decision(lab):
    return (lab.exp / "runs/screen-1/decision/decision.md").read_text()


def test_the_four_commands_with_a_bare_skill_file_and_a_flat_verdict(lab, server):
    typed(lab, PREPARE.format("SKILL.md", "1.25"))
    typed(lab, f"{RUN} --codex {needs('codex')} --timeout 60")
    kinds = [path.stem.split("-")[1] for path in sorted(lab.exp.glob("ledger/*.json"))]
    assert kinds.index("plan") < kinds.index("start")
    assert sorted(BODY in asked.text for asked in server.requests) == [False, False, True, True]
    assert {asked.effort for asked in server.requests} == {"low"}
    assert not any("The port is right" in asked.text for asked in server.requests)

    typed(lab, f"{RUN} --codex {needs('codex')} --timeout 60")
    assert len(server.requests) == 4
    typed(lab, BLIND)
    packet = review(lab)
    assert "+7431" in packet and "+80" in packet and BODY not in packet
    arm = typed(lab, f"{DECIDE} --json").json["arms"]["skill"]
    assert arm["decision"] == earned(lab, 1.25)
    assert "edited or removed" not in packet + decision(lab)
    lab.step("verify")
    assert Path("app/port.txt").read_text() == "unknown\n"
    assert not holds(lab.exp / "ledger", str(Path(needs("codex")).parent))


def test_a_skill_folder_and_an_evaluator_that_changes_its_copy(lab, server):
    lab.write("rules/SKILL.md", SKILL)
    lab.write("rules/references/ports.md", "7431")
    lab.write("rules/evals/evals.json", "{}")
    evaluator = """\
        #!/bin/sh
        echo "$# arguments"; find . -name .git -prune -o -type f -print | sort
        grep -q 7431 port.txt; found=$?
        echo spoiled > port.txt; rm notes.txt; exit $found
    """
    lab.write("evaluate", evaluator, 0o755)
    typed(lab, PREPARE.format("rules", "1") + " --evaluator ./evaluate")
    typed(lab, RUN)
    trials = lab.state().trials
    baseline, skill = (trials[f"task/{arm}/1"].scored.checks[0] for arm in ("baseline", "skill"))
    assert (baseline.passed, skill.passed) == (False, True)
    assert lab.text(baseline.output) == "0 arguments\n./notes.txt\n./port.txt\n"
    assert "references/ports.md" in lab.text(skill.output) and "evals" not in lab.text(skill.output)
    assert baseline.altered == skill.altered == ("notes.txt", "port.txt")

    typed(lab, BLIND)
    packet = review(lab)
    assert "edited or removed" in packet and "spoiled" not in packet and "house-rules" not in packet
    assert typed(lab, f"{DECIDE} --json").json["arms"]["skill"]["decision"] == earned(lab, 1)
    assert "edited or removed" in decision(lab)
    lab.step("verify")


def test_a_refused_or_dry_run_records_nothing(lab, server):
    typed(lab, PREPARE.format("SKILL.md", "1.25"))
    before = snapshot(lab.exp)
    for more, message in {
        "--sandbox danger-full-access": "full access",
        "--codex ./absent": "not an executable file",
        "--timeout soon": "--timeout",
        "--timeout 0": "--timeout",
    }.items():
        assert message in lab.refused(*f"{RUN} {more}".split())
    assert "codex exec" in typed(lab, f"{RUN} --dry-run").out
    assert "--model" in lab.refused("run", "-e", "exp", "--allow-live")
    assert snapshot(lab.exp) == before and not server.requests


def test_a_registered_run_keeps_its_model(lab, server):
    typed(lab, PREPARE.format("SKILL.md", "1.25"))
    typed(lab, RUN.removesuffix(" --allow-live"), status=2)
    assert "new --run-id" in lab.refused(*f"{RUN} --model other".split())
    assert not server.requests


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--evaluator TASK.md", "not an executable"),
        ("--max-cost-ratio much", "--max-cost-ratio"),
        ("--skill absent.md", "absent.md"),
        ("--task absent.md", "absent.md"),
        ("--source absent", "absent"),
    ],
)
def test_bad_input_leaves_no_experiment(lab, server, more, message):
    assert message in lab.refused(*f"{PREPARE.format('SKILL.md', '1.25')} {more}".split())
    assert not lab.exp.exists()
