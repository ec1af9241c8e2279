"""Headless Firefox, driven by WebDriver BiDi, on pages that are files.

Playwright drives only its own build of Firefox, which no package registry holds.
"""

import base64
import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.lab import needs, wait_for

_KEYS = {"Enter": "\ue006", "Escape": "\ue00c", "Tab": "\ue004", "Control": "\ue009"}
_KEYS |= {"Shift": "\ue008", "ArrowLeft": "\ue012", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}


class Firefox:
    """One tab. `faults` has the errors that its pages logged. It saves files in `downloads`."""

    def __init__(self, socket, downloads):
        self.downloads, self.faults, self._socket = downloads, [], socket
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = self._send("browsingContext.create", type="tab")["context"]

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(timeout=120)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.faults.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def _in_tab(self, method, **params):
        return self._send(method, context=self._tab, **params)

    def _script(self, expression):
        done = self._send(
            "script.evaluate",
            expression=expression,
            target={"context": self._tab},
            awaitPromise=True,
        )
        assert done["type"] == "success", done["exceptionDetails"]["text"]
        return done["result"]

    @contextmanager
    def opened(self, path, width=1280, height=800):
        """Fails if the page logs an error, or is taken over."""
        self.faults.clear()
        self._in_tab("browsingContext.setViewport", viewport={"width": width, "height": height})
        self._in_tab("browsingContext.navigate", url=path.resolve().as_uri(), wait="complete")
        yield self
        assert self.evaluate("window.owned") is None
        assert not self.faults

    def evaluate(self, expression):
        return json.loads(self._script(f"JSON.stringify(({expression}) ?? null)")["value"])

    def _find(self, selector):
        found = f"document.querySelector({json.dumps(selector)})"
        wait_for(lambda: self.evaluate(f"{found}?.checkVisibility()"))
        return found

    def inner_text(self, selector):
        return self.evaluate(f"{self._find(selector)}.innerText")

    def click(self, selector):
        self._script(f"{(found := self._find(selector))}.scrollIntoView({{ block: 'center' }})")
        origin = {"type": "element", "element": {"sharedId": self._script(found)["sharedId"]}}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        steps += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", steps)

    def press(self, *chords):
        """Each is a key such as "b" or "Enter", or several at once, such as "Control+s"."""
        for chord in chords:
            keys = [_KEYS.get(key, key) for key in chord.split("+")]
            down = [{"type": "keyDown", "value": key} for key in keys]
            self._act("key", down + [{"type": "keyUp", "value": key} for key in reversed(keys)])

    def _act(self, device, steps):
        source = {"type": device, "id": device, "actions": steps}
        self._in_tab("input.performActions", actions=[source])

    def print(self):
        """The page as a PDF."""
        return base64.b64decode(self._in_tab("browsingContext.print")["data"])

    def screenshot(self, path):
        shot = self._in_tab("browsingContext.captureScreenshot", origin="document")
        path.write_bytes(base64.b64decode(shot["data"]))


@contextmanager
def launched(home):
    """All that Firefox writes stays in the folder `home`."""
    from websockets.sync.client import connect

    (downloads := home / "downloads").mkdir(parents=True)
    settings = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,
    }
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(to)});\n" for name, to in settings.items())
    (home / "user.js").write_text("".join(lines))
    flags = ["--headless", "--no-remote", "--profile", home, "--remote-debugging-port", "0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    with subprocess.Popen([needs("firefox-esr"), *flags], env=environment, **quiet) as process:
        try:
            told = home / "WebDriverBiDiServer.json"
            port = json.loads(wait_for(lambda: told.exists() and told.read_text(), 120))["ws_port"]
            address = f"ws://127.0.0.1:{port}/session"
            with connect(address, max_size=None, proxy=None, ping_interval=None) as socket:
                yield Firefox(socket, downloads)
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    with launched(tmp_path_factory.mktemp("firefox")) as tab:
        yield tab
