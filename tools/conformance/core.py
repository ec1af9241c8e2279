"""Honest vectors for the core. Each asserts that it has the outcome which it is there to show."""

import json
from collections.abc import Callable

from governor.runner.signing_key import signer_for
from tests.support.chat_server import chat_server, completion
from tests.support.lab import KNOWS, USAGE, Lab
from tests.support.simulator import Simulator
from tools.conformance.making import Manifest, decide_on, end_at, experiment

SEQUENTIAL = '[decision]\nrule = "sequential/1"\n'
_ONE_LOOK = SEQUENTIAL + "stop_early = false\n"

Row = Callable[[int], tuple[object, ...]]
"""Gives a score and costs for the pair of that number, from 0. An empty string is unknown."""


def imported(
    lab: Lab, arms: dict[str, Row], *, rounds: int = 8, costs: str = "tokens", **decision: object
) -> Simulator:
    """Import five cases, with `decision` as the plan's whole table of that name."""
    lines = [f"case,arm,repeat,score,{costs}"]
    for arm, row in arms.items():
        for pair in range(5 * rounds):
            lines.append(",".join(map(str, (f"c{pair % 5}", arm, pair // 5 + 1, *row(pair)))))
    lab.write("rows.csv", "\n".join(lines))
    lab.governor("import", "rows.csv", "--rule", "sequential/1", "--output", "exp")
    ledger = Simulator(lab.exp)
    terms = {"rule": "sequential/1", "stop_early": True} | decision
    ledger.first("import")["frozen"]["plan"]["decision"] = terms
    return ledger


def reasons(arms: dict[str, Manifest]) -> dict[str, str]:
    """Return each arm's reason."""
    return {name: arm["reason"] for name, arm in arms.items()}


def ran(lab: Lab, script: str = USAGE + KNOWS, **options: object) -> Simulator:
    """Run a plan with one look, and return its closed ledger."""
    lab.plan(script, **{"tables": _ONE_LOOK} | options)
    lab.prepare()
    lab.run(status=None)
    return Simulator(lab.exp)


def calls(ledger: Simulator, part: str) -> list[Manifest]:
    """Return the calls of the trials whose id has that part."""
    return [record["call"] for record in ledger.all("trial") if part in record["trial"]]


@experiment
def sequential(lab: Lab) -> None:
    """sequential/1: a skill is kept at an early look."""
    lab.plan(cases=2, repeats=4, tables=SEQUENTIAL)
    assert lab.audit()["arms"]["skill"]["decision"] == "keep"
    assert lab.records("close")[0]["look"] == 3


@experiment
def goal_better(lab: Lab) -> None:
    """The rows of sequential/1's table for the goal `better`, with every default left out."""
    arms: dict[str, Row] = {
        "baseline": lambda _: (0.5, 1000),
        "helps": lambda n: (0.9 if n % 7 else 0.4, 1500 + n),
        "helps-but-costly": lambda _: (0.8, 4001),
        "harms": lambda _: (0, 1000),
        "no-benefit": lambda _: (0.5, 900),
        "as-good-and-cheaper": lambda _: (0.5, 333),
        "cost-unknown": lambda n: (1, 1000 if n % 2 else ""),
        "saving-unknown": lambda n: (0.5, 1000 if n % 2 else ""),
        "too-uncertain": lambda n: (n % 2, 1000),
    }
    found = reasons(decide_on(lab, imported(lab, arms)))
    assert found == {name: name for name in arms if name != "baseline"}, found


@experiment
def goal_cheaper(lab: Lab) -> None:
    """The goal `cheaper` in the unit `auto`, and a hypothesis that turns retire into revise."""
    arms: dict[str, Row] = {
        "baseline": lambda _: (0.5, 1000, 0.03),
        "as-good-and-cheaper": lambda _: (0.5, 2000, 0.01),
        "not-cheaper": lambda n: (0.5, 1001, "" if n % 3 else 0.001),
        "cost-unknown": lambda _: (0.5, "", ""),
    }
    ledger = imported(lab, arms, costs="tokens,usd", goal="cheaper", cost="auto")
    found = decide_on(lab, ledger, "--hypothesis", "Shorten it.")
    assert reasons(found) == {name: name for name in arms if name != "baseline"}, found
    assert [arm["cost_unit"] for arm in found.values()] == ["usd", "tokens", "tokens"]
    assert found["not-cheaper"]["decision"] == "revise"


@experiment
def goal_not_worse(lab: Lab) -> None:
    """The goal `not-worse` with the cost `none`, which has no ratio and no unit."""
    arms: dict[str, Row] = {
        "baseline": lambda n: (0.5 if n >= 10 else 0, 1000),
        "not-worse": lambda _: (0.5, 9000),
        "all-zero": lambda _: (0, 1000),
    }
    terms = {"goal": "not-worse", "cost": "none", "alpha": "0.1", "margin": "0.2", "worth": "3"}
    found = decide_on(lab, imported(lab, arms, **terms))
    assert reasons(found) == {"not-worse": "not-worse", "all-zero": "all-zero"}, found
    assert found["not-worse"]["cost_ratio"] is None


@experiment
def filled_costs(lab: Lab) -> None:
    """A lost row keeps its cost, and an unknown cost is filled in from both arms together."""
    arms: dict[str, Row] = {
        "baseline": lambda n: (0, {0: 9000, 1: ""}.get(n, 1000)),
        "skill": lambda n: ("" if n == 4 else 1, {2: "", 3: 50}.get(n, 2000)),
    }
    ledger = imported(lab, arms, rounds=4, stop_early=False, max_cost_ratio="1.25")
    arm = decide_on(lab, ledger)["skill"]
    assert (arm["missing"], arm["cost_ratio"]) == (1, "1.665434381"), arm


@experiment
def text_checks(lab: Lab) -> None:
    """Text checks on a BOM, CRs, bytes that are not UTF-8, case folding and portable patterns."""
    script = r"""
        if [ -d .agents ]; then printf '\357\273\277 Stra\303\237e\r\n7431\302\205\n'
        else printf 'No_1 idea\r\n'; case "$(cat)" in *2*) printf '\377\342\202 x';; esac; fi
    """
    checks = r"""checks = [
        { equals = "STRASSE\n7431", ignore_case = true },
        { contains = "e\r\n7" },
        { contains = "\ufffd\ufffd x", negate = true },
        { contains = "\ufeff" },
        { regex = '^ Stra.e\n[0-9]{4}.$' },
        { regex = 'e.7' },
        { regex = '\bNO\w\d\s(?:IDEA|clue)+?$', ignore_case = true },
        { regex = '(?<=Stra)\X' },
    ]"""
    lab.plan(script, case=checks, repeats=1, tables=_ONE_LOOK + 'score = "mean"')
    lab.audit()
    passed = {
        s["trial"]: [c["passed"] for c in s["scored"]["checks"]] for s in lab.records("score")
    }
    assert passed["c1/skill/1"] == [True, True, True, False, True, False, False, True], passed
    assert passed["c1/baseline/1"][6] and not passed["c2/baseline/1"][2], passed


@experiment
def doubtful_unresolved(lab: Lab) -> None:
    """A doubtful pair is blanked although the rule is unresolved anyway. A date is no doubt."""
    ledger = ran(lab, cases=1, repeats=3)
    for call in calls(ledger, "/"):
        call["model"] = "gpt-4o"
    calls(ledger, "/skill/1")[0]["model"] = "openai/GPT-4o-2024-08-06"
    calls(ledger, "/skill/2")[0]["model"] = "gpt-4o-mini"
    arm = decide_on(lab, ledger)["skill"]
    assert (arm["reason"], arm["mixed_pairs"], arm["missing"]) == ("too-uncertain", 1, 1), arm


@experiment
def models_differ(lab: Lab) -> None:
    """The decision does not survive losing a doubtful pair."""
    ledger = ran(lab, cases=1, repeats=2, tables=_ONE_LOOK + "alpha = 0.4")
    calls(ledger, "/baseline/2")[0]["model"] = "us.anthropic.claude-3.5-20240620-v1:0"
    calls(ledger, "/skill/2")[0]["model"] = "claude-3-5@20241022"
    assert reasons(decide_on(lab, ledger)) == {"skill": "models-differ"}


@experiment
def treatment_absent(lab: Lab) -> None:
    """A call lacked its arm's skill, and an earlier trial of the plan had its prompt cut."""
    arms = "[arms.baseline]\n" + "".join(
        f'[arms.{name}]\nskills = ["skills/house-rules"]\n' for name in ("skill", "other")
    )
    ledger = ran(lab, arms=arms, cases=1)
    for call in calls(ledger, "/2"):
        call["treatment"] = "absent"
    calls(ledger, "/other/1")[0]["reply"] = "prompt-cut"
    found = reasons(decide_on(lab, ledger))
    assert found == {"skill": "treatment-absent", "other": "prompt-cut"}, found


@experiment
def identical_arms(lab: Lab) -> None:
    """The arm has all that the baseline has, and no more."""
    ledger = ran(lab, USAGE + "echo 7431", cases=1)
    frozen = ledger.first("plan")["frozen"]
    frozen["plan"]["arms"]["skill"] = frozen["plan"]["arms"]["baseline"]
    frozen["starts"]["c1/skill"] = frozen["starts"]["c1/baseline"]
    for call in calls(ledger, "/"):
        call["before"] = call["after"] = frozen["starts"]["c1/baseline"]
    assert reasons(decide_on(lab, ledger)) == {"skill": "identical-arms"}


@experiment
def mostly_failed(lab: Lab) -> None:
    """The rule would keep the skill, but most trials of both arms crashed."""
    script = USAGE + 'case "$(cat)" in *1*) ;; *) exit 1;; esac\n' + KNOWS
    ledger = ran(lab, script, cases=3, repeats=1, tables=_ONE_LOOK + "alpha = 0.7")
    assert reasons(decide_on(lab, ledger)) == {"skill": "mostly-failed"}


@experiment
def never_activated(lab: Lab) -> None:
    """The skill loaded only in an unscored case where it should not."""
    unscored = '[[cases]]\nid = "off"\nprompt = "Hello"\nscored = false\nshould_trigger = false'
    ledger = ran(lab, cases=1, tables=_ONE_LOOK + unscored)
    for call in calls(ledger, "/skill/"):
        call["loaded"] = False
    for call in calls(ledger, "off/"):
        call["loaded"] = True
    assert reasons(decide_on(lab, ledger)) == {"skill": "never-activated"}


@experiment
def interrupted(lab: Lab) -> None:
    """The decision rests on a trial whose checks were cut off and started again."""
    ledger = ran(lab, cases=1, tables=_ONE_LOOK + "alpha = 0.4")
    score = ledger.first("score")
    restart = {key: score[key] for key in score if key != "scored"} | {"kind": "restart"}
    ledger.records.remove(score)
    ledger.records[-1:-1] = [restart, score | {"elapsed": restart["elapsed"]}]
    for record in ledger.all("trial"):
        record["start"] = ledger.records.index(_start_of(ledger, record["trial"])) + 1
    arm = decide_on(lab, ledger)["skill"]
    assert (arm["decision"], arm["without_interrupted"]) == ("keep", "unresolved"), arm


def _start_of(ledger: Simulator, trial: str) -> Manifest:
    return next(start for start in ledger.all("start") if start["subject"] == trial)


@experiment
def budget_stop(lab: Lab) -> None:
    """The reserve would pass max_tokens in the first round, so there is no look."""
    ledger = ran(lab, tables=SEQUENTIAL)
    close = ledger.first("close") | {"reason": "budget"}
    end_at(ledger, ledger.first("score"))
    ledger.records.append(close)
    ledger.first("plan")["frozen"]["plan"]["budget"] |= {"max_tokens": 399, "reserve_tokens": 300}
    assert reasons(decide_on(lab, ledger)) == {"skill": "no-look"}


@experiment
def key_order(lab: Lab) -> None:
    """An arm and a file are named `2`, and a lost trial follows its retry."""
    lab.write("first.md", "The port is ")
    lab.write("second.md", "7431.")

    def reply(body: Manifest) -> object:
        is_lost = "7431" not in json.dumps(body) and "2?" in json.dumps(body)
        return None if is_lost else completion(body["messages"][0]["content"])

    with chat_server(reply) as server:
        lab.plan(
            agent=f'kind = "chat"\nmodel = "served"\nbase_url = "{server.url}"',
            arms='[arms.baseline]\n[arms.2]\nfiles = { b = "first.md", 2 = "second.md" }',
            repeats=1,
            tables=_ONE_LOOK + "[budget]\nretries = 1\nbackoff_seconds = 0",
        )
        assert lab.audit()["arms"]["2"]["missing"] == 1


@experiment
def named_approver(lab: Lab) -> None:
    """The plan names its approver's key with a comment."""
    approver = f"{signer_for(None).public.text} ann@laptop"
    lab.plan(cases=1, repeats=1, tables=f'{SEQUENTIAL}[approval]\napprovers = ["{approver}"]')
    lab.prepare()
    lab.step("approve", "--yes")
    lab.step("run")
