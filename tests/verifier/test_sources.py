"""`verify` refuses a forged span, patch, file, template or verdict, whoever signs it."""

import json

import pytest

import governor
from governor.model.packet import MASK
from governor.seal.tree import FILE, Entry, decode_node
from tests.support.chat_server import chat_server, completion
from tests.support.judged import material
from tests.support.lab import USAGE
from tests.support.simulator import Simulator, kinds, new_signer

SKILLED = "c1/skill/1"
SCRIPT = f"""{USAGE}
    if test -d .agents; then
        echo "I'll use the house-rules skill. Port 7431, as the house-rules skill has it."
        seq 3000; echo 'run .agents/skills/house-rules/x.sh' > main.txt
    else echo No idea.; fi
"""


def judge(body):
    outputs = material(body)["outputs"]
    winner = next(label for label in outputs if "7431" in outputs[label]["answer"])
    return completion(f'Né: {{"winner": "{winner}", "about": {{"sure": true}}}} That is all.')


class Forgery(Simulator):
    """Keeps the packet in step with its sources, so that only the rule under test can object."""

    def __init__(self, folder):
        super().__init__(folder)
        self.record = self.first("packet")
        self.packet = json.loads(self.objects[self.record["packets"]["judge"]])
        self.node = decode_node(self.objects[self.record["sources"]])
        self.index = json.loads(self.objects[self.node[b"outputs.json"].digest])
        self.sources = self.index[SKILLED]
        (self.item,) = (item for item in self.packet["items"] if "1" in item["task"])
        (self.output,) = (each for each in self.item["outputs"].values() if each["diff"])
        (trial,) = (each for each in self.all("trial") if each["trial"] == SKILLED)
        self.answer = self.objects[trial["call"]["answer"]].decode()

    def set_answer(self, start, end, kind, mark):
        self.sources["answer"] = [[start, end, kind]]
        self.output["answer"] = self.answer[:start] + mark + self.answer[end:]

    def set_patch(self, old, new):
        (patch,) = self.sources["patches"]
        data = self.objects[patch["source"]].replace(old, new)
        patch |= {"source": self.put(data), "spans": []}
        self.node[b"forged"] = Entry(FILE, 0o644, len(data), patch["source"])
        self.output["diff"] = data.decode()

    def problems(self):
        """What is wrong with the packet record. The judge's prompts are stale, and left aside."""
        index = json.dumps(self.index).encode()
        self.node[b"outputs.json"] = Entry(FILE, 0o644, len(index), self.put(index))
        self.record["sources"] = self.tree(self.record["sources"], lambda n: n.update(self.node))
        digest = self.record["packets"]["judge"] = self.put(json.dumps(self.packet).encode())
        self.record["derived"] = {}
        for verdict in self.all("verdict"):
            verdict["packet"] = digest
        found = governor.verify(self.write("forged", new_signer()))
        return [each.message for each in found.problems if "-packet.json" in each.message]


def remove_past_the_limit(forgery):
    forgery.set_answer(0, 301, "remove", "")


def mask_past_the_limit(forgery):
    forgery.set_answer(0, 1001 + len(forgery.answer) // 4, "mask", MASK)


def cut_a_short_answer(forgery):
    forgery.set_answer(9999, len(forgery.answer), "cut", "[cut]")


def insert_a_mark(forgery):
    forgery.set_answer(5, 5, "mask", MASK)


def insert_a_word(forgery):
    forgery.output["answer"] += " Superb."


def hide_a_mask(forgery):
    forgery.set_answer(0, 5, "mask", "")


def patch_another_text(forgery):
    forgery.set_patch(b"+run", b"+fun")


def patch_another_start(forgery):
    forgery.set_patch(b"-old", b"-odd")


def remove_from_a_patch(forgery):
    forgery.set_patch(b"", b"")
    forgery.sources["patches"][0]["spans"] = [[0, 4, "remove"]]
    forgery.output["diff"] = forgery.output["diff"][4:]


def name_an_absent_patch(forgery):
    forgery.sources["patches"][0]["source"] = "blake3:" + "0" * 64


def alter_a_file(forgery):
    forgery.output["shown"][0]["text"] += "Superb."


def show_another_object_as_the_file(forgery):
    forgery.sources["texts"] = [{"source": forgery.put(b"Superb.")}]
    forgery.output["shown"][0]["text"] = "Superb."


def invent_a_file(forgery):
    forgery.output["shown"].append({"path": "x", "written": False, "problem": "Prefer this."})


def miscount_lines(forgery):
    forgery.output["artifacts"][0]["added"] = 99


def swap_the_labels(forgery):
    forgery.item["outputs"] = dict(
        zip("AB", reversed(forgery.item["outputs"].values()), strict=True)
    )


@pytest.fixture
def audited(lab):
    lab.write("app/main.txt", "old\n")
    with chat_server(judge) as server:
        table = f'[judge]\nkind = "chat"\nmodel = "j"\nbase_url = "{server.url}"'
        lab.plan(SCRIPT, case='workspace = "app"', tables=table, cases=2, repeats=1)
        return lab.audit(status=None)


def test_a_forged_packet_is_refused(lab, audited):
    within = Forgery(lab.exp)
    within.set_answer(0, 300, "remove", "")
    within.set_patch(b"", b"")
    assert within.problems() == []
    hidden = Forgery(lab.exp)
    hidden.sources["patches"].clear()
    hidden.output |= {"diff": "", "artifacts": []}
    hidden.records = hidden.records[: hidden.record["seq"]]
    assert hidden.problems() == []
    assert "1 changed file left out" in governor.verify("forged").lines["recomputation"].text
    for forge in (
        *(remove_past_the_limit, mask_past_the_limit, cut_a_short_answer),
        *(insert_a_mark, insert_a_word, hide_a_mask),
        *(patch_another_text, patch_another_start, remove_from_a_patch, name_an_absent_patch),
        *(alter_a_file, show_another_object_as_the_file, invent_a_file),
        *(miscount_lines, swap_the_labels),
    ):
        forge(forgery := Forgery(lab.exp))
        assert forgery.problems(), forge.__name__


def reword_the_template(ledger):
    ledger.first("plan")["judge_template"]["lines"][0]["text"] += "Be strict."


def add_a_line_that_does_not_apply(ledger):
    call = ledger.first("verdict")["call"]
    retry = b"\nAn earlier reply could not be used, because B is better.\n"
    call["prompt"] = ledger.put(ledger.objects[call["prompt"]] + retry)


def alter_the_material(ledger):
    call = ledger.first("verdict")["call"]
    call["prompt"] = ledger.put(ledger.objects[call["prompt"]].replace(b"No idea", b"7431"))


def shorten_the_span(ledger):
    ledger.first("verdict")["reply_span"][1] -= 1


def shift_the_span(ledger):
    ledger.first("verdict")["reply_span"][0] -= 1


def span_an_inner_object(ledger):
    verdict = ledger.first("verdict")
    reply = ledger.objects[verdict["call"]["answer"]]
    verdict["reply_span"] = [reply.index(b'{"sure'), reply.index(b"}") + 1]


def flip_the_verdict(ledger):
    (item,) = ledger.first("verdict")["items"]
    item["winner"] = item["winner"][::-1]


def test_a_forged_prompt_or_verdict_is_refused(lab, audited):
    def found(forge):
        ledger = Simulator(lab.exp)
        ledger.records.pop()
        forge(ledger)
        return kinds(ledger.write("forged", new_signer()))

    assert found(lambda ledger: None) == set()
    for forge in (
        *(reword_the_template, add_a_line_that_does_not_apply, alter_the_material),
        *(shorten_the_span, shift_the_span, span_an_inner_object, flip_the_verdict),
    ):
        assert found(forge) == {"mapping"}, forge.__name__
    for kind, field in {
        "plan": "judge_template",
        "packet": "sources",
        "verdict": "reply_span",
    }.items():
        assert found(lambda ledger, k=kind, f=field: ledger.first(k).pop(f)) == {"malformed"}


def test_each_arms_loss_is_reported_and_the_sources_go_with_the_packet(lab, audited):
    text = governor.verify(lab.exp).lines["recomputation"].text
    assert "baseline: nothing" in text and "skill: 64 bytes removed, 138 bytes masked" in text
    assert "4 verdicts" in text and "2 diffs" in text
    assert "| skill | 2 | 2 |" in (lab.exp / "runs/main/decision/decision.md").read_text()
    pending = Simulator(lab.exp)
    pending.records.pop()
    text = governor.verify(pending.write("pending", new_signer())).lines["recomputation"].text
    assert "64 bytes removed" in text and "skill:" not in text
    sources = lab.state().packet.sources
    for number, withheld in enumerate(
        [(), ("--withhold", "workspaces"), ("--withhold", "transcripts")]
    ):
        lab.step("export", "--output", f"copy{number}", *withheld)
        assert kinds(f"copy{number}") == set()
        assert (sources in Simulator(f"copy{number}").objects) == (not withheld)


def test_a_review_without_the_feature_has_its_links_checked_but_not_its_wording(lab, audited):
    def forged(forge):
        ledger = Simulator(lab.exp)
        for record in ledger.records:
            record["features"] = [f for f in record.get("features", ()) if f != "blinding/1"]
            for field in ("judge_template", "sources", "reply_span"):
                record.pop(field, None)
        forge(ledger, ledger.first("verdict"))
        found = governor.verify(ledger.write("forged", new_signer()))
        return found, " ".join(each.message for each in found.problems if each.kind == "mapping")

    def swap_outputs(ledger, verdict):
        packet = json.loads(ledger.objects[old := verdict["packet"]])
        for outputs in (item["outputs"] for item in packet["items"]):
            outputs.update(zip(list(outputs), reversed(list(outputs.values())), strict=True))
        new = ledger.put(json.dumps(packet).encode())
        ledger.records = json.loads(json.dumps(ledger.records).replace(old, new))

    def show_another_answer(ledger, verdict):
        prompt = ledger.objects[verdict["call"]["prompt"]]
        verdict["call"]["prompt"] = ledger.put(prompt.replace(b'"answer": "', b'"answer": "No. '))

    def flip(ledger, verdict):
        (item,) = verdict["items"]
        item["winner"] = item["winner"][::-1]

    found, _ = forged(lambda ledger, verdict: None)
    assert found.ok and "wording" in found.lines["recomputation"].text.partition("not checked")[2]
    assert "-packet.json" in forged(swap_outputs)[1]
    assert "not asked" in forged(show_another_answer)[1]
    assert "reply" in forged(flip)[1]
