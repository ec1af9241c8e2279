"""The released governors, taken from git's history. They borrow this environment's dependencies."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.lab import GOVERNOR, ROOT, needs

RELEASES = {
    1: "f59906109bcf83dcae0f4faa2f0243ea5d0f6363",
    2: "89f791e8e065aa620bc85133c7979debce554417",
}
_ABOUT = """
import json, governor
try:
    from governor.state.features import FEATURES
except ImportError:  # Format 1 has none.
    FEATURES = ()
print(json.dumps([governor.__file__, *FEATURES]))
"""
_PROBLEMS = """
import json, sys, governor
print(json.dumps([[p.kind for p in governor.verify(path).problems] for path in sys.argv[1:]]))
"""


def source_of(format, tmp_path_factory):
    """The folder that holds the release of that format. It is unpacked once for each test worker."""
    folder, commit = tmp_path_factory.getbasetemp() / f"release-{format}", RELEASES[format]
    if not folder.exists():
        git = [needs("git"), "-C", ROOT]
        if subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode:
            pytest.skip(f"this checkout's history lacks the released commit {commit}")
        archive = subprocess.check_output([*git, "archive", commit, "--", ".", ":!tests"])
        folder.mkdir()
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    return folder


class Release:
    def __init__(self, format, source):
        self.format = format
        self.env = os.environ | {"PYTHONPATH": str(source)}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        file, *features = json.loads(self.python(_ABOUT))
        assert file.startswith(str(source))
        self.features = set(features)

    def run(self, *words, status=0):
        done = subprocess.run([*GOVERNOR, *words], env=self.env, capture_output=True, text=True)
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done.stdout

    def python(self, script, *words):
        command = [sys.executable, "-c", script, *words]
        return subprocess.check_output(command, env=self.env, text=True)

    def problems(self, *evidence):
        """The kinds of problem that the release finds in each."""
        return [set(kinds) for kinds in json.loads(self.python(_PROBLEMS, *evidence))]
