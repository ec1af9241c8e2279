"""An export's README: what the folder holds, and how to check it with and without governor.

The ledger alone gives the page, so `verify` can tell whether it was changed. Other wording would
make it name the README of every earlier export.
"""

from governor.model import limits
from governor.model.errors import EvidenceError
from governor.model.layout import GIT_FILES, README
from governor.model.markdown import escaped, fenced, table
from governor.seal.envelope import MANIFEST
from governor.seal.keys import PublicKey
from governor.state.fold import History
from governor.state.references import quoted_by
from governor.state.run import Run
from governor.verifier.checksums import read_checksums, sha256_of
from governor.verifier.experiment import Experiment, key_files
from governor.verifier.objects import excuse

_PAGES = ("preregistration.md", "decision/decision.md", "decision/report.html")

_WITH_GOVERNOR = """\
## Check it with governor

```shell
governor verify --trust allowed_signers --expect-head HEAD
```

This needs no key, network or write access. It checks every signature, link, object and report, \
accounts for every planned trial, and decides again from the sealed rows.

Take both arguments from somewhere other than this folder, whose maker could have forged all of \
it. `allowed_signers` has a line `NAME ssh-ed25519 AAAA…` for each signer and approver whom you \
trust. `HEAD` is any head of this ledger that you were given earlier. Without them, `verify` shows \
only that the folder is consistent.

No check shows that no other run went unrecorded, that the provider served the named model, that \
the checks are valid, or that reviewers saw only their packet."""

_SHELL_CHECK = """\
sha256sum --check --quiet SHA256SUMS
prev=null
for manifest in ledger/*.json; do
  [ "$(jq -r .prev "$manifest")" = "$prev" ] || echo "BROKEN LINK at $manifest"
  prev=sha256:$(sha256sum < "$manifest" | cut -c 1-64)
  for key in keys/*.pem; do
    cosign verify-blob-attestation --key "$key" --signature "${{manifest%.json}}.dsse" \\
      --type {type} --insecure-ignore-tlog "$manifest" >/dev/null 2>&1 && continue 2
  done
  echo "BAD SIGNATURE on $manifest"
done
echo "head: $prev"
"""


def needs_no_note(experiment: Experiment, path: str) -> bool:
    """Return whether the README or a git file is as `export` writes it, or is a problem already."""
    files = experiment.files
    expected = checking_page(experiment.history) if path == README else GIT_FILES[path]
    try:
        if files.read(path, limits.TEXT_BYTES).replace(b"\r\n", b"\n") == expected:
            return True
        listed = read_checksums(files).get(README) if path == README else None
        return listed is not None and listed != sha256_of(files, README)
    except (OSError, EvidenceError):
        return False


def exported_files(history: History) -> list[str]:
    """Return the paths of the derived files that an export holds."""
    derived = history.derived.items()
    return [path for path, record in derived if not excuse(history, record, quoted_by(path))]


def checking_page(history: History) -> bytes:
    """Return the README of this ledger's export."""
    present = set(exported_files(history))
    withheld = ", ".join(sorted(set(history.export.withheld))) if history.export else ""
    signers = key_files(history)
    for run in history.runs.values():
        for approver in sorted(run.approvers):
            signers.setdefault(approver, "inside its approval")
    parts = [
        "# Evidence from a skill audit",
        f"The head of this ledger is `{history.head}`. This page is not signed.",
        "\n".join(_list_item(run, present) for run in history.runs.values()),
        table(("signed by", "key"), ((PublicKey(k).fingerprint, at) for k, at in signers.items())),
    ]
    if withheld:
        parts.append(
            f"**Withheld: {withheld}**, with each page that could quote them. The signatures and the "
            "decision still verify. `governor report` draws a report from what is left."
        )
    parts += [
        _WITH_GOVERNOR,
        "## Check it without governor",
        fenced(_SHELL_CHECK.format(type=MANIFEST), "shell"),
        "It should print the head and nothing else. This checks the copy, the signatures and the "
        "links, but not the objects or the decision. Compare `keys/` with keys that you trust. "
        "Each member of `store/*.zip` is named by its BLAKE3 digest, and each manifest lists the "
        "digests of the reports that it sealed under `derived`: `b3sum` checks both.",
    ]
    return ("\n\n".join(filter(None, parts)) + "\n").encode()


def _list_item(run: Run, present: set[str]) -> str:
    paths = [f"runs/{run.id}/{page}" for page in _PAGES]
    links = [f"[{path.rpartition('/')[2]}]({path})" for path in paths if path in present]
    item = f"- {escaped(run.plan.name)}, run `{run.id}`, is {run.state}"
    return f"{item}: {', '.join(links)}" if links else item
