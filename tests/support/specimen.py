"""One small experiment with most kinds of record, made once, for tests that damage a copy."""

import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from governor.runner.signing_key import signer_for
from governor.seal.signer import Signer
from governor.verifier.experiment import read
from tests.support import reviewing

_made = []


class Specimen(NamedTuple):
    """`folder` is the test's own copy. `twin` is another experiment with the same plan and key."""

    folder: Path
    twin: Path
    signer: Signer
    trust: Path
    head: str


@pytest.fixture
def specimen(lab, tmp_path_factory):
    if not _made:
        _made.append(_make(lab, tmp_path_factory.mktemp("specimen")))
    return _made[0]._replace(folder=shutil.copytree(_made[0].folder, lab.exp))


def _make(lab, home):
    lab.write("rubric.md", "Prefer the right port.")
    script = reviewing.ANSWERS + "mkdir empty; echo made > made.txt; echo $$\n"
    case = 'checks = [{ contains = "7431" }, { run = "cat made.txt" }]'
    for name in ("twin", "exp"):
        reviewing.blinded(lab, 'rubric = "rubric.md"', script, cases=2, repeats=1, case=case)
        reviewing.decide(lab, reviewing.verdict(lab))
        shutil.rmtree(lab.exp / "private")
        shutil.move(lab.exp, home / name)
    signer = signer_for(None)
    (home / "allowed").write_text(f"operator {signer.public.text}\n")
    return Specimen(home / "exp", home / "twin", signer, home / "allowed", read(home / "exp").head)
