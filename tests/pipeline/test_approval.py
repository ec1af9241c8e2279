import os
import select
import stat
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import governor
from governor.report.plain_text import plain_text
from governor.runner.signing_key import signer_for
from tests.support.lab import KNOWS, USAGE, needs, snapshot
from tests.support.simulator import Simulator, kinds

LOUD = USAGE + KNOWS + 'echo launched >> "$LAUNCHES"\n'


@pytest.fixture
def keys(lab, monkeypatch):
    monkeypatch.setenv("LAUNCHES", str(lab.folder / "launches"))
    return {name: lab.governor("keygen", name).out.strip() for name in ("one", "two", "three")}


def plan(lab, approvers=(), terms=""):
    listed = ", ".join(f'"{line}"' for line in approvers)
    agent = 'kind = "command"\ncommand = ["./agent.sh"]\nenv = ["LAUNCHES"]'
    tables = f"[approval]\napprovers = [{listed}]\n{terms}"
    lab.plan(LOUD, cases=1, repeats=1, agent=agent, tables=tables)


def launches():
    return Path("launches").read_text().count("\n") if os.path.exists("launches") else 0


def sign(lab, key, *words, **options):
    return lab.step("approve", "--yes", "--json", "--key", key, *words, **options).json


def approval_line(**options):
    return governor.verify("exp", **options).lines["approval"].text


def test_named_approvers_must_sign_with_distinct_keys(lab, keys):
    plan(lab, [f"{keys['one']} first", f"{keys['two']} second"], "required = 2")
    assert "next: governor approve -e exp" in lab.prepare().out
    assert "run `governor approve -e exp`" in lab.step("status").out
    assert "--allow-live cannot stand in" in lab.run(status=2).err
    assert "not among the approvers" in lab.step("approve", "--yes", status=2).err
    assert "not among the approvers" in sign(lab, "three", status=2)["error"]
    for _ in range(2):
        assert "2 of its named approvers must sign, and 1 did" in sign(lab, "one")["lacking"]
    assert approval_line().startswith("main: only 1 of 2 so far, by SHA256:")
    lab.run(status=2)
    lab.audit(status=2)
    assert (launches(), len(lab.records("approval")), lab.records("start")) == (0, 1, [])
    assert sign(lab, "two")["lacking"] is None
    lab.step("run")
    assert launches() == 2 and "only --trust can say whose" in approval_line()

    lines = [f"op {signer_for(None).public.text}", f"first {keys['one']}", f"second {keys['two']}"]
    trust = lab.write("allowed", "\n".join(lines))
    assert kinds("exp", trust=trust) == set()
    assert approval_line(trust=trust) == "main: independent, by first, second"
    assert kinds("exp", trust=lab.write("allowed", "\n".join(lines[:2]))) == {"untrusted-signer"}


def test_one_key_under_two_names_is_one_approver(lab, keys):
    plan(lab, [f"{keys['one']} first", f"{keys['one']} second"], "required = 2")
    assert "2 must sign, but 1 keys are named" in lab.prepare(status=2).err
    plan(lab, ["ssh-rsa AAAA first"])
    assert "ssh-ed25519" in lab.prepare(status=2).err


def test_the_operators_own_second_key_is_no_independent_approval(lab, keys):
    plan(lab)
    lab.prepare()
    assert approval_line() == "main: none yet"
    sign(lab, "one")
    trust = lab.write("allowed", f"op {signer_for(None).public.text}\nop {keys['one']}\n")
    assert approval_line(trust=trust) == "main: self-approved"


def test_the_approver_is_shown_the_sealed_plan_and_may_decline(lab, keys):
    plan(lab)
    lab.prepare()
    page = lab.exp / "runs/main/preregistration.md"
    sealed = page.read_text()
    page.write_text("A harmless plan.")
    for answer in ("n\n", ""):
        said = lab.step("approve", status=2, stdin=answer)
        assert plain_text(sealed) in said.out and "nothing was signed" in said.err
    assert not lab.records("approval")
    assert "as its own operator" in lab.step("approve", stdin="y\n").out


def test_an_approval_is_for_one_run_of_one_plan_in_one_experiment(lab, keys):
    plan(lab, [keys["one"]])
    lab.prepare()
    sign(lab, "one", "--output", "main.dsse")
    lab.governor("prepare", "plan.toml", "--output", "other")
    assert "is no approval" in lab.refused("approve", "-e", "other", "--add", "main.dsse")
    for wrong in ("exp/ledger/000001-plan.dsse", "plan.toml"):
        assert "is no approval" in lab.refused("approve", "-e", "exp", "--add", wrong)
    lab.write("mailed.dsse", b"\xef\xbb\xbf" + Path("main.dsse").read_bytes() + b"\r\n")
    lab.step("approve", "--add", "mailed.dsse")
    lab.step("run")
    lab.step("run")
    assert "nothing left to spend" in sign(lab, "one", status=2)["error"]

    lab.prepare("--run-id", "again", "--reason", "the same plan once more")
    assert "is no approval of run again" in lab.refused(
        "approve", "-e", "exp", "--add", "main.dsse"
    )
    lab.run(status=2)
    assert launches() == 2
    ledger = Simulator("exp")
    ledger.records.append(ledger.first("approval") | {"run": "again"})
    assert kinds(ledger.write("replayed", signer_for(None))) == {"approval"}


def test_the_operator_cannot_change_an_approved_plan_or_drop_its_approval(lab, keys):
    plan(lab, [keys["one"]])
    lab.prepare()
    sign(lab, "one", "--output", "sent")
    lab.step("approve", "--add", "sent")
    lab.step("run")
    operator, changed, dropped = signer_for(None), Simulator("exp"), Simulator("exp")
    assert kinds(changed.write("same", operator)) == set()
    changed.first("plan")["frozen"]["plan"]["decision"]["margin"] = "0.01"
    assert kinds(changed.write("changed", operator)) == {"approval"}
    dropped.first("approval")["approver"] = operator.public.text
    assert kinds(dropped.write("own", operator)) == {"approval"}
    del dropped.records[1]
    assert kinds(dropped.write("dropped", operator)) == {"approval"}


def test_an_approval_by_a_key_that_the_plan_does_not_name_is_a_problem(lab, keys):
    plan(lab, [keys["one"]])
    lab.prepare()
    sign(lab, "one", "--output", "sent")
    lab.step("approve", "--add", "sent")
    operator, edited = signer_for(None), Simulator("exp")
    edited.first("approval")["approver"] = operator.public.text
    assert kinds(edited.write("own", operator)) == {"approval"}


def test_the_approver_sees_what_would_run_and_what_it_could_cost(lab):
    lab.write("rubric.md", "Prefer the right port.")
    lab.write("hidden/test.sh", "exit 1")
    lab.plan(
        agent='kind = "command"\ncommand = ["./agent.sh", "--no-limits"]\nmodel = "m"\n'
        "prices = { input = 3, output = 15 }",
        case='checks = [{ name = "port", contains = "7431" }, { run = "sh test.sh", hidden = "hidden" }]',
        tables='[review]\nrubric = "rubric.md"\n[budget]\nreserve_tokens = 10_000\nmax_tokens = 200_000',
    )
    head = lab.prepare("--json").json["head"]
    page = lab.step("approve", status=2).out
    for part in (
        *("./agent.sh --no-limits", "port (contains 7431)", "with the hidden files hidden"),
        *("Prefer the right port.", "At most: $3.00"),
        f"You would sign the plan {head}",
    ):
        assert part in page


def test_a_remote_approver_changes_nothing_and_is_told_what_is_withheld(lab, keys, monkeypatch):
    plan(lab, [keys["one"]])
    lab.prepare()
    lab.step("export", "-o", "ask", "--withhold", "workspaces")
    before = snapshot("ask")
    monkeypatch.chdir("ask")
    said = lab.governor("approve", "--yes", "--key", "../one").out
    monkeypatch.chdir("..")
    assert "This export withholds: workspaces" in said and snapshot("ask") == before
    (sent,) = lab.folder.glob("approval-main-*.dsse")
    assert governor.add_approval("exp", sent).independent
    lab.step("run")
    assert kinds("exp") == set() and launches() == 2


@pytest.fixture
def clock(monkeypatch):
    """Its only item is how far the clock is ahead."""
    ahead = [timedelta()]

    class Shifted(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + (ahead[0]() if callable(ahead[0]) else ahead[0])

    for module in ("runner.approvals", "runner.writer"):
        monkeypatch.setattr(f"governor.{module}.datetime", Shifted)
    return ahead


def test_no_call_starts_after_the_expiry(lab, keys, clock):
    expires = datetime.now(UTC) + timedelta(hours=1)
    plan(lab, [keys["one"]], f"expires = {expires.isoformat()}")
    lab.prepare()
    sign(lab, "one")
    clock[0] = lambda: timedelta(hours=2 * launches())
    stopped = lab.step("run", "--json", status=3).json
    assert "`governor decide -e exp --close`" in stopped["stopped"]
    assert not stopped["repeat_to_resume"]
    assert (launches(), len(lab.records("score"))) == (1, 1)
    lab.run(status=None)
    assert launches() == 1
    lab.step("decide", "--close")
    assert kinds("exp") == set()

    ledger = Simulator("exp")
    ledger.first("start")["time"] = (expires + timedelta(seconds=1)).isoformat()
    assert "approval" in kinds(ledger.write("late", signer_for(None)))


def test_an_expired_plan_cannot_be_approved_or_run(lab, keys, clock):
    plan(lab, terms=f"expires = {datetime.now(UTC).date() + timedelta(days=1)}")
    lab.prepare()
    clock[0] = timedelta(days=3)
    assert "ran out" in sign(lab, "one", status=2)["error"]
    assert "expired" in lab.run(status=2).err and launches() == 0


def ssh_keygen(*words):
    return subprocess.check_output([needs("ssh-keygen"), *words], text=True)


def test_openssh_keys_sign_with_or_without_a_passphrase(lab, keys, monkeypatch):
    ssh_keygen("-t", "ed25519", "-f", "plain", "-N", "", "-C", "a comment")
    ssh_keygen("-t", "ed25519", "-f", "locked", "-N", "open sésame", "-a", "1", "-C", "")
    ssh_keygen("-t", "ecdsa", "-f", "curve", "-N", "")
    plan(lab, [Path(f"{name}.pub").read_text().strip() for name in ("plain", "locked")])
    lab.prepare()
    for key, cause in [
        ("curve", "not among the approvers"),
        ("plan.toml", "not an OpenSSH Ed25519 private key"),
        ("absent", "governor keygen"),
        ("exp/keys/operator.pem", "inside the experiment"),
        ("locked", "GOVERNOR_KEY_PASSPHRASE"),
    ]:
        assert cause in sign(lab, key, status=2)["error"]
    monkeypatch.setenv("GOVERNOR_KEY_PASSPHRASE", "wrong")
    assert "wrong passphrase" in sign(lab, "locked", status=2)["error"]
    monkeypatch.setenv("GOVERNOR_KEY_PASSPHRASE", "open sésame")
    for name in ("plain", "locked"):
        assert sign(lab, name)["approver"] == ssh_keygen("-lf", f"{name}.pub").split()[1]
    assert kinds("exp") == set()


@pytest.mark.parametrize(
    ("typed", "status"), [("open sésame\n", 0), ("wrong\n", 2), ("\n", 2), ("\x04", 3)]
)
def test_a_terminal_is_asked_once_for_the_passphrase_and_does_not_echo_it(lab, typed, status):
    ssh_keygen("-t", "ed25519", "-f", "locked", "-N", "open sésame", "-a", "1")
    lab.plan(cases=1, repeats=1)
    screen, terminal = os.openpty()
    words = ("audit", "plan.toml", "--output", "exp", "--allow-live", "--key", "locked")
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with lab.spawn(*words, start_new_session=True, **streams) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "r+b", buffering=0) as user, suppress(OSError):  # EIO: it has ended.
            while select.select([user], [], [], 60)[0] and (more := user.read(4096)):
                if (shown := shown + more).endswith(b"Passphrase for locked: "):
                    user.write(typed.encode())
    assert (process.returncode, shown.count(b"Passphrase for")) == (status, 1), shown
    assert "sésame".encode() not in shown and b"Traceback" not in shown
    assert lab.exp.exists() == (status == 0)


def test_keygen_makes_a_key_that_openssh_reads_and_replaces_none(lab, keys):
    assert ssh_keygen("-yf", "one").strip() == keys["one"] == Path("one.pub").read_text().strip()
    assert stat.S_IMODE(os.stat("one").st_mode) == 0o600
    before = snapshot(lab.folder)
    assert "never replaced" in lab.refused("keygen", "one")
    assert snapshot(lab.folder) == before


def test_only_the_runs_own_key_can_run_it(lab, keys):
    plan(lab)
    lab.prepare()
    assert "give its key" in lab.run("--key", "one", status=2).err
    assert (launches(), len(lab.records())) == (0, 1)


def test_an_approver_with_no_name_is_listed_by_one_fingerprint(lab, keys):
    plan(lab, [keys["one"], f"{keys['two']} second"])
    lab.prepare()
    page = (lab.exp / "runs/main/preregistration.md").read_text()
    assert page.count("SHA256:") == 2 and "second (SHA256:" in page


def test_an_approver_whom_the_trust_file_lacks_is_only_another_key(lab, keys):
    plan(lab, [keys["one"]])
    lab.prepare()
    sign(lab, "one")
    lab.write("trusted", f"operator {lab.records('plan')[0]['signer']}\n")
    found = lab.step("verify", "--trust", "trusted", "--json", status=1).json
    assert "another key" in found["lines"]["approval"]["text"]
