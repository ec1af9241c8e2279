"""The runner's running tallies stop an arm at the look that `verify` finds."""

from governor.decision import looks
from governor.decision.evaluate import stopping_at
from tests.support.chat_server import chat_server
from tests.support.judged import endpoint, plan


def test_every_round_is_read_again_only_at_the_look_that_stops(lab, monkeypatch):
    with chat_server(endpoint()) as server:
        plan(lab, server)
        lab.audit()
    run, whole = lab.state(), []
    secret, running = run.revealed_secret, looks.Looks(run)
    monkeypatch.setattr(looks, "stopping_at", lambda *a: whole.append(a[1]) or stopping_at(*a))
    found = [running.stopping_at(look, secret) for look in (1, 2, 3)]
    assert found == [stopping_at(run, look, secret) for look in (1, 2, 3)] == [[], [], ["skill"]]
    assert whole == [3]
