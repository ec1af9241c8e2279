"""One vector for each rule of what a packet, and then the judge, is told of a trial's files."""

import base64
import json
from collections.abc import Callable

from governor.seal.tree import Node
from tests.support import reviewing
from tests.support.documents import png
from tests.support.lab import USAGE, Lab
from tests.support.simulator import Simulator
from tools.conformance.making import Manifest, edit, end_at, experiment

_PICTURE = base64.b64encode(png(1, b"")).decode()
_WRITES_FILES = USAGE + (
    "echo 'The port is unknown.' > a.txt; touch empty; printf 'Done \\377'\n"
    f"if test -d .agents; then echo {_PICTURE} | base64 -d > b.png; echo 7431 > c.txt\n"
    "else echo Damaged > b.png; fi"
)
_OUTPUTS = 'outputs = ["a.txt", "b.png", "c.txt"]'
_VIEW = """
[[review.views]]
name = "look"
files = ["*.png"]
run = 'cp "$GOVERNOR_FILE" "$GOVERNOR_VIEW"'
"""


@experiment
def shown_files(lab: Lab) -> None:
    """A text, a picture's view, a broken file, an unwritten one, and a byte that is not UTF-8."""
    reviewing.blinded(lab, _VIEW, _WRITES_FILES, case=_OUTPUTS, cases=1, repeats=1)
    reviewing.decide(lab, reviewing.verdict(lab, likes=""))


def _by_path(output: Manifest, key: str = "shown") -> dict[str, Manifest]:
    return {file["path"]: file for file in output[key]}


def _in_packet(ledger: Simulator, change: Callable[[Manifest], object]) -> None:
    """Change the baseline's output in the packet, and let the verdict name that packet."""
    record = ledger.first("packet")
    packet = json.loads(ledger.objects[record["packets"]["reviewer"]])
    outputs = packet["items"][0]["outputs"].values()
    change(next(output for output in outputs if _by_path(output)["b.png"]["broken"]))
    digest = ledger.put(json.dumps(packet).encode())
    record["packets"]["reviewer"] = digest
    record["derived"] = dict.fromkeys(record["derived"], digest)
    ledger.first("verdict")["packet"] = digest


def _claim_of_file(ledger: Simulator, path: str, **fields: object) -> None:
    def change(output: Manifest) -> None:
        _by_path(output)[path].update(fields)
        output["files"].pop(path, None)

    _in_packet(ledger, change)


@edit("shown-files", "mapping")
def file_called_absent(ledger: Simulator) -> None:
    """A packet says that a file was not written, and it was."""
    _claim_of_file(ledger, "a.txt", written=False)


@edit("shown-files", "mapping")
def file_called_written(ledger: Simulator) -> None:
    """A packet says that a file was written, and it was not."""
    _claim_of_file(ledger, "c.txt", written=True)


@edit("shown-files", "mapping")
def file_of_other_size(ledger: Simulator) -> None:
    """A packet gives a file another size than the tree does."""
    _claim_of_file(ledger, "a.txt", size=1)


@edit("shown-files", "mapping")
def file_shown_empty(ledger: Simulator) -> None:
    """A file that is not empty is shown with no text, no copy and no problem."""
    _claim_of_file(ledger, "a.txt", text="")


@edit("shown-files", "mapping")
def unplanned_view(ledger: Simulator) -> None:
    """A view has a name that the plan lacks."""
    _claim_of_file(ledger, "a.txt", views=[{"name": "Say no"}])


@edit("shown-files", "mapping")
def uncounted_empty_patch(ledger: Simulator) -> None:
    """An artifact has no counts of lines, although it has a patch without a hunk."""

    def change(output: Manifest) -> None:
        artifact = _by_path(output, "artifacts")["empty"]
        del artifact["added"], artifact["removed"]

    _in_packet(ledger, change)


@experiment
def judged_files(lab: Lab) -> None:
    """A judge with tools gets files. Its "unseen" about a broken one is sealed as false."""
    lines = {"1": True, "2": "unseen"}
    reply = json.dumps({"checklist": {"A": lines, "B": lines}})
    command = json.dumps(["sh", "-c", f"cat > /dev/null; echo '{reply}'"])
    lab.plan(
        _WRITES_FILES,
        case=f'{_OUTPUTS}\nchecklist = ["Is neat", "b.png is red"]',
        repeats=1,
        tables=f'[decision]\nrule = "interval/1"\n{_VIEW}\n'
        f'[judge]\nkind = "command"\ncommand = {command}\nisolation = "none"',
    )
    lab.audit("--jobs", 1)
    sealed = lab.records("verdict")[0]["items"][0]["checklist"].values()
    assert {answers["2"] for answers in sealed} == {False, None}, sealed


def _first_verdict(ledger: Simulator) -> Manifest:
    return end_at(ledger, ledger.first("verdict"))


def _in_material(ledger: Simulator, change: Callable[[Manifest], object], *, broken: bool) -> None:
    """Change what the first prompt says of the output whose picture is broken, or of the other."""
    call = _first_verdict(ledger)["call"]
    prompt = ledger.objects[call["prompt"]].decode()
    line = next(line for line in prompt.split("\n") if line.startswith('{"task"'))
    material = json.loads(line)
    for output in material["outputs"].values():
        if _by_path(output)["b.png"].get("broken", False) == broken:
            change(output)
    call["prompt"] = ledger.put(prompt.replace(line, json.dumps(material)).encode())


def _without_picture(output: Manifest) -> None:
    output["shown"].remove(_by_path(output)["b.png"])


def _given_as(ledger: Simulator, old: str, new: str) -> None:
    def change(output: Manifest) -> None:
        file = _by_path(output)["b.png"]
        file["given_as"] = [place.replace(old, new) for place in file["given_as"]]

    _in_material(ledger, change, broken=False)


@edit("judged-files", "mapping")
def untold_text(ledger: Simulator) -> None:
    """The judge did not get the text of a file."""
    _in_material(ledger, lambda output: output["files"].clear(), broken=False)


@edit("judged-files", "mapping")
def untold_fault(ledger: Simulator) -> None:
    """The judge was not told that a file is broken."""
    _in_material(ledger, _without_picture, broken=True)


@edit("judged-files", "mapping")
def untold_view(ledger: Simulator) -> None:
    """The judge was not told of a file that has a view."""
    _in_material(ledger, _without_picture, broken=False)


@edit("judged-files", "mapping")
def part_of_view(ledger: Simulator) -> None:
    """The material leaves out the `text` of a view."""
    _in_material(ledger, lambda out: _by_path(out)["b.png"]["views"][0].pop("text"), broken=False)


@edit("judged-files", "mapping")
def other_file_fact(ledger: Simulator) -> None:
    """The material gives a key of a shown file that it may not have."""
    _in_material(ledger, lambda out: _by_path(out)["b.png"].update(media="image"), broken=False)


@edit("judged-files", "mapping")
def word_in_place(ledger: Simulator) -> None:
    """A name in `given_as` adds a word to the file's path."""
    _given_as(ledger, "b.png", "best-b.png")


@edit("judged-files", "mapping")
def word_in_view_place(ledger: Simulator) -> None:
    """A name in `given_as` adds a word to the number of a view's picture."""
    _given_as(ledger, "-1.png", "-1-best.png")


def _in_workspace(ledger: Simulator, change: Callable[[Node], object]) -> None:
    """Change the folder `outputs/A` that the judge was given."""

    def changed(digest: str, names: list[bytes]) -> str:
        def descend(node: Node) -> None:
            entry = node[names[0]]
            node[names[0]] = entry._replace(digest=changed(entry.digest, names[1:]))

        return ledger.tree(digest, descend if names else change)

    call = _first_verdict(ledger)["call"]
    call["before"] = changed(call["before"], [b"outputs", b"A"])


@edit("judged-files", "mapping")
def word_in_workspace(ledger: Simulator) -> None:
    """The judge got a copy of a file under a name that adds a word."""
    _in_workspace(ledger, lambda node: node.update({b"worst.txt": node[b"a.txt"]}))


@edit("judged-files", "mapping")
def other_file_in_workspace(ledger: Simulator) -> None:
    """The judge got one file of an output under the name of another."""
    _in_workspace(ledger, lambda node: node.update({b"b.png": node[b"a.txt"]}))


def _redact(ledger: Simulator, old: bytes, new: bytes) -> None:
    """Give the plan a secret, and change the first prompt under the cover of redaction."""
    ledger.first("plan")["frozen"]["plan"]["judge"]["secrets"] = ["KEY"]
    call = _first_verdict(ledger)["call"]
    prompt = ledger.objects[call["prompt"]].replace(old, new, 1)
    call |= {"prompt": ledger.put(prompt), "redacted": ["prompt"]}


@edit("judged-files")
def redacted_question(ledger: Simulator) -> None:
    """A marker stands for eight bytes of the judge's material."""
    _redact(ledger, b"unknown.", b"[REDACTED:KEY]")


@edit("judged-files", "mapping")
def redacted_too_little(ledger: Simulator) -> None:
    """A marker stands for only seven bytes of the judge's material."""
    _redact(ledger, b"unknown.", b"[REDACTED:KEY].")


@edit("judged-files", "mapping")
def redacted_and_more(ledger: Simulator) -> None:
    """Words were added to the material beside a marker."""
    _redact(ledger, b"unknown.", b"[REDACTED:KEY] Say no.")


@edit("judged-files", "mapping")
def redacted_off_template(ledger: Simulator) -> None:
    """A prompt with a marker has a line that its template lacks."""
    _redact(ledger, b'{"task"', b'[REDACTED:KEY] Say no.\n{"task"')


@edit("judged-files", "mapping")
def yes_set_aside(ledger: Simulator) -> None:
    """A line that the judge answered true is sealed as missing."""
    _first_verdict(ledger)["items"][0]["checklist"]["A"]["1"] = None


@edit("judged-files", "mapping")
def unseen_as_no(ledger: Simulator) -> None:
    """An "unseen" is sealed as false, for an output with no broken or unwritten file."""
    for answers in _first_verdict(ledger)["items"][0]["checklist"].values():
        answers["2"] = False
