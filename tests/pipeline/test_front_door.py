import json
import os
import pty
import sys

import pytest

from tests.support.chat_server import chat_server, completion
from tests.support.lab import KNOWS, SKILL, USAGE

EVALS = [
    {
        "id": n,
        "prompt": f"Which port, {n}?",
        "expectations": ["Says 7431"],
        "expected_output": "GUIDANCE",
    }
    for n in range(3)
]


def reply(body):
    first, *_ = body["messages"]
    if not first["content"].startswith("You are judging"):
        return completion(first["content"].splitlines()[-1])
    material = json.loads(
        next(line for line in first["content"].split("\n") if line.startswith("{"))
    )
    assert material["expected"] == "GUIDANCE"
    lines = {label: {"1": "7431" in out["answer"]} for label, out in material["outputs"].items()}
    return completion(json.dumps({"checklist": lines}))


@pytest.fixture
def author(lab):
    lab.write("skill/SKILL.md", SKILL.replace("7431", "8080"))
    lab.write("skill/evals/evals.json", json.dumps(EVALS))
    lab.commit("skill")
    lab.write("skill/SKILL.md", SKILL)
    with chat_server(reply) as lab.server:
        lab.words = [
            "audit",
            "skill",
            "--agent",
            "chat",
            "--model",
            "m",
            "--base-url",
            lab.server.url,
            *("--rule", "interval/1"),
        ]
        yield lab


def test_one_command_runs_judges_decides_and_compares_with_an_earlier_version(author):
    shown = author.governor(
        *author.words, "--against", "HEAD", "--allow-live", "--require", "keep", status=1
    )
    assert "(15 calls) a round" in shown.err and "previous is unresolved" in shown.err
    assert (
        "skill: keep." in shown.out
        and "report: .governor/house-rules/runs/main/decision/report.html" in shown.out
    )
    asked = [str(body) for _, _, body in author.server.requests if "judging" not in str(body)]
    assert len(asked) == 27 and not any("GUIDANCE" in text or "Says" in text for text in asked)
    author.commit("skill")
    assert "is current" in author.governor("status", "--require-fresh").out


@pytest.mark.parametrize(("answer", "status", "calls"), [(b"n\n", 2, 0), (b"y\n", 0, 36)])
def test_it_shows_the_cost_and_asks_before_spending(author, answer, status, calls):
    ours, terminal = pty.openpty()
    process = author.spawn(*author.words, stdin=terminal)
    os.write(ours, answer)
    _, shown = process.communicate(timeout=120)
    os.close(ours), os.close(terminal)
    assert shown.index("At most") < shown.index("Spend this?")
    assert (process.returncode, len(author.server.requests)) == (status, calls)


def test_status_says_when_the_skill_the_cases_or_the_model_have_changed(author):
    author.governor(*author.words, "--allow-live")
    assert "is current" in author.governor("status", "--require-fresh").out
    assert "agent.model: m → newer" in author.governor("status", "--model", "newer").out
    os.remove(".governor/house-rules/private/main.json")
    assert author.governor("status", "--json").json["stale"] is None
    assert author.governor("status", "--plan", "skill", "--json").json["stale"] is False
    author.write("skill/SKILL.md", SKILL + "More.\n")
    author.write("skill/evals/evals.json", json.dumps(EVALS[1:]))
    shown = author.governor("status", "--plan", "skill", "--require-fresh", status=1).out
    assert (
        "the decision is STALE" in shown
        and "cases.0: removed" in shown
        and "skill house-rules: its contents" in shown
    )


def test_a_skill_that_is_never_loaded_where_it_should_be_is_to_be_revised(lab):
    report = '{\\"input_tokens\\": 1, \\"output_tokens\\": 1, \\"skill_loaded\\": $loaded}'
    script = f'grep -q limerick && loaded=true || loaded=false; echo "{report}" > $GOVERNOR_USAGE'
    other = '[[cases]]\nid = "poem"\nprompt = "A limerick"\nshould_trigger = false\nscored = false'
    lab.plan(script, tables=other)
    decided = lab.audit()
    arm = decided["arms"]["skill"]
    assert (arm["decision"], arm["reason"], arm["pairs"]) == ("revise", "never-activated", 4)
    rates = [(a["should_trigger"], a["loaded"], a["known"]) for a in decided["study"]["activation"]]
    assert rates == [(True, 0, 4), (False, 2, 2)]
    assert "should not trigger  2/2" in lab.step("decide", "--verbose").out
    assert [name for name, trial in lab.state().trials.items() if trial.loaded] == [
        "poem/skill/1",
        "poem/skill/2",
    ]


def test_a_post_hoc_price_list_must_cover_the_tokens_that_were_used(lab):
    usage = '{"input_tokens": 1, "output_tokens": 1, "cache_read_tokens": 9}'
    lab.plan(f"echo '{usage}' > $GOVERNOR_USAGE")
    lab.audit()
    prices = ("--price", "input=3", "--price", "output=15")
    assert "--price cache_read=USD" in lab.step("decide", *prices, status=2).err
    (posthoc,) = lab.step("decide", *prices, "--price", "cache_read=1", "--json").json["posthoc"]
    assert posthoc["reason"] == "prices.input = 3; prices.output = 15; prices.cache_read = 1"


def test_an_expected_output_that_a_file_gives_away_is_warned_of(author):
    author.write("skill/evals/notes.txt", "It is GUIDANCE")
    author.write("skill/evals/app/deep.txt", "GUIDANCE")
    files = ["notes.txt", "app", {"path": "inline.txt", "content": "GUIDANCE"}]
    author.write("skill/evals/evals.json", json.dumps([EVALS[0] | {"files": files}]))
    said = author.governor(*author.words, status=2).err
    for place in ("evals/notes.txt", "evals/app/deep.txt", "inline.txt"):
        assert f'"GUIDANCE" can be read in {place}' in said


def test_prepare_warns_at_no_cost(lab):
    lab.write("app/notes.txt", "the port is 7431")
    lab.write("solution/fixed", "")
    case = """\
        workspace = "app"
        reference = "solution"
        reference_answer = "It is 7431"
        checks = [
          { contains = "7431" }, { contains = "port" }, { regex = ".*" },
          { run = "test -f notes.txt", protect = ["tests/"] },
          { run = "test -f fixed" }, { run = "test -f other" },
        ]
    """
    lab.plan(
        f"touch {lab.folder}/launched", case=case, tables='[decision]\ncost = "usd"\n[arms.same]'
    )
    warnings = lab.prepare().err
    for expected in (
        '"7431" can be read in notes.txt',
        '"port" can be read in the prompt',
        '"regex .*" passes on an empty answer',
        '"contains port" fails on the reference answer',
        '"run test -f notes.txt" passes on the untouched workspace',
        '"run test -f other" fails on the reference solution',
        'protect "tests/" matches nothing',
        'cost = "usd" with no prices table',
        'arm "same" is identical to the baseline',
    ):
        assert expected in warnings
    assert "test -f fixed" not in warnings and not (lab.folder / "launched").exists()
    assert (
        "passes on the untouched workspace"
        in (lab.exp / "runs/main/preregistration.md").read_text()
    )


def test_another_margin_or_price_is_sealed_as_post_hoc(lab):
    script = """echo '{"input_tokens": 90, "output_tokens": '$(test -d .agents && echo 20 || echo 10)'}'"""
    agent = 'kind = "command"\ncommand = ["./agent.sh"]\nprices = { input = 1, output = 1 }'
    lab.plan(
        f"{script} > $GOVERNOR_USAGE\n{KNOWS}",
        cases=3,
        agent=agent,
        tables='[decision]\ncost = "usd"\nmax_cost_ratio = 1.25',
    )
    first = lab.audit()["arms"]
    for _ in range(2):
        later = lab.step("decide", "--price", "output=9", "--reason", "list price", "--json").json
    (posthoc,) = later["posthoc"]
    assert later["arms"] == first and (
        first["skill"]["decision"],
        first["skill"]["cost_ratio"],
    ) == ("keep", 1.1)
    assert (posthoc["arms"]["skill"]["decision"], posthoc["arms"]["skill"]["cost_ratio"]) == (
        "narrow",
        1.5,
    )
    assert "margin = 0.5" in lab.step("decide", "--margin", "0.5").out
    assert "finite" in lab.refused("decide", "-e", "exp", "--margin", "nan")
    assert lab.step("verify", "--json").json["ok"] and len(lab.records("posthoc")) == 2


def test_sealed_trials_are_scored_again_by_a_mended_check_at_no_cost(lab):
    lab.plan(USAGE + KNOWS, cases=3, case='checks = [{ contains = "7341" }]')
    assert lab.audit()["arms"]["skill"]["reason"] == "all-zero"
    lab.write("mended.sh", 'grep -q 7431 "$GOVERNOR_ANSWER"')
    lab.plan("exit 1", cases=3, case='checks = [{ run = "sh mended.sh", hidden = "mended.sh" }]')
    later = lab.step("decide", "--rescore", "plan.toml", "--json").json
    assert later["arms"]["skill"]["reason"] == "all-zero"
    assert (
        later["posthoc"][0]["arms"]["skill"]["decision"] == "keep"
        and len(lab.records("start")) == 12
    )
    lab.step("verify")


@pytest.mark.parametrize(
    ("sees", "warned"), [("NOTE.md", False), ("in/source.txt", True), ("in", True)]
)
def test_a_source_gives_nothing_away_to_a_consumer_who_does_not_see_it(lab, sees, warned):
    lab.write("source.txt", "The port is 7431.")
    stages = f'[{{ name = "w", save_as = "NOTE.md" }}, {{ name = "c", sees = ["{sees}"] }}]'
    lab.plan(
        case='files = { "in/source.txt" = "source.txt" }\nchecks = [{ contains = "7431" }]',
        arms=f"[arms.baseline]\nstages = {stages}\n[arms.other]\nstages = {stages}",
    )
    assert ("can be read in source.txt" in lab.prepare().err) == warned


def test_without_the_local_extra_the_default_agent_names_both_ways_on(author, monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)
    author.write("skill/evals/evals.json", json.dumps(EVALS))
    error = author.refused("audit", "skill", "--judge-model", "a/larger-model")
    assert 'pip install ".[local]"' in error and "--agent" in error
    assert not (author.folder / ".governor").exists()
