"""One small vector for each rule of well-formed manifests, and for each order rule."""

import copy
from functools import partial
from typing import Any

from governor.seal.digests import digest_of
from tools.conformance.making import Manifest
from tools.conformance.script import (
    BASELINE,
    CODEX,
    SKILL,
    Script,
    case,
    change,
    scripted,
    usage,
    vector,
)

ROW = {"case": "c", "arm": "skill", "repeat": 1, "score": "1"}
UNSPENT = {"outcome": "infrastructure", "fatal": True, "usd": "0", "answer": None} | usage(0)
_THREE_ARMS = {"baseline": {}, "skill": {"force_load": True}, "other": {"force_load": True}}
_TWO_LOOKS = {"repeats": 2, "decision": {"stop_early": True}, "cases": [case(checks=[])]}
_STAGE = {"name": "a"}
_ED25519_START = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI"
_ECDSA_KEY = (  # The curve's base point.
    "ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABB"
    "BGsX0fLhLEJH+Lzm5WOkQPJ3A32BLeszoPShOUXYmMKWT+NC4v4af5uO5+tKfA+eFivOM1drMV7Oy7ZAaDe/UfU="
)


def _in_first(script: Script, path: str, value: object) -> None:
    change(script.first, path, value)


# Each of these values makes a plan malformed.
for name, path, value in (
    ("type", "name", 1),
    ("required", "name", ...),
    ("enum", "agent.kind", "other"),
    ("any-of", "decision.stop_early", "yes"),
    ("integer-fraction", "seed", "#1.0"),
    ("integer-range", "budget.retries", 11),
    ("pattern", "decision.rule", "Other"),
    ("length", "decision.rule", "a" * 40 + "/1"),
    ("item-count", "measures.a", {"source": "telemetry", "scale": ["0", "1", "2"]}),
    ("time-without-offset", "approval.expires", "2031-01-01T00:00:00"),
    ("time-with-space", "approval.expires", "2031-01-01 00:00:00Z"),
    ("time-offset", "approval.expires", "2031-01-01T00:00:00+0100"),
    ("time-digits", "approval.expires", "2031-01-01T00:00:00.1234567Z"),
    ("leap-second", "approval.expires", "2030-12-31T23:59:60Z"),
    ("exponent", "decision.margin", "1e-41"),
    ("alpha", "decision.alpha", "1"),
    ("worth", "decision.worth", "-1"),
    ("cap", "decision.max_cost_ratio", "0.9"),
    ("limit", "budget.max_usd", "0"),
    ("reserve", "budget.reserve_usd", "-1"),
    ("backoff", "budget.backoff_seconds", "3601"),
    ("temperature", "agent.temperature", "3"),
    ("price", "agent.prices", {"input": "1000001", "output": "0"}),
    ("confidence", "analysis.confidence", "1"),
    ("check-seconds", "cases.0.checks.0.seconds", "0"),
    ("one-arm", "arms.skill", ...),
    ("no-baseline", "decision.baseline", "other"),
    ("label", "cases.0.id", "a\u200bb"),
    ("case-twice", "cases", [case(), case()]),
    ("trials", "repeats", 50_001),
    ("tag-twice", "decision.narrow_to", ["a", "a"]),
    ("goal", "decision", {"goal": "better"}),
    ("auto", "decision", {"cost": "auto"}),
    ("stage-twice", "arms.skill.stages", [_STAGE, _STAGE]),
    ("first-stage", "arms.skill.stages", [_STAGE | {"run": "true"}]),
    ("first-stage-empty-run", "arms.skill.stages", [_STAGE | {"run": ""}]),
    ("first-stage-empty-sees", "arms.skill.stages", [_STAGE | {"sees": []}]),
    ("stage-hidden", "arms.skill.stages", [_STAGE | {"hidden": "a"}]),
    ("stage-path", "arms.skill.stages", [_STAGE | {"save_as": "/a"}]),
    ("arm-path", "arms.skill.files", {"../a": "a"}),
    ("case-path", "cases.0.outputs", [".git/a"]),
    ("workspace", "cases.0.workspace", {"path": "a", "git": "a"}),
    ("two-checks-in-one", "cases.0.checks.0.equals", "a"),
    ("check-hidden", "cases.0.checks.0.hidden", "a"),
    ("check-path", "cases.0.checks", [{"run": "true", "protect": ["."]}]),
    ("check-name-twice", "cases.0.checks", [{"run": "true", "name": "a"}] * 2),
    ("approver", "approval.approvers", ["ssh-ed25519 AAAA"]),
    ("approver-url-safe", "approval.approvers", [_ED25519_START + "A" * 41 + "-_"]),
):
    about = f"A plan is not well formed at `{path}`."
    vector(
        f"plan-{name}",
        about,
        "malformed",
        partial(_in_first, path=f"frozen.plan.{path}", value=value),
    )


@scripted("malformed")
def plan_tags(script: Script) -> None:
    """A plan has over a million trials times tags."""
    script.plan["repeats"] = 50_000
    script.plan["cases"][0]["tags"] = ["a"] * 11


def _second_plan(script: Script, run: str, reason: str) -> None:
    script.records.append(
        script.first | {"run": run, "reason": reason, "trials": script.trials(run)}
    )


def _format_1(script: Script) -> None:
    script.first |= {"format": 1, "rule": "screen/1"}
    del script.first["features"], script.plan["decision"]["rule"]


def _restart_in_format_1(script: Script) -> None:
    _format_1(script)
    script.trial(passed=None)
    script.add("restart", trial=BASELINE)
    for record in script.records:
        record["format"] = 1


def _page_twice(script: Script) -> None:
    script.first["derived"] = {"runs/main/a.md": script.put(b"")}
    script.add("unblind", what="", derived=script.first["derived"])


def _export_by_earlier_drafter(script: Script) -> None:
    other = script.new_key().public.text
    script.add("draft", frozen=script.frozen, signer=other)
    script.add("draft", frozen=script.frozen)
    script.add("export", signer=other)


def _named(script: Script, required: int = 1) -> list[Any]:
    keys = [script.new_key(), script.new_key()]
    script.plan["approval"] = {"approvers": [key.public.text for key in keys], "required": required}
    return keys


def _one_key_twice(script: Script) -> None:
    key, _ = _named(script, required=2)
    script.approve(key)
    script.approve(key)
    script.start()


def _expiring(script: Script, expires: str, time: str) -> None:
    script.plan["approval"] = {"expires": expires}
    script.start(time=time)


def _with_set(script: Script, *, in_record: bool) -> None:
    head = "sha256:" + "0" * 64
    record = script.approve(predicate={"approver": script.key.public.text, "set": head})
    if in_record:
        record["set"] = head


def _call(script: Script, **call: Any) -> Manifest:
    script.start()
    return script.end(**call)


def _decided(script: Script) -> Manifest:
    script.close()
    return script.decide()


def _rounds(script: Script, count: int) -> Script:
    """Run the first rounds of a plan whose case has no checks."""
    for trial in script.trials():
        if int(trial.rpartition("/")[2]) <= count:
            script.trial(trial, passed=None)
    return script


def _look(script: Script, *stopped: str, look: int = 1) -> None:
    script.add("look", look=look, stopped=stopped)


def _under_interval_1(script: Script) -> Script:
    script.first |= {"rule": "interval/1", "features": ["soundness/1"]}
    del script.plan["decision"]["rule"]
    return script


_ORDER = "illegal-order"

for name, about, problem, build in (
    (
        "derived-elsewhere",
        "A record seals another run's file.",
        "malformed",
        lambda s: s.first.update(derived={"runs/other/a.md": s.put(b"")}),
    ),
    ("derived-twice", "A path is sealed twice.", _ORDER, _page_twice),
    (
        "run-no-slug",
        "A run's id is no slug.",
        "malformed",
        lambda s: s.first.update(run="a b", trials=s.trials("a b")),
    ),
    (
        "run-twice",
        "A run has an earlier one's id in other letter case.",
        _ORDER,
        lambda s: _second_plan(s, "Main", "again"),
    ),
    (
        "run-without-reason",
        "A second run has a blank reason.",
        _ORDER,
        lambda s: _second_plan(s, "other", " "),
    ),
    ("run-second", "A second run has a reason.", "", lambda s: _second_plan(s, "other", "again")),
    (
        "run-other-rule",
        "A record names another rule than its plan's.",
        _ORDER,
        lambda s: s.first.update(rule="interval/1"),
    ),
    (
        "run-without-soundness",
        "A plan does not list soundness/1.",
        "malformed",
        lambda s: s.first["features"].remove("soundness/1"),
    ),
    (
        "run-without-sequential",
        "A plan does not list its rule.",
        "malformed",
        lambda s: s.first["features"].remove("sequential/1"),
    ),
    (
        "run-without-commitment",
        "A plan has no commitment.",
        "malformed",
        lambda s: change(s.first, "commitment", ...),
    ),
    (
        "run-unknown",
        "A record names a run that was never opened.",
        _ORDER,
        lambda s: s.add("unblind", what="", run="other"),
    ),
    (
        "unlisted-template",
        "A plan has a template, and does not list blinding/1.",
        "malformed",
        lambda s: s.first.update(judge_template={"lines": [], "unrelated": ""}),
    ),
    (
        "unlisted-unwitnessed",
        "An `unwitnessed` does not list its feature.",
        "malformed",
        lambda s: s.add("unwitnessed"),
    ),
    (
        "format-1-feature",
        "A record of format 1 lists a feature.",
        "malformed",
        lambda s: (_format_1(s), s.first.update(features=["weights/1"])),
    ),
    (
        "format-1-opencode",
        "A plan of format 1 has an agent that needs a feature.",
        "malformed",
        lambda s: (_format_1(s), s.plan.update(agent={"kind": "opencode", "model": "a/b"})),
    ),
    (
        "format-1-ecdsa",
        "A plan of format 1 names an approver's key that needs a feature.",
        "malformed",
        lambda s: (_format_1(s), s.plan.update(approval={"approvers": [_ECDSA_KEY]})),
    ),
    ("format-1-restart", "A run of format 1 has a restart.", "malformed", _restart_in_format_1),
    (
        "other-signer",
        "Another key signs a record of the run.",
        "signature",
        lambda s: s.start(signer=s.new_key().public.text),
    ),
    (
        "other-format",
        "A record has another format than its run.",
        "malformed",
        lambda s: s.start(format=1),
    ),
    (
        "acceptance-without-runner",
        "A run without a runner is accepted.",
        _ORDER,
        lambda s: s.add("acceptance", commitment=digest_of(b""), pins={}),
    ),
    (
        "approval-other-approver",
        "An approval names another key than the one that signed.",
        "approval",
        lambda s: s.approve().update(approver=s.new_key().public.text),
    ),
    (
        "approval-unnamed",
        "The plan names other approvers.",
        "approval",
        lambda s: (_named(s), s.approve()),
    ),
    (
        "approval-one-key-twice",
        "One key approves twice where two are required.",
        "approval",
        _one_key_twice,
    ),
    (
        "approval-hidden-set",
        "Only an approval's predicate has `set`.",
        "approval",
        partial(_with_set, in_record=False),
    ),
    (
        "approval-unlisted-set",
        "An approval has `set`, and does not list its feature.",
        "malformed",
        partial(_with_set, in_record=True),
    ),
    (
        "approval-expired",
        "A call starts a microsecond too late, by another offset.",
        "approval",
        lambda s: _expiring(s, "2030-01-01T13:00:00+01:00", "2030-01-01T12:00:00.000001Z"),
    ),
    (
        "approval-at-expiry",
        "A call starts just as the approval expires.",
        "",
        lambda s: _expiring(s, "2030-01-01T11:00:00.5-01:00", "2030-01-01T12:00:00.500Z"),
    ),
    (
        "start-judge",
        "A judge starts in a plan that has none.",
        _ORDER,
        lambda s: s.start(judge=True),
    ),
    (
        "start-after-close",
        "A trial starts after the close.",
        _ORDER,
        lambda s: (s.close(), s.start()),
    ),
    (
        "start-unplanned",
        "A trial starts that the plan lacks.",
        _ORDER,
        lambda s: s.start("c/skill/2"),
    ),
    (
        "start-in-flight",
        "A trial starts again while it is in flight.",
        _ORDER,
        lambda s: (s.start(), s.start(attempt=2)),
    ),
    ("start-other-stage", "A trial skips a stage.", _ORDER, lambda s: s.start(stage=1)),
    (
        "start-other-attempt",
        "An attempt has the wrong number.",
        _ORDER,
        lambda s: s.start(attempt=2),
    ),
    (
        "start-past-max-calls",
        "A call starts past max_calls.",
        _ORDER,
        lambda s: (change(s.plan, "budget.max_calls", 1), s.start(), s.start(SKILL)),
    ),
    (
        "start-after-lost",
        "A lost trial starts again.",
        _ORDER,
        lambda s: (
            change(s.plan, "budget.retries", 0),
            _call(s, outcome="interrupted"),
            s.start(attempt=2),
        ),
    ),
    (
        "negative-elapsed",
        "A record's clock is negative.",
        "malformed",
        lambda s: s.start(elapsed="-1"),
    ),
    (
        "call-negative-cost",
        "A call has negative seconds.",
        "malformed",
        lambda s: _call(s, seconds="-1"),
    ),
    (
        "call-unspent-not-fatal",
        "An unspent call was not fatal.",
        "malformed",
        lambda s: _call(s, **UNSPENT | {"fatal": False}, unspent=True),
    ),
    (
        "call-unspent-tokens",
        "An unspent call used tokens.",
        "malformed",
        lambda s: _call(s, **UNSPENT | usage(1), unspent=True),
    ),
    ("call-twice", "An attempt ends twice.", _ORDER, lambda s: s.records.append(_call(s))),
    (
        "call-of-another",
        "A call ends another trial's attempt.",
        _ORDER,
        lambda s: _call(s).update(trial=SKILL),
    ),
    (
        "call-copied",
        "Two calls have one conversation.",
        _ORDER,
        lambda s: [s.trial(t, None, conversation="a") for t in s.trials()],
    ),
    ("score-twice", "A trial is scored twice.", _ORDER, lambda s: s.records.append(s.trial())),
    (
        "score-count",
        "A score has more results than checks.",
        _ORDER,
        lambda s: (_call(s), s.score(True, True)),
    ),
    (
        "restart-after-score",
        "Checks start again after their score.",
        _ORDER,
        lambda s: (s.trial(), s.add("restart", trial=BASELINE)),
    ),
    ("close-twice", "A run is closed twice.", _ORDER, lambda s: (s.close(), s.close())),
    (
        "close-in-flight",
        "A run is closed with a call in flight.",
        _ORDER,
        lambda s: (s.start(), s.close()),
    ),
    (
        "close-unscored",
        "A run is closed with a trial that awaits checks.",
        _ORDER,
        lambda s: (_call(s), s.close()),
    ),
    (
        "close-stray-look",
        "A close for another reason has a look.",
        _ORDER,
        lambda s: s.close(look=1),
    ),
    (
        "close-controls",
        "A run without controls closes for them.",
        _ORDER,
        lambda s: s.close("controls"),
    ),
    (
        "decision-too-early",
        "A run that is not closed is decided.",
        _ORDER,
        lambda s: (_decided(s), s.records.pop(1)),
    ),
    (
        "decision-twice",
        "A run is decided twice.",
        _ORDER,
        lambda s: s.records.append(_decided(s) | {"derived": {}}),
    ),
    (
        "decision-with-secret",
        "A run without a packet reveals a secret.",
        "mapping",
        lambda s: _decided(s).update(secret="00" * 32),
    ),
    (
        "posthoc-too-early",
        "A post-hoc result comes before the decision.",
        _ORDER,
        lambda s: _decided(s).update(kind="posthoc", reason="", derived={}),
    ),
    (
        "export-by-stranger",
        "An export is signed by the key of an earlier draft.",
        "signature",
        _export_by_earlier_drafter,
    ),
    (
        "anchor-other-head",
        "An anchor names another head than the one before it.",
        _ORDER,
        lambda s: s.add("anchor", type="git", head="sha256:" + "0" * 64, commit="a"),
    ),
):
    vector(name, about, problem, build)

for name, about, build, plan in (
    (
        "close-last-look",
        "A run closes for the last look.",
        lambda s: _rounds(s, 1).close("look", look=1),
        {"repeats": 1},
    ),
    (
        "close-unsettled-look",
        "A run closes for a look whose trials have not run.",
        lambda s: s.close("look", look=1),
        {},
    ),
    (
        "close-first-round",
        "interval/1 has no look after one round.",
        lambda s: _rounds(_under_interval_1(s), 1).close("look", look=1),
        {"repeats": 5},
    ),
    (
        "close-between-looks",
        "interval/1 has no look at four rounds of seven.",
        lambda s: _rounds(_under_interval_1(s), 4).close("look", look=4),
        {"repeats": 7},
    ),
    (
        "look-other-rule",
        "A look comes under interval/1.",
        lambda s: _look(_rounds(_under_interval_1(s), 1), "skill"),
        {"arms": _THREE_ARMS, "repeats": 1},
    ),
    (
        "look-after-close",
        "A look comes after the close.",
        lambda s: (_rounds(s, 1).close(), _look(s, "skill")),
        {"arms": _THREE_ARMS},
    ),
    (
        "look-in-flight",
        "A look comes with a call in flight.",
        lambda s: (_rounds(s, 1).start("c/other/2"), _look(s, "skill")),
        {"arms": _THREE_ARMS},
    ),
    (
        "look-too-early",
        "A look comes before its round is whole.",
        lambda s: _look(s, "skill"),
        {"arms": _THREE_ARMS},
    ),
    ("look-stops-none", "A look stops no arm.", lambda s: _look(_rounds(s, 1)), {}),
    ("look-stops-all", "A look stops every arm.", lambda s: _look(_rounds(s, 1), "skill"), {}),
    (
        "look-stops-baseline",
        "A look stops the baseline.",
        lambda s: _look(_rounds(s, 1), "baseline"),
        {},
    ),
):
    vector(name, about, _ORDER, build, **_TWO_LOOKS | plan)

for name, about, problem, rows in (
    ("outside", "An imported row lies outside its plan.", _ORDER, [ROW | {"repeat": 2}]),
    ("twice", "An imported row comes twice.", _ORDER, [ROW, ROW]),
    ("score", "An imported score is over 1.", "malformed", [ROW | {"score": "2"}]),
    ("cost", "An imported cost is negative.", "malformed", [ROW | {"usd": "-1"}]),
    (
        "measure",
        "An imported measure is out of range.",
        "malformed",
        [ROW | {"measures": {"a": "-1e16"}}],
    ),
):
    vector(f"row-{name}", about, problem, lambda _: None, rows=rows)


@scripted(agent=CODEX)
def two_approvers(script: Script) -> None:
    """Two named approvers are required. One signs their own record, and so has a key file."""
    first, second = _named(script, required=2)
    script.approve(first)
    script.approve(second)["signer"] = second.public.text
    script.start()


@scripted(agent=CODEX)
def key_line_spellings(script: Script) -> None:
    """Key lines have white space in front, U+00A0 between their words, and LF in a comment."""
    kind, data = script.key.public.text.split()
    line = f"\n {kind}\u00a0{data}\u00a0ann\nlaptop"
    script.plan["approval"] = {"approvers": [line]}
    script.approve(predicate={"approver": line})
    script.start()


@scripted(agent=CODEX)
def key_line_stray_characters(script: Script) -> None:
    """The base64 of an approver's key ends in `=` and a comma."""
    script.plan["approval"] = {"approvers": [f"{script.key.public.text}=,"]}
    script.start()


@scripted(
    arms={"baseline": {"stages": [_STAGE, {"name": "b", "run": ""}]}, "skill": {}},
    budget={"max_calls": 1},
)
def empty_checker(script: Script) -> None:
    """A stage whose `run` is empty is a checker, so it may start at max_calls."""
    _call(script)
    script.start(stage=1)


@scripted("contradiction")
def forgery_before_feature(script: Script) -> None:
    """A false text check comes before a run with a feature, which must not hide it."""
    script.trial()["scored"]["checks"][0]["passed"] = False
    script.records.append(copy.deepcopy(script.first))
    script.records[-1] |= {"run": "other", "reason": "more", "trials": script.trials("other")}
    script.records[-1]["features"].append("weights/1")
