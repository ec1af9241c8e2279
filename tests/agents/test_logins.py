import base64
import json
import tempfile
import threading
import time
from pathlib import Path

import pytest

from governor.agents.codex_login import LoginFile
from tests.support.coding import KEY, calls, holds, plan
from tests.support.lab import wait_for
from tests.support.model_server import Refuse, Run, model_server, steps

REFRESH_URL = "CODEX_REFRESH_TOKEN_URL_OVERRIDE"


def token(**claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


OLD = {"access_token": token(exp=1000), "refresh_token": "dummy-old-refresh"}
NEW = {"access_token": token(exp=4 * 10**9), "refresh_token": "dummy-new-refresh"}


def login(tokens, account="account-1"):
    claims = {"chatgpt_plan_type": "plus", "chatgpt_account_id": account}
    identity = token(email="dev@localhost", **{"https://api.openai.com/auth": claims})
    tokens = tokens | {"id_token": identity, "account_id": account}
    return json.dumps({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"})


@pytest.fixture
def saved(lab):
    (Path.home() / ".codex").mkdir()
    return Path.home() / ".codex/auth.json"


@pytest.fixture
def server(saved, monkeypatch):
    """Its subscription has expired, and it refreshes tokens too."""
    with model_server(steps("Done.")) as server:
        saved.write_text(login(OLD))
        server.other["/token"] = NEW
        monkeypatch.setenv(REFRESH_URL, f"{server.url}/token")
        yield server


def subscribed(lab, server, **options):
    plan(lab, "codex", server, f'secrets = ["{REFRESH_URL}"]', **options)


@pytest.mark.parametrize("isolation", ["none", "bubblewrap"])
def test_a_codex_subscription_is_refreshed_once_kept_and_never_stored(
    lab, server, saved, isolation
):
    server.script = steps(Run("cp ~/.codex/auth.json stolen.json; cat stolen.json"), "Done.")
    subscribed(lab, server, isolation=isolation)
    lab.audit("--jobs", 2)
    assert [asked.path for asked in server.others].count("/token") == 1
    assert [asked.turn for asked in server.requests] == [0, 1, 0, 1]
    assert {a.headers["authorization"] for a in server.requests} == {
        f"Bearer {NEW['access_token']}"
    }
    kept = json.loads(saved.read_text())["tokens"]
    assert NEW.items() <= kept.items() and saved.stat().st_mode & 0o077 == 0
    assert all("./stolen.json" in call.redacted for call in calls(lab))
    assert not any(holds(lab.exp, v) for v in (*OLD.values(), *NEW.values(), kept["id_token"]))


def test_a_killed_run_keeps_the_refreshed_login_and_leaves_no_copy(lab, server, saved):
    server.script, scratch = steps(Run("touch started; sleep 300")), Path(tempfile.gettempdir())
    subscribed(lab, server)
    lab.prepare()
    with lab.spawn("run", "-e", "exp", "--allow-live") as process:
        (root,) = (p.parent.parent for p in wait_for(lambda: list(scratch.glob("*/work/started"))))
        assert (root / "home/.codex/auth.json").exists() and root.stat().st_mode & 0o077 == 0
        wait_for(lambda: NEW["refresh_token"] in saved.read_text())
        process.kill()
    wait_for(lambda: not root.exists())
    server.script = steps("Done.")
    lab.run()
    assert sorted(call.outcome for call in calls(lab)) == ["finished", "finished", "interrupted"]


def test_a_subscription_that_cannot_be_refreshed_stops_the_run(lab, server, saved):
    server.other["/token"] = Refuse(401, code="refresh_token_reused")
    server.script = steps(Refuse(401))
    subscribed(lab, server)
    lab.prepare()
    lab.run(status=3)
    assert [call.fatal for call in calls(lab)] == [True] and saved.read_text() == login(OLD)


@pytest.mark.parametrize(
    ("copied", "meanwhile"),
    [(login(NEW, "account-2"), login(OLD)), ("{", login(OLD)), (login(NEW), login(OLD) + " ")],
)
def test_the_users_login_is_replaced_only_by_its_own_refresh(lab, saved, copied, meanwhile):
    saved.write_text(login(OLD))
    with LoginFile().lent(lab.folder / "copy", threading.Event()):
        saved.write_text(meanwhile)
        (lab.folder / "copy").write_text(copied)
    assert saved.read_text() == meanwhile


def test_a_trial_that_waits_for_the_login_can_be_stopped(lab, saved):
    saved.write_text(login(OLD))
    stop, began = threading.Event(), time.monotonic()
    threading.Timer(0.2, stop.set).start()
    with (
        LoginFile().lent(Path("one"), stop) as first,
        LoginFile().lent(Path("two"), stop) as second,
    ):
        assert (first, second) == (True, False) and time.monotonic() - began >= 0.2


def test_a_key_that_codex_login_saved_is_used(lab, server, saved):
    saved.write_text(json.dumps({"OPENAI_API_KEY": KEY}))
    server.script = steps(KEY)
    plan(lab, "codex", server)
    lab.audit("--jobs", 2)
    assert [asked.headers["authorization"] for asked in server.requests] == [f"Bearer {KEY}"] * 2
    assert not holds(lab.exp, KEY)


def test_a_claude_subscription_token_is_sent_and_never_stored(lab, server, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY + "\n")
    server.script = steps(KEY)
    plan(lab, "claude", server)
    lab.audit("--jobs", 2)
    assert [asked.headers["authorization"] for asked in server.requests] == [f"Bearer {KEY}"] * 2
    assert not holds(lab.exp, KEY)


@pytest.mark.parametrize("kind", ["codex", "claude"])
def test_a_subscription_that_is_used_up_stops_the_run_at_once(lab, server, monkeypatch, kind):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    limit = {"status": "rejected", "representative-claim": "five_hour", "reset": "4000000000"}
    headers = tuple((f"anthropic-ratelimit-unified-{name}", value) for name, value in limit.items())
    server.script = steps(Refuse(429, code="usage_limit_reached", headers=headers))
    plan(lab, kind, server, f'secrets = ["{REFRESH_URL}"]')
    lab.prepare()
    assert "limit" in lab.run(status=3).err
    assert [call.fatal for call in calls(lab)] == [True]
