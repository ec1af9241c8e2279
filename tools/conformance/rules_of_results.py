"""Small vectors for each rule of steps 4.1 to 4.3: text checks, budget stops and results."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from governor.seal.digests import digest_of
from tools.conformance.making import Files, Manifest
from tools.conformance.rules_of_records import ROW, UNSPENT
from tools.conformance.script import (
    CODEX,
    DECISION_FILE,
    SKILL,
    Script,
    case,
    change,
    pack,
    scripted,
    usage,
    vector,
)

_MARKER = b"[REDACTED:KEY]"
_CHECKER = {"name": "check", "run": "true"}
_FORCED = {"force_load": True}
_SKILLED = {"skills": ["s"]}
_EAGER = {"alpha": "0.6", "cost": "none"}  # One win is enough.


def _answer(script: Script, answer: bytes | None, *passed: bool | None, **call: Any) -> Manifest:
    script.start()
    script.end(answer, **call)
    return script.score(*passed)


def _tampered(script: Script, *, is_withheld: bool) -> Files:
    script.trial()["scored"]["checks"][0]["tampered"] = ["a"]
    if is_withheld:
        script.add("export", withheld=["transcripts"])
        del script.objects[digest_of(b"yes")]
    return script.files() | {"store/all.zip": pack(script.objects)}


for name, about, build, plan in (
    (
        "tampered",
        "A text check says that files were changed.",
        partial(_tampered, is_withheld=False),
        {},
    ),
    (
        "tampered-withheld",
        "The same, although its answer is withheld.",
        partial(_tampered, is_withheld=True),
        {},
    ),
    ("null", "A `contains` has no result.", lambda s: _answer(s, b"yes", None), {}),
    (
        "measure",
        "A score has a measure that no check gives.",
        lambda s: s.trial()["scored"].update(measures={"a": "1"}),
        {},
    ),
    (
        "marker-unlisted",
        "An answer has a marker, and is not listed as redacted.",
        lambda s: _answer(s, _MARKER, True),
        {"agent": CODEX},
    ),
    (
        "marker-absent",
        "An answer is listed as redacted, and has no marker.",
        lambda s: _answer(s, b"no", True, redacted=["answer"]),
        {"agent": CODEX},
    ),
    (
        "marker-without-secrets",
        "An answer is redacted, and the plan has no secrets.",
        lambda s: _answer(s, _MARKER, True, redacted=["answer"]),
        {},
    ),
):
    vector(f"check-{name}", about, "contradiction", build, **plan)


@scripted(agent=CODEX)
def check_redacted(script: Script) -> None:
    """An agent with a login had a secret redacted from its answer."""
    _answer(script, _MARKER, True, redacted=["answer"])


_EDGES = [
    {"regex": "^b"},
    {"regex": "a$"},
    {"regex": "b.e"},
    {"contains": "\xe9"},
    {"contains": "\r"},
    {"regex": "e\\w"},
]


@scripted(cases=[case(checks=_EDGES)])
def check_edges(script: Script) -> None:
    """Anchors ignore inner line ends, `.` takes U+2028, and an empty text contains nothing.

    Its `\\w` takes an accent, which is not portable, so that check may be left out.
    """
    _answer(script, "a\nb\u2028e\u0301".encode(), False, False, True, False, True, True)
    script.start(SKILL)
    script.end(None)
    script.score(*[False] * len(_EDGES), trial=SKILL)


def _stop(script: Script, **call: Any) -> None:
    script.trial(**call)
    script.close("budget")


def _stop_at(script: Script, time: str) -> None:
    script.trial()["elapsed"] = "90"
    script.close("budget", time=time)


def _stop_after_checker(script: Script) -> None:
    script.trial(SKILL, None)
    script.start(SKILL, stage=1)
    script.end(isolation="none")
    script.score(False, trial=SKILL)
    script.close("budget")


def _stop_after_unspent(script: Script) -> None:
    script.start()
    script.end(**UNSPENT, unspent=True)
    script.close("budget")


_BY_TOKENS = {"max_tokens": 9, "max_usd": "1", "reserve_usd": "0.6"}

for name, about, problem, build, budget in (
    ("calls", "max_calls is reached.", "", _stop, {"max_calls": 1}),
    (
        "tokens",
        "Tokens reach their limit exactly.",
        "",
        partial(_stop, **usage(9)),
        {"max_tokens": 9},
    ),
    (
        "token-reserve",
        "A call without usage is charged the reserve.",
        "",
        _stop,
        {"max_tokens": 9, "reserve_tokens": 5},
    ),
    (
        "usd",
        "The reserve would pass max_usd.",
        "",
        partial(_stop, usd="0.5"),
        {"max_usd": "1", "reserve_usd": "0.51"},
    ),
    (
        "usd-fits",
        "The reserve fits max_usd exactly.",
        "contradiction",
        partial(_stop, usd="0.5"),
        {"max_usd": "1", "reserve_usd": "0.5"},
    ),
    (
        "usd-reserve",
        "A call without dollars is charged the reserve.",
        "",
        _stop,
        {"max_usd": "1", "reserve_usd": "0.6"},
    ),
    (
        "usd-exempt",
        "Under max_tokens, a call with usage is charged no reserve.",
        "contradiction",
        partial(_stop, **usage(1)),
        _BY_TOKENS,
    ),
    (
        "seconds",
        "The run's clock, the wait and the slack just reach max_seconds.",
        "",
        partial(_stop_at, time="2030-01-01T12:00:07.5Z"),
        {"max_seconds": "100"},
    ),
    (
        "seconds-short",
        "They fall just short of it.",
        "contradiction",
        partial(_stop_at, time="2030-01-01T12:00:06.5Z"),
        {"max_seconds": "100"},
    ),
    (
        "clock-set-back",
        "The clock ran backwards, so the stop is not checked.",
        "",
        partial(_stop_at, time="2030-01-01T11:00:00Z"),
        {"max_seconds": "100"},
    ),
    (
        "unspent",
        "An unspent call is not charged.",
        "contradiction",
        _stop_after_unspent,
        {"max_calls": 1},
    ),
):
    vector(f"stop-{name}", about, problem, build, agent=CODEX, budget=budget)

vector(
    "stop-checker",
    "A checker is not charged.",
    "contradiction",
    _stop_after_checker,
    arms={"baseline": {}, "skill": {"stages": [{"name": "a"}, _CHECKER]}},
    budget={"max_calls": 2},
)

_STAGES = [{"name": "a"}, {"name": "b"}, _CHECKER]


def _attempts(script: Script) -> None:
    tokens = {
        "input_tokens": 1,
        "output_tokens": 2,
        "cache_read_tokens": 4,
        "cache_write_tokens": 8,
    }
    script.trial(passed=False, seconds="10", usage=tokens | {"reasoning_tokens": 1})
    script.start(SKILL)
    script.end(**UNSPENT, unspent=True)
    script.start(SKILL, attempt=2)
    script.end(
        outcome="infrastructure", conversation="a", treatment="absent", seconds="7", **usage(7)
    )
    script.start(SKILL, attempt=3)
    script.end(b"no", conversation="a", seconds="1", **usage(10))
    script.start(SKILL, stage=1)
    script.end(b"yes", seconds="2", **usage(20))
    script.start(SKILL, stage=2)
    script.end(b"no", seconds="4")
    script.score(True, trial=SKILL)
    script.close("complete")
    script.decide(skill="helps")


for unit in ("tokens", "seconds"):
    vector(
        f"attempts-in-{unit}",
        f"An unspent call, a retry, two stages and a checker past max_calls, with costs in {unit}.",
        "",
        _attempts,
        agent=CODEX,
        arms={"baseline": {}, "skill": {"stages": _STAGES}},
        budget={"retries": 1, "max_calls": 4},
        decision={"alpha": "0.6", "cost": unit},
    )

_BASE = {"skills": ["s", "t"], "files": {"a": "x"}}


@scripted(
    agent=CODEX,
    arms={
        "baseline": _BASE,
        "same": _BASE,
        "starts": _BASE | {"skills": ["s2", "t"]},
        "skills": _BASE | {"skills": ["t", "s"]},
        "revision": _BASE | {"skills": [{"path": "u", "rev": "v1"}, "t"]},
        "files": _BASE | {"files": {"./a": "x"}},
        "forced": _BASE | _FORCED,
        "stages": _BASE | {"stages": [{"name": "a"}]},
    },
)
def nearly_identical(script: Script) -> None:
    """Each arm but one differs from the baseline in a single respect."""
    script.close()
    reasons = {name: "no-look" for name in script.plan["arms"] if name != "baseline"}
    script.decide(**reasons | {"same": "identical-arms"})


@scripted(
    agent=CODEX,
    arms={
        "baseline": {},
        "failed": _SKILLED,
        "unscored": _SKILLED,
        "consumer": _SKILLED | {"stages": [{"name": "a"}, {"name": "b", "sees": []}]},
    },
    cases=[case(), case("off", scored=False, checks=[])],
    decision=_EAGER,
)
def loading(script: Script) -> None:
    """What `loaded` is for a crash, an unscored case and a stage with `sees`. One side crashes."""
    script.trial()
    for name in ("c", "off"):
        script.trial(f"{name}/failed/1", None, outcome="agent_failure", loaded=False)
        script.trial(f"{name}/consumer/1", None, loaded=False)
        script.start(f"{name}/consumer/1", stage=1)
        script.end(before=script.tree({}), after=script.tree({}))
    script.score(True, trial="c/consumer/1")
    script.trial("c/unscored/1", loaded=False)
    script.trial("off/unscored/1", None, loaded=True)
    script.close("complete")
    script.decide(failed="harms", unscored="too-uncertain", consumer="never-activated")


@scripted(
    agent=CODEX,
    arms={"baseline": {}, "idle": _SKILLED, "cheap": _FORCED},
    repeats=10,
    decision={"alpha": "0.7", "margin": "0.3", "goal": "cheaper"},
)
def ten_pairs(script: Script) -> None:
    """At ten pairs, a skill that never loaded is revised, and one crash may lack its cost."""
    for number in range(1, 11):
        script.trial(f"c/baseline/{number}", passed=number > 1, **usage(100))
        script.trial(f"c/idle/{number}", loaded=False, **usage(100))
        if number > 1:
            script.trial(f"c/cheap/{number}", **usage(10))
    script.trial("c/cheap/1", None, outcome="agent_failure")
    script.close("complete")
    arms = script.decide(idle="never-activated", cheap="saving-unknown")["result"]["arms"]
    assert arms["idle"]["decision"] == "revise"


def _interrupted_win(script: Script, trial: str, **call: Any) -> None:
    script.trial(trial, None, outcome="interrupted")
    script.start(trial, attempt=2)
    script.end(**call)
    script.score(True, trial=trial)


@scripted(
    arms={"baseline": {}, "skill": _FORCED, "late": _FORCED, "faulty": _FORCED},
    repeats=3,
    decision=_EAGER | {"stop_early": True},
)
def looks_behind(script: Script) -> None:
    """A look and a close name a round that later trials had passed. Their faults still count."""
    script.trial(passed=False)
    script.trial("c/late/1")
    _interrupted_win(script, SKILL)
    _interrupted_win(script, "c/faulty/1", treatment="leaked")
    script.trial("c/skill/2")
    script.trial("c/late/2", reply="prompt-cut")
    script.add("look", look=1, stopped=["skill", "late", "late"])
    for number in (2, 3):
        script.trial(f"c/baseline/{number}", passed=False)
        script.trial(f"c/faulty/{number}")
    script.close("look", look=2)
    arms = script.decide(skill="helps", late="prompt-cut", faulty="treatment-leaked")["result"][
        "arms"
    ]
    assert arms["skill"]["without_interrupted"] == "unresolved"


@scripted(decision=_EAGER)
def baseline_fault(script: Script) -> None:
    """The baseline had the skill."""
    script.trial(passed=False, treatment="leaked")
    script.trial(SKILL)
    script.close("complete")
    script.decide(skill="treatment-leaked")


@scripted(
    agent=CODEX,
    arms={"baseline": {"skills": ["t"]}, "skill": _SKILLED},
    cases=[case(), case("off", scored=False, checks=[])],
    repeats=2,
    decision=_EAGER | {"stop_early": True},
)
def doubts_counted(script: Script) -> None:
    """A doubt in an unscored case counts, and one after the deciding round does not."""
    script.trial(passed=False, model="us.anthropic.claude-3.5-2024-06-20-v1:0")
    script.trial(SKILL, model="claude-3-5@20240620")
    for cell in ("off/{}/1", "off/{}/2", "c/{}/2"):
        for arm in ("baseline", "skill"):
            script.trial(cell.format(arm), True if cell[0] == "c" else None, model=arm)
    script.close("complete")
    assert script.decide(skill="helps")["result"]["arms"]["skill"]["mixed_pairs"] == 1


@scripted()
def reason_of_whole(script: Script) -> None:
    """The only pair is doubtful. The reason is that of all rows, and the figures are not."""
    script.trial(model="a")
    script.trial(SKILL, model="b")
    script.close("complete")
    script.decide(skill="too-uncertain")


@scripted("decision", repeats=2, decision=_EAGER | {"stop_early": True})
def stop_on_doubt(script: Script) -> None:
    """The rows stop the arm, and the sound rows do not."""
    script.trial(passed=False, model="a")
    script.trial(SKILL, model="b")
    script.close("look", look=1)


@scripted(
    "decision", cases=[case(), case("d")], repeats=2, decision={"margin": "1", "stop_early": True}
)
def stop_on_blanks(script: Script) -> None:
    """The sound rows stop the arm, as its cost is then unknown, and the rows do not."""
    script.trial(model="a", **usage(100))
    script.trial(SKILL, model="b", **usage(10))
    script.trial("d/baseline/1", **usage(10))
    script.trial("d/skill/1", passed=False, **usage(10))
    script.close("look", look=1)


@scripted(cases=[case(checks=[{"contains": "yes"}, {"regex": "a"}])])
def failed_and_broken(script: Script) -> None:
    """Under `all`, a failed check gives 0 although another has no result."""
    _answer(script, b"no", False, None)
    script.start(SKILL)
    script.end()
    script.score(True, None, trial=SKILL)
    script.close("complete")
    script.decide(skill="all-zero")


@scripted(
    cases=[case(checks=[{"run": "true"}] * 323)],
    decision={"score": "mean", "alpha": "0.8", "cost": "none"},
)
def e_value_at_the_bar(script: Script) -> None:
    """The e-value is exactly 1/alpha, which shows its claim."""
    _answer(script, b"", *[False] * 323)
    script.start(SKILL)
    script.end()
    script.score(*[True] * 100, *[False] * 223, trial=SKILL)
    script.close("complete")
    script.decide(skill="helps")


def _table(
    name: str, about: str, decision: Manifest, **arms: Callable[[int], tuple[object, object]]
) -> None:
    """Add an import of 20 rounds. Each arm is named for its reason, and gives a score and tokens."""
    rows = [
        {"case": "c", "arm": arm, "repeat": n} | dict(zip(("score", "tokens"), row(n), strict=True))
        for arm, row in arms.items()
        for n in range(1, 21)
    ]
    reasons = {arm: arm.replace("_", "-") for arm in arms if arm != "baseline"}

    def build(script: Script) -> None:
        script.frozen["inputs"]["prompt:a"] = {"digest": digest_of(b"no object"), "tree": False}
        script.decide(**reasons)

    plan = {"arms": {arm: {} for arm in arms}, "repeats": 20, "decision": decision}
    vector(name, about, "", build, rows=rows, **plan)


_table(
    "rule-boundaries",
    "A gain under the margin, a ratio at the cap, a saving without a useful score, and no cost.",
    {"alpha": "0.5", "margin": "0.3", "max_cost_ratio": "2"},
    baseline=lambda n: ("0.2", "100" if n > 1 else "0"),
    no_benefit=lambda _: ("0.25", "100"),
    helps=lambda n: ("1", "200" if n > 1 else "0"),
    too_uncertain=lambda _: ("0.2", "10"),
    cost_unknown=lambda _: ("1", "0"),
)
_table(
    "rule-cheap-in-sum",
    "One dear baseline makes an arm cheap, although no saving is shown.",
    {"goal": "cheaper", "alpha": "0.5"},
    baseline=lambda n: ("1", "100" if n > 1 else "2000"),
    too_uncertain=lambda _: ("1", "150"),
)
_table(
    "rule-rounding",
    "Totals that are half way between two figures, and just past it as a JSON number.",
    {"alpha": "0.5"},
    baseline=lambda n: ("0.0000000025" if n == 1 else "0", "1"),
    no_benefit=lambda n: ("#0.00000000250000000000000000001" if n == 1 else "0", "1"),
    too_uncertain=lambda _: (None, None),
)
_table(
    "rule-no-scores",
    "No score is known.",
    {},
    baseline=lambda _: (None, "1"),
    no_scores=lambda _: (None, "1"),
)

_PAIR = [ROW | {"tokens": "2"}, ROW | {"arm": "baseline", "score": "0", "tokens": "1"}]


def _false_claim(script: Script, path: str, value: object, in_record: bool, in_file: bool) -> None:
    record = script.decide(skill="too-uncertain")
    summary = json.loads(script.objects.pop(record["derived"][DECISION_FILE]))
    if in_record:
        change(record["result"], path, value)
    if in_file:
        change(summary, path, value)
    record["derived"][DECISION_FILE] = script.put(json.dumps(summary).encode())


_SUMMARISED = {
    "decision": "keep",
    "reason": "all-zero",
    "pairs": 2,
    "effect": 0.5,
    "interval": [0, 1],
    "cost_ratio": 1,
    "scope": "all",
}
_OTHERS = {
    "rounds": 2,
    "missing": 1,
    "baseline": {"total": "0", "known": 2},
    "treatment": {"total": "0", "known": 1},
    "cost_unit": "usd",
    "hypothesis": "a",
    "new_cases": ["0", "1"],
    "scope_cost_ratio": "1",
    "without_corrections": "keep",
    "absent_reviewers": ["ann"],
}
_CLAIMS = {
    field: (f"arms.skill.{field}", value) for field, value in (_SUMMARISED | _OTHERS).items()
}
_CLAIMS |= {"rule": ("rule", "interval/1"), "arms": ("arms", {})}

for field, (path, value) in _CLAIMS.items():
    name = field.replace("_", "-")
    claim = partial(_false_claim, path=path, value=value)
    is_in_file = field not in _OTHERS
    in_record = partial(claim, in_record=True, in_file=is_in_file)
    vector(f"result-{name}", f"A result's `{field}` is false.", "decision", in_record, rows=_PAIR)
    if is_in_file:
        about = f"decision.json has another `{field}` than its record."
        in_file = partial(claim, in_record=False, in_file=True)
        vector(f"summary-{name}", about, "decision", in_file, rows=_PAIR)

_TESTED = [{"id": "a", "status": "supported", "reason": "significant"}]
_IN_ARM = _SUMMARISED | {"effect": None}

for name, about, problem, path, value, in_record in (
    (
        "result-hypotheses",
        "A result has a hypothesis that the plan lacks.",
        "decision",
        "hypotheses",
        _TESTED,
        True,
    ),
    (
        "result-unrounded",
        "A sealed figure is off in its tenth decimal.",
        "decision",
        "arms.skill.cap",
        "11.0000000001",
        True,
    ),
    (
        "result-exponent",
        "A figure of advice has an exponent over 40.",
        "malformed",
        "arms.skill.time_ratio",
        "1e400",
        True,
    ),
    (
        "result-vast-advice",
        "A figure of advice fits no float, and is not compared.",
        "",
        "arms.skill.time_ratio",
        "1" + "0" * 400,
        True,
    ),
    ("summary-run", "decision.json names another run.", "decision", "run_id", "other", False),
    (
        "summary-more-arms",
        "decision.json has an arm that its record lacks.",
        "decision",
        "arms.other",
        _IN_ARM,
        False,
    ),
    (
        "summary-key-left-out",
        "decision.json leaves out a key that is null.",
        "decision",
        "arms.skill.scope",
        ...,
        False,
    ),
):
    build = partial(
        _false_claim, path=path, value=value, in_record=in_record, in_file=not in_record
    )
    vector(name, about, problem, build, rows=_PAIR)


@scripted("missing-object", rows=_PAIR)
def absent_source(script: Script) -> None:
    """An import's source is absent."""
    script.objects.clear()


@scripted("decision", rows=_PAIR)
def summary_no_json(script: Script) -> None:
    """decision.json is not JSON."""
    script.decide()["derived"][DECISION_FILE] = script.put(b"KEEP")


@scripted("malformed")
def no_starting_tree(script: Script) -> None:
    """A decided run lacks a starting tree, so nothing shows that its arms differ."""
    script.close()
    script.decide()
    del script.frozen["starts"]["c/skill"]


@scripted("malformed")
def no_starting_tree_in_screen(script: Script) -> None:
    """A decided run under screen/1 lacks a starting tree."""
    script.first |= {"rule": "screen/1", "features": ["soundness/1"]}
    del script.plan["decision"]["rule"]
    script.close()
    script.decide()
    del script.frozen["starts"]["c/skill"]


@scripted(
    "malformed",
    arms={"baseline": {}, "skill": {"files": {"a": "x"}}},
    cases=[case(workspace="app")],
)
def no_starting_tree_after_fault(script: Script) -> None:
    """A decided run lacks a starting tree. A fault gave its reason, and its workspace is withheld."""
    workspace = script.tree({"b": b""})
    script.frozen["inputs"]["workspace:app"] = {"digest": workspace, "tree": True}
    script.frozen["starts"]["c/baseline"] = workspace
    script.trial(treatment="leaked")
    script.close()
    script.decide(skill="treatment-leaked")
    script.add("export", withheld=["workspaces"])
    del script.objects[workspace], script.frozen["starts"]["c/skill"]


def _respelled_summary(script: Script, old: bytes, new: bytes) -> None:
    derived = script.decide()["derived"]
    summary = script.objects.pop(derived[DECISION_FILE])
    derived[DECISION_FILE] = script.put(summary.replace(old, new, 1))


for name, about, old, new in (
    ("bom", "decision.json starts with a BOM.", b"{", b"\xef\xbb\xbf{"),
    ("surrogate", "decision.json escapes half a surrogate pair.", b"{", b'{"a": "\\ud800", '),
    ("fraction", "decision.json writes `pairs` with a fraction.", b'"pairs": 1', b'"pairs": 1.0'),
):
    build = partial(_respelled_summary, old=old, new=new)
    vector(f"summary-{name}", about, "decision", build, rows=_PAIR)
