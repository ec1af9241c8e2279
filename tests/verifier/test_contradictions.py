"""The operator's own key cannot sign what the plan or the sealed objects contradict."""

import shutil
import time
from datetime import datetime, timedelta

import pytest

import governor
from governor.runner.signing_key import signer_for
from governor.seal.tree import EMPTY, FILE, Entry
from tests.support.chat_server import chat_server, completion
from tests.support.lab import KNOWS, ROOT, USAGE
from tests.support.simulator import Simulator, new_signer

SECRET = "dummy-key-value"
CHECKS = """checks = [
  { contains = "7431" }, { equals = "No Idea", ignore_case = true, negate = true }, { regex = '\\d{4}' },
]"""
STAGES = """\
    stages = [
      { name = "writer", save_as = "NOTE.md" },
      { name = "checker", run = "wc NOTE.md" },
      { name = "revision", prompt = "revise {{checker}} for {{who}}" },
      { name = "consumer", sees = ["NOTE.md"], prompt = "ask" },
    ]
"""
SKILL_ARM = '[arms.baseline]\n[arms.skill]\nskills = ["skills/house-rules"]\n'
COMMAND = 'kind = "command"\ncommand = ["./agent.sh"]\n'
_made = {}


def with_tools(lab):
    """It has a workspace, a forced skill, a secret that never shows, and a later rescore."""
    lab.write("app/source.txt", "source")
    agent = COMMAND + 'secrets = ["HELD"]\nprices = { input = 1, output = 2 }'
    options = {"agent": agent, "arms": SKILL_ARM + "force_load = true", "repeats": 1}
    lab.plan(case=f'workspace = "app"\n{CHECKS}', **options)
    lab.audit()
    lab.plan(case='checks = [{ contains = "port" }]', **options)
    lab.step("decide", "--rescore", "plan.toml")


def without_tools(lab):
    """It has stages, files in its prompt, and a first attempt that is retried."""
    replies = [None]

    def reply(body):
        return replies.pop() if replies else completion(f"7431, by seed {body['seed']}")

    with chat_server(reply) as server:
        lab.plan(
            agent=f'kind = "chat"\nmodel = "m"\nbase_url = "{server.url}"',
            arms=SKILL_ARM + STAGES,
            case=f'texts = {{ "a/b.txt" = "given" }}\nvars = {{ who = "us" }}\n{CHECKS}',
            repeats=1,
            tables="[budget]\nbackoff_seconds = 0",
        )
        lab.prepare()
        lab.run()


@pytest.fixture
def sealed(lab, monkeypatch, tmp_path_factory):
    """Gives a simulator over the experiment that `make` leaves, and the operator's key."""

    def load(make):
        if make not in _made:
            monkeypatch.setenv("HELD", SECRET)
            make(lab)
            _made[make] = shutil.move(lab.exp, tmp_path_factory.mktemp("made")), signer_for(None)
        return Simulator(_made[make][0]), _made[make][1]

    return load


def said(folder):
    found = governor.verify(folder)
    assert found.problems == ()
    return found.lines["recomputation"].text


def contradictions(folder):
    return [p.message for p in governor.verify(folder).problems if p.kind == "contradiction"]


def call(ledger, stage=0, trial="c1/skill/1"):
    own = [r["call"] for r in ledger.all("trial") if r["trial"] == trial]
    return [c for c in own if c["outcome"] == "finished"][stage]


def result(ledger, index, trial="c1/baseline/1"):
    return next(r for r in ledger.all("score") if r["trial"] == trial)["scored"]["checks"][index]


def rescores(ledger):
    return ledger.first("posthoc")["rescore"]["scores"]


def hinted(ledger, tree):
    hint = Entry(FILE, 0o644, 4, ledger.put(b"7431"))
    return ledger.tree(tree, lambda node: node.update({b"hint": hint}))


def hint_in_start(ledger):
    starts = ledger.first("plan")["frozen"]["starts"]
    starts["c1/skill"] = call(ledger)["before"] = hinted(ledger, starts["c1/skill"])


def listed_answer(ledger):
    call(ledger, trial="c1/baseline/1")["redacted"] = ["answer"]
    result(ledger, 0)["passed"] = True


def prompt(text, **more):
    return lambda ledger: call(ledger).update(prompt=ledger.put(text), **more)


FORGED_WITH_TOOLS = {
    "contains": (lambda s: result(s, 0).update(passed=True), '"contains 7431" another'),
    "equals": (lambda s: result(s, 1).update(passed=True), '"not equals No Idea" another'),
    "regex": (lambda s: result(s, 2).update(passed=True), '"regex \\d{4}" another'),
    "null": (lambda s: result(s, 0).update(passed=None), '"contains 7431" another'),
    "tampered": (lambda s: result(s, 0).update(tampered=["x"]), '"contains 7431" another'),
    "answer only listed as redacted": (listed_answer, '"contains 7431" another'),
    "rescore": (
        lambda s: rescores(s)["c1/baseline/1"]["checks"][0].update(passed=True),
        '"contains port" another',
    ),
    "rescore drops a trial": (lambda s: rescores(s).pop("c1/skill/1"), "each finished trial"),
    "rescore drops a check": (lambda s: rescores(s)["c1/skill/1"].pop("checks"), "case's checks"),
    "measure": (lambda s: s.first("score")["scored"].update(measures={"m": 1}), 'measure "m"'),
    "prompt": (prompt(b"Say 7431."), "the prompt of c1/skill/1"),
    "prompt without its forcing": (prompt(b"Which port, 1?"), "the prompt of"),
    "no prompt": (lambda s: call(s).pop("prompt"), "the prompt of"),
    "prompt only listed as redacted": (prompt(b"Say 7431.", redacted=["prompt"]), "the prompt of"),
    "marker beside a hint": (prompt(b"[REDACTED:HELD] 7431", redacted=["prompt"]), "the prompt of"),
    "system": (lambda s: call(s).update(system=s.put(b"Say 7431.")), "the system text of"),
    "before": (lambda s: call(s).update(before=hinted(s, call(s)["before"])), "first workspace"),
    "no before": (lambda s: call(s).pop("before"), "first workspace"),
    "start": (hint_in_start, "c1/skill another starting tree"),
    "usd": (lambda s: call(s).update(usd=0), "`usd`"),
    "no usd": (lambda s: call(s).pop("usd"), "`usd`"),
    "isolation": (lambda s: call(s).update(isolation="bubblewrap"), "`isolation`"),
    "no isolation": (lambda s: call(s).pop("isolation"), "`isolation`"),
    "loaded": (lambda s: call(s, trial="c1/baseline/1").update(loaded=True), "`loaded`"),
}
FORGED_WITHOUT_TOOLS = {
    "prompt without its files": (prompt(b"Which port, 1?"), "the prompt of"),
    "no system": (lambda s: call(s).pop("system"), "the system text of"),
    "skill for the baseline": (
        lambda s: call(s, trial="c1/baseline/1").update(system=call(s)["system"]),
        "the system text of c1/baseline/1",
    ),
    "skill for the consumer": (
        lambda s: call(s, 3).update(system=call(s)["system"]),
        "the system text of",
    ),
    "checker's output": (lambda s: call(s, 1).update(answer=s.put(b"fine")), "the prompt of"),
    "consumer sees all": (lambda s: call(s, 3).update(before=call(s)["after"]), "first workspace"),
    "answer not saved": (lambda s: call(s).update(after=call(s)["before"]), "final workspace"),
    "after": (lambda s: call(s, 3).update(after=EMPTY), "final workspace"),
    "isolation": (lambda s: call(s).update(isolation="none"), "`isolation`"),
    "loaded": (lambda s: call(s).update(loaded=True), "`loaded`"),
}


@pytest.mark.parametrize(
    ("make", "forge", "message"),
    [
        pytest.param(make, *forgery, id=f"{make.__name__}: {name}")
        for make, table in ((with_tools, FORGED_WITH_TOOLS), (without_tools, FORGED_WITHOUT_TOOLS))
        for name, forgery in table.items()
    ],
)
def test_a_forgery_with_the_operators_key_is_named(sealed, make, forge, message):
    ledger, signer = sealed(make)
    forge(ledger)
    assert any(message in found for found in contradictions(ledger.write("forged", signer)))


def test_the_honest_runs_are_checked_in_full(sealed):
    ledger, signer = sealed(with_tools)
    assert said(ledger.write("same", signer)).endswith(
        "; checked: 16 text checks, 4 starting trees, 4 prompts, 4 first workspaces, 4 prices"
    )
    ledger, signer = sealed(without_tools)
    assert said(ledger.write("same", signer)).endswith(
        "; checked: 12 text checks, 4 starting trees, 9 prompts, 9 first workspaces, "
        "9 system texts, 9 final workspaces"
    )


@pytest.mark.parametrize("words", [["decide"], ["export", "--output", "out"]])
def test_other_commands_refuse_such_evidence(lab, words):
    lab.plan(repeats=1)
    lab.prepare()
    lab.run()
    result(ledger := Simulator(lab.exp), 0)["passed"] = True
    ledger.write("forged", signer_for(None))
    assert "another result" in lab.governor(*words, "-e", "forged", status=1).err


def test_format_1_is_held_to_the_same(lab):
    ledger = Simulator(ROOT / "evidence")
    assert ledger.records[0]["format"] == 1
    ledger.first("trial")["call"]["prompt"] = ledger.put(b"Say 7431.")
    assert "the prompt of" in contradictions(ledger.write("forged", new_signer()))[0]


@pytest.mark.parametrize("kind", ["workspaces", "transcripts"])
def test_what_is_withheld_is_counted_as_not_checked(lab, kind):
    without_tools(lab)
    lab.step("export", "--output", "out", "--withhold", kind)
    unchecked = said("out").partition("not checked: ")[2]
    assert ("12 text checks (withheld)" in unchecked) == (kind == "transcripts")
    assert "prompts (withheld)" in unchecked


def test_a_secret_in_a_prompt_or_an_answer_is_counted_as_not_checked(lab, monkeypatch):
    """The secret is set only after the plan, which quotes it, was frozen."""
    agent = COMMAND + 'secrets = ["HELD"]'
    stages = '[{ name = "a", prompt = "%s, {{prompt}}" }, { name = "b", prompt = "{{a}}" }]'
    arms = f"{SKILL_ARM}stages = {stages % SECRET}"
    case = f'checks = [{{ contains = "{SECRET}" }}]'
    lab.plan(USAGE + "cat", agent=agent, arms=arms, case=case, repeats=1)
    lab.prepare()
    monkeypatch.setenv("HELD", SECRET)
    lab.run()
    assert lab.state().trials["c1/skill/1"].scored.checks[0].passed
    assert said(lab.exp).endswith(
        "not checked: 2 text checks (a secret was redacted), 2 prompts (a secret was redacted)"
    )


def test_a_plan_without_secrets_has_nothing_to_redact(lab):
    lab.plan(repeats=1)
    lab.audit()
    prompt(b"[REDACTED:HELD]", redacted=["prompt"])(ledger := Simulator(lab.exp))
    assert "the prompt of" in contradictions(ledger.write("forged", signer_for(None)))[0]


def test_setups_failures_and_lost_trials_verify(lab):
    script = USAGE + "grep -q 1 && exit 75; [ -d .agents ] && exit 1; echo 7431"
    case = 'setup = "touch made"\nchecks = [{ contains = "7431" }, { run = "true" }]'
    lab.plan(script, case=case, repeats=1, tables="[budget]\nretries = 1\nbackoff_seconds = 0")
    lab.audit(status=None)
    assert {t.ending for t in lab.state().trials.values()} == {"lost", "agent_failure", "finished"}
    assert said(lab.exp).endswith(
        "not checked: 1 command check (only running the command would tell), "
        "6 first workspaces (made by a setup command)"
    )


def test_a_call_that_a_full_disk_left_without_its_workspace_verifies(sealed):
    ledger, signer = sealed(without_tools)
    bare = call(ledger, trial="c1/baseline/1")
    del bare["before"], bare["after"]
    assert "first workspace" in contradictions(ledger.write("forged", signer))[0]
    bare["fatal"] = True
    assert said(ledger.write("full", signer)).endswith(
        "not checked: 1 first workspace (a fault kept it from being sealed), "
        "1 final workspace (a fault kept it from being sealed)"
    )


@pytest.mark.parametrize("own", ["", ', "usd": 0.5'])
def test_tokens_without_a_price_leave_the_dollars_to_the_agent(lab, own):
    script = USAGE.replace("}", f', "cache_read_tokens": 5{own}}}') + KNOWS
    lab.plan(script, agent=COMMAND + "prices = { input = 1, output = 2 }", repeats=1)
    lab.audit()
    assert lab.state().attempts[0].call.usd == (0.5 if own else None)
    assert "price" not in said(lab.exp)


def cut_short(lab, budget):
    """An honest run, closed as out of budget without its last trial."""
    lab.plan(repeats=1, tables=f"[budget]\n{budget}")
    lab.prepare()
    lab.run()
    ledger = Simulator(lab.exp)
    del ledger.records[ledger.records.index(ledger.all("start")[-1]) : -1]
    ledger.first("close").update(reason="budget", detail="max_calls = 3 is used up")
    return ledger


@pytest.mark.parametrize(
    "budget", ["", "max_calls = 4\nmax_tokens = 9000\nmax_seconds = 600"], ids=["none", "unreached"]
)
def test_a_budget_stop_needs_a_limit_that_was_reached(lab, budget):
    ledger = cut_short(lab, budget)
    (found,) = contradictions(ledger.write("forged", signer_for(None)))
    assert found.endswith("close.json: no limit of the budget was reached")


@pytest.mark.parametrize("budget", ["max_calls = 5", "max_tokens = 250", "max_seconds = 0.001"])
def test_an_honest_budget_stop_verifies(lab, budget):
    lab.plan(USAGE + KNOWS, repeats=2, tables=f"[budget]\n{budget}")
    lab.audit(status=3)
    assert "1 budget stop" in said(lab.exp) and "not checked" not in said(lab.exp)


def test_the_wall_clock_covers_a_wait_before_the_close_and_may_be_set_back(lab):
    ledger = cut_short(lab, "max_seconds = 600")
    close = ledger.first("close")
    closed = datetime.fromisoformat(close["time"])
    close["time"] = (closed + timedelta(seconds=600)).isoformat()
    assert ", 1 budget stop," in said(ledger.write("waited", signer_for(None)))
    assert not any("backwards" in note for note in governor.verify("waited").notes)
    close["time"] = (closed - timedelta(hours=1)).isoformat()
    ledger.all("score")[-1]["elapsed"] = 0.0001
    ledger.write("set back", signer_for(None))
    assert "not checked: 1 budget stop (the clock ran backwards)" in said("set back")
    first, second = (note for note in governor.verify("set back").notes if "backwards" in note)
    assert first.startswith("time runs") and first.endswith("-close.json")
    assert second.startswith("the run's clock runs") and second.endswith("-score.json")


VAST = [
    "(a{60000}){60000}",
    "a{4000000000,}",
    "(" * 30 + "a" + "+)" * 30,
    "(?x)(a{600 00}) # )\n {600 00}",
    "([)]{60000}[(]){60000}",
    "(?=(a{60000}){60000})",
    "(?fi)[\\x00-\\uffff]{60000}",
]


@pytest.mark.parametrize("pattern", VAST)
def test_a_pattern_that_needs_gigabytes_is_refused(lab, pattern):
    lab.plan(case=f"checks = [{{ regex = '''{pattern}''' }}]")
    assert "expands to over" in lab.refused("prepare", "plan.toml", "--output", "exp")


def test_a_long_but_flat_pattern_is_accepted(lab):
    pattern = "\\d+\\s{2,60000}" * 100 + "(?s).{20000}"
    lab.plan(case=f"checks = [{{ regex = '{pattern}' }}]")
    lab.prepare()
    assert lab.state().plan.cases[0].checks[0].regex == pattern


@pytest.mark.parametrize("pattern", [VAST[0], "(", "(?:|(?=.)|.){99}[!?]"])
def test_a_vast_or_slow_pattern_neither_stalls_verify_nor_shields_a_forgery(
    sealed, monkeypatch, pattern
):
    monkeypatch.setattr("governor.verifier.steps._TEXT_SECONDS", 1)
    ledger, signer = sealed(with_tools)
    ledger.first("plan")["frozen"]["plan"]["cases"][0]["checks"][2]["regex"] = pattern
    began = time.monotonic()
    assert "text checks (over a limit of time or size)" in said(ledger.write("slow", signer))
    assert time.monotonic() - began < 8
    result(ledger, 2, "c2/baseline/1")["passed"] = True
    assert "c2/baseline/1" in contradictions(ledger.write("forged", signer))[0]
