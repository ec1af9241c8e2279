"""`openssl ts` as a timestamp authority, behind a server on loopback."""

import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.lab import needs

_CONFIG = """
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
certs = middle.pem
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256
ess_cert_id_alg = sha256
[refusing]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha512
"""


class Authority:
    """Like public authorities, it signs under an intermediate certificate that it sends along."""

    def __init__(self, folder, name):
        self.folder, self.root = folder, folder / "root.pem"
        (folder / "tsa.cnf").write_text(_CONFIG)
        (folder / "serial").write_text("01\n")
        ca = ["basicConstraints=critical,CA:true"]
        leaf = ["basicConstraints=critical,CA:false", "extendedKeyUsage=critical,timeStamping"]
        for own, issuer, extensions in (
            ("root", "", ca),
            ("middle", "root", ca),
            ("tsa", "middle", leaf),
        ):
            words = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
            words += f" -subj /CN={name}-{own} -keyout {own}.key -out {own}.pem"
            words += f" -CA {issuer}.pem -CAkey {issuer}.key" * bool(issuer)
            self.openssl(words + "".join(f" -addext {extension}" for extension in extensions))

    def openssl(self, words):
        command = [needs("openssl"), *words.split()]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True).stdout

    def reply(self, query, section="own"):
        (self.folder / "query").write_bytes(query)
        return self.openssl(f"ts -reply -config tsa.cnf -section {section} -queryfile query")


@contextmanager
def serving(reply):
    """`reply(query)` gives the body, a status, or None to drop the connection."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.headers["Content-Type"] == "application/timestamp-query"
            answer = reply(self.rfile.read(int(self.headers["Content-Length"])))
            with suppress(OSError):
                if isinstance(answer, int):
                    self.send_error(answer)
                elif answer is not None:
                    self.send_response(200)
                    self.end_headers()
                    self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
