"""Vectors for the core that are edits of the honest ones."""

import base64
import json
from collections.abc import Callable

from tests.support.simulator import Simulator
from tools.conformance.making import Files, Manifest, edit, end_at, signed, zipped

_DECISION_FILE = "runs/main/decision/decision.json"
_FIRST_ENVELOPE = "ledger/000001-plan.dsse"


def _plan_alone(ledger: Simulator) -> Manifest:
    """Drop every record but the plan, and return its `frozen`."""
    return end_at(ledger, ledger.first("plan"))["frozen"]


def _result(ledger: Simulator, arm: str = "skill") -> Manifest:
    return ledger.first("decision")["result"]["arms"][arm]


def claim(ledger: Simulator, arm: str = "skill", **fields: object) -> None:
    """Change an arm's result, in its record and in decision.json alike."""

    def changed(data: bytes) -> bytes:
        summary = json.loads(data)
        summary["arms"][arm] |= fields
        return json.dumps(summary).encode()

    _result(ledger, arm).update(fields)
    ledger.file(_DECISION_FILE, changed)


def _with_envelope(ledger: Simulator, change: Callable[[Manifest], object]) -> Files:
    _plan_alone(ledger)
    files = signed(ledger)
    envelope = json.loads(files[_FIRST_ENVELOPE])
    change(envelope)
    return files | {_FIRST_ENVELOPE: json.dumps(envelope).encode()}


def _respelled(ledger: Simulator, old: bytes, new: bytes) -> Files:
    _plan_alone(ledger)
    return signed(ledger, spell=lambda _, data: data.replace(old, new, 1))


@edit("sequential")
def folder_named_ledger(ledger: Simulator) -> Files:
    """A zip in a zip, whose enclosing folder is named `ledger`."""
    _plan_alone(ledger)
    return {"share.zip": zipped({f"ledger/{path}": data for path, data in signed(ledger).items()})}


@edit("sequential")
def cut_off_writes(ledger: Simulator) -> Files:
    """A last manifest without its envelope, and files that end in `.partial`."""
    end_at(ledger, ledger.first("approval"))
    files = signed(ledger) | {"store/a.partial": b"PK", "ledger/000002-approval.dsse.partial": b""}
    del files["ledger/000002-approval.dsse"]
    return files


@edit("sequential")
def other_signatures(ledger: Simulator) -> Files:
    """An envelope in URL-safe base64 without padding, with an unknown key and a bad signature."""

    def change(envelope: Manifest) -> None:
        signature = base64.b64decode(envelope["signatures"][0]["sig"])
        respelled = base64.urlsafe_b64encode(signature).decode().rstrip("=")
        envelope["signatures"] = [{"sig": "AAAA"}, {"sig": respelled, "note": 1}]
        envelope["note"] = 1

    return _with_envelope(ledger, change)


@edit("goal-better")
def decimal_spellings(ledger: Simulator) -> None:
    """Decimals as JSON numbers, with exponents and with trailing zeros."""
    record = ledger.first("import")
    record["frozen"]["plan"]["decision"] |= {"margin": 0.1, "alpha": "5E-2", "worth": "1e+1"}
    record["rows"][0]["score"] = "0.5000"


@edit("sequential")
def other_advice(ledger: Simulator) -> None:
    """Every field of advice is false, and none is compared."""
    _result(ledger).update(
        flags=["broken-checks"],
        cost_interval=["0", "9"],
        token_ratio="9",
        time_ratio="9",
        usd_ratio="9",
        open_tags=["all"],
        rounds_needed=9,
    )


@edit("sequential", "malformed")
def loose_decimal(ledger: Simulator) -> None:
    """A decimal with spaces around it."""
    _plan_alone(ledger)["plan"]["decision"]["margin"] = " 0.1 "


@edit("sequential", "malformed")
def foreign_digits(ledger: Simulator) -> None:
    """A decimal in Arabic-Indic digits."""
    _plan_alone(ledger)["plan"]["decision"]["margin"] = "\u0660.\u0661"


@edit("sequential", "malformed")
def out_of_range(ledger: Simulator) -> None:
    """A margin over 1, which the schema alone allows."""
    _plan_alone(ledger)["plan"]["decision"]["margin"] = "1.5"


@edit("sequential", "malformed")
def absent_format(ledger: Simulator) -> None:
    """A manifest without `format`."""
    del end_at(ledger, ledger.first("plan"))["format"]


@edit("sequential", "malformed")
def absent_prev(ledger: Simulator) -> Files:
    """A first manifest without `prev`."""
    return _respelled(ledger, b'"prev": null,', b"")


@edit("sequential", "malformed")
def repeated_key(ledger: Simulator) -> Files:
    """A key comes twice in one object."""
    return _respelled(ledger, b'"repeats": 4,', b'"repeats": 1, "repeats": 4,')


@edit("sequential", "signature")
def signature_without_sig(ledger: Simulator) -> Files:
    """A good signature is followed by one without `sig`."""
    return _with_envelope(ledger, lambda envelope: envelope["signatures"].append({"keyid": "x"}))


@edit("sequential", "corrupt-pack")
def junk_in_store(ledger: Simulator) -> Files:
    """A file in the store is no pack."""
    _plan_alone(ledger)
    return signed(ledger) | {"store/junk.txt": b"Mine"}


@edit("sequential", "derived-file")
def unsealed_later_report(ledger: Simulator) -> Files:
    """A report that no record sealed lies where an extended run's would."""
    _plan_alone(ledger)
    return signed(ledger) | {"runs/main/decision-2/report.html": b"KEEP"}


@edit("sequential", "illegal-order")
def reordered_plan(ledger: Simulator) -> None:
    """The plan's trials are not in the derived order."""
    end_at(ledger, ledger.first("plan"))["trials"].reverse()


@edit("sequential", "decision")
def early_close(ledger: Simulator) -> None:
    """The run closed for a look at which its arm was unresolved."""
    close = ledger.first("close") | {"look": 1}
    end_at(ledger, ledger.all("score")[3])
    ledger.records.append(close)


@edit("budget-stop", "contradiction")
def reserve_still_fits(ledger: Simulator) -> None:
    """The run closed for its budget, although the reserve fits exactly."""
    ledger.first("plan")["frozen"]["plan"]["budget"]["max_tokens"] = 400


@edit("filled-costs", "decision")
def no_decision_file(ledger: Simulator) -> None:
    """A decision seals no decision.json."""
    ledger.first("decision")["derived"] = {}


@edit("filled-costs", "decision")
def other_summary(ledger: Simulator) -> None:
    """decision.json has another count of pairs than its record."""
    pairs = _result(ledger)["pairs"]
    claim(ledger, pairs=pairs + 1)
    _result(ledger)["pairs"] = pairs


@edit("filled-costs", "decision")
def other_decision(ledger: Simulator) -> None:
    """The record and its file say keep, and the rows give narrow."""
    claim(ledger, decision="keep", reason="helps")


@edit("filled-costs", "decision")
def other_interval(ledger: Simulator) -> None:
    """The interval's lower end is too high by 0.001."""
    low, high = map(float, _result(ledger)["interval"])
    claim(ledger, interval=[round(low + 0.001, 3), high])


@edit("filled-costs", "decision")
def other_cost_ratio(ledger: Simulator) -> None:
    """The cost ratio is off in its ninth decimal."""
    claim(ledger, cost_ratio=round(float(_result(ledger)["cost_ratio"]) + 1e-9, 9))


@edit("filled-costs", "decision")
def other_e_value(ledger: Simulator) -> None:
    """An e-value is not the rows' own."""
    _result(ledger)["e_values"]["harms"] = "1"


@edit("filled-costs", "decision")
def other_cap(ledger: Simulator) -> None:
    """The cap is not the plan's."""
    _result(ledger)["cap"] = "2"


@edit("doubtful-unresolved", "decision")
def hidden_doubt(ledger: Simulator) -> None:
    """A result does not count its doubtful pair."""
    _result(ledger)["mixed_pairs"] = 0


@edit("interrupted", "decision")
def hidden_interruption(ledger: Simulator) -> None:
    """A result does not say that it rests on an interrupted trial."""
    del _result(ledger)["without_interrupted"]


@edit("sequential", "contradiction", needs=("inputs",))
def other_tools(ledger: Simulator) -> None:
    """The agent's frozen tools do not hold the script that its command names."""
    inputs = _plan_alone(ledger)["inputs"]
    inputs["tools:agent:./agent.sh"] |= {"digest": ledger.put(b"true"), "size": 4}


@edit("sequential", "malformed", needs=("inputs",))
def absent_tools(ledger: Simulator) -> None:
    """An agent that is a command has no frozen tools."""
    del _plan_alone(ledger)["inputs"]["tools:agent"]
