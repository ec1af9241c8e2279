import shutil

import pytest

from tests.support.lab import ROOT, USAGE

ARMS = """\
    [arms.baseline]
    stages = [{ name = "writer" }, { name = "consumer", sees = ["NOTE.md"], prompt = "ask {{question}}" }]
    [arms.skill]
    skills = ["skills/house-rules"]
    stages = [
      { name = "writer" },
      { name = "checker", run = "sh lint.sh; rm NOTE.md; exit 1", hidden = "lint.sh" },
      { name = "revision", prompt = "revise {{checker}}" },
      { name = "consumer", sees = ["NOTE.md"], prompt = "ask {{question}}" },
    ]
"""
AGENT = """\
    read -r verb rest
    case $verb in
      revise) echo "$rest" >> NOTE.md ;;
      ask) echo "$rest"; LC_ALL=C ls -A . ~ | grep -v :; git log --name-only --format=; cat NOTE.md ;;
      *) echo draft > NOTE.md; touch scratch ~/memory; echo transcript ;;
    esac
"""
CASE = """\
    workspace = "app"
    vars = { question = "which?" }
    checks = [{ contains = "7431" }, { run = "test -f scratch" }]
"""


@pytest.fixture
def staged(lab):
    lab.write("app/source.txt", "source")
    lab.write("lint.sh", "echo lacks 7431")
    return lab


def test_a_revision_sees_the_checker_and_a_consumer_sees_only_its_files(staged):
    staged.plan(USAGE + AGENT, arms=ARMS, case=CASE, repeats=1, tables="[budget]\nmax_calls = 10")
    arm = staged.audit()["arms"]["skill"]
    run = staged.state()
    seen = staged.text(run.trials["c1/skill/1"].answer).split()
    assert seen == ["which?", ".git", "NOTE.md", "NOTE.md", "draft", "lacks", "7431"]
    assert (arm["effect"], arm["token_ratio"], run.spending.calls, len(run.attempts)) == (
        1,
        1.5,
        10,
        12,
    )


def test_the_call_cap_holds_between_stages(staged):
    staged.plan(USAGE + AGENT, arms=ARMS, case=CASE, repeats=1, tables="[budget]\nmax_calls = 1")
    staged.prepare()
    staged.run(status=3)
    assert staged.step("decide", "--json").json["arms"]["skill"]["decision"] == "unresolved"
    assert (staged.state().spending.calls, staged.state().sealed) == (1, 0)


def test_a_failed_stage_ends_the_trial_at_zero(staged):
    script = USAGE + AGENT.replace('echo "$rest" >> NOTE.md', "exit 1")
    staged.plan(script, arms=ARMS, case=CASE, repeats=1)
    assert staged.audit()["arms"]["skill"]["treatment"] == {"total": 0, "known": 2}
    assert len(staged.state().trials["c1/skill/1"].attempts) == 3


@pytest.mark.parametrize(
    ("prompt", "message"),
    [("{{writer}}", "gets only those files"), ("{{questio}}", 'did you mean "question"')],
)
def test_a_consumer_cannot_be_given_the_transcript(staged, prompt, message):
    staged.plan(arms=ARMS.replace("ask {{question}}", prompt), case=CASE)
    assert message in staged.refused("prepare", "plan.toml", "--output", "exp")


def test_the_example_makes_ten_calls(lab, scripted_engine):
    pytest.importorskip("mistralrs")
    shutil.copytree(ROOT / "examples/writer-consumer", lab.folder, dirs_exist_ok=True)
    lab.governor("audit", ".", "--output", "exp")
    run = lab.state()
    assert (run.spending.calls, run.plan.budget.max_calls, run.sealed) == (10, 12, 4)
    writer, checker, revision, consumer = run.trials["backup/checker-on/1"].counted
    assert "45 days" in lab.text(writer.prompt) and lab.text(checker.answer) in lab.text(
        revision.prompt
    )
    question = "For how many days is the backup kept?"
    assert lab.text(consumer.prompt) == f"NOTE.md:\n{lab.text(revision.answer)}\n\n{question}"
