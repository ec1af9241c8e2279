"""The embedded model is downloaded only by a command that is about to run it."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("huggingface_hub")

MODEL = "someone/tiny"
AUDIT = ("audit", "plan.toml", "-o", "exp")


@pytest.fixture
def hub(lab, scripted_engine):
    """A hub on loopback that has no model, and lists what it is asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    lab.plan(agent=f'kind = "local"\nmodel = "{MODEL}"', cases=1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def governor(lab, hub, cache, *words):
    """Runs in a process of its own, because the hub's client reads its settings on import."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env |= {
        "HF_HOME": str(lab.folder / cache),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
    }
    process = lab.spawn(*words, env=env)
    out, err = process.communicate()
    return process.returncode, out + err


def fill_cache(lab, cache):
    folder, commit = f"{cache}/hub/models--{MODEL.replace('/', '--')}", "a" * 40
    lab.write(f"{folder}/refs/main", commit)
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        lab.write(f"{folder}/snapshots/{commit}/{name}", '{"vocab_size": 8}')


def test_a_dry_run_downloads_nothing_and_an_audit_does(lab, hub):
    status, _ = governor(lab, hub, "empty", *AUDIT, "--dry-run")
    assert (status, hub.asked) == (0, [])
    status, said = governor(lab, hub, "empty", *AUDIT)
    assert status == 2 and any(MODEL in path for path in hub.asked)
    assert "did not download" in said


def test_comparing_with_an_earlier_run_downloads_nothing(lab, hub):
    fill_cache(lab, "full")
    assert governor(lab, hub, "full", *AUDIT)[0] == 0
    for words in ((*AUDIT, "--dry-run"), (*AUDIT, "--if-changed"), ("status", "-e", "exp")):
        status, said = governor(lab, hub, "empty", *words)
        assert (status, hub.asked) == (0, []), said
