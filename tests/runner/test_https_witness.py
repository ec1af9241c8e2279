"""A witness behind git's own HTTP server, on loopback, with a certificate and a login."""

import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import governor
from tests.support.lab import needs, snapshot

LOGIN = "Bearer a-token-for-pushes"


class Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != LOGIN:
            self.send_error(403)
            return
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ci",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        done = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        size = len(done.stdout.partition(b"\r\n\r\n")[2])
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n%b" % (size, done.stdout))

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def address(lab, monkeypatch, short_pauses):
    needs("git")
    lab.git(".", "init", "-q", "--bare", "witness.git")
    request = "req -x509 -newkey ed25519 -nodes -keyout tls.key -out tls.pem -subj /CN=witness"
    command = [needs("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(lab.folder / "tls.pem"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("tls.pem", "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/witness.git"
        server.shutdown()


def test_a_run_waits_for_gits_login_and_seals_none_of_it(lab, address, monkeypatch):
    lab.plan(cases=1, repeats=1, tables=f'[approval]\nwitness = "{address}"')
    assert "it will learn of this run from its first call" in lab.prepare().err
    assert "403" in lab.run(status=3).err and not lab.records("start")
    for name, value in {"COUNT": "1", "KEY_0": "http.extraHeader"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", f"Authorization: {LOGIN}")
    lab.run()
    lab.step("decide")
    assert [(run.name, run.state) for run in governor.witness(address).runs] == [("lab", "decided")]
    assert "saw no second copy" in governor.verify("exp", anchor_repo="witness.git").trust
    assert not any(LOGIN.encode() in data for data in snapshot("exp").values())
