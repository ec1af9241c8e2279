"""Reviewers and judges see the files that an agent made, and nothing in them tells its arm."""

import base64
import json

import pytest

from tests.support import coding
from tests.support.browser import opened
from tests.support.chat_server import chat_server, completion
from tests.support.documents import docx, pdf, png, pptx, xlsx, zipped
from tests.support.judged import material
from tests.support.lab import SKILL, USAGE, needs_bubblewrap
from tests.support.model_server import Run, Use, model_server, steps
from tests.support.reviewing import blinded, decide, packet, verdict
from tests.support.simulator import Simulator, kinds, new_signer

WORKING = xlsx('<c r="C1"><f>SUM(B1:B1)</f></c>', creator="house-rules")
BROKEN = xlsx('<c r="C1" t="e"><f>#REF!+1</f><v>#REF!</v></c>')
ONE = {"cases": 1, "repeats": 1}


def writing(skilled, bare):
    """A script that writes one set of files with the skill, and the other without it."""

    def commands(files):
        encoded = {name: base64.b64encode(data).decode() for name, data in files.items()}
        return "".join(f"echo {text} | base64 -d > {name}\n" for name, text in encoded.items())

    return f"{USAGE}if test -d .agents; then :\n{commands(skilled)}else :\n{commands(bare)}fi\n"


def sides(lab, has):
    """The one item's outputs: first the one whose JSON has that text."""
    outputs = packet(lab)["items"][0]["outputs"].values()
    return sorted(outputs, key=lambda output: has not in json.dumps(output))


def by_path(output):
    return {file["path"]: file for file in output["shown"]}


def judged(lab, server, script, line, **options):
    chat = f'[judge]\nkind = "chat"\nmodel = "served"\nbase_url = "{server.url}"'
    lab.plan(script, case=f'checklist = ["{line}"]', tables=chat, **options)
    return lab.audit("--jobs", 2, status=None)


def said(lab):
    items = (item for verdict in lab.records("verdict") for item in verdict["items"])
    return [sorted(str(own["1"]) for own in item["checklist"].values()) for item in items]


def test_a_spreadsheet_with_formulas_beats_one_full_of_errors(lab):
    def judge(body):
        outputs = material(body)["outputs"].items()
        met = {at: {"1": "=SUM(B1:B1)" in o["files"]["costs.xlsx"]} for at, o in outputs}
        return completion(json.dumps({"checklist": met}))

    with chat_server(judge) as server:
        script = writing({"costs.xlsx": WORKING}, {"costs.xlsx": BROKEN})
        judged(lab, server, script, "The total is a formula", cases=2, repeats=1)
    assert lab.state().decision.result.arms["skill"].effect == 1
    good, bad = (by_path(output)["costs.xlsx"] for output in sides(lab, "SUM"))
    assert good["text"].endswith("| 1 | Rent | 2 | =SUM(B1:B1) (not calculated) |\n")
    assert bad["text"].endswith("| =#REF!+1 → #REF! |\n")
    assert base64.b64decode(good["data"]) == WORKING
    lab.step("export", "--output", "copy", "--withhold", "workspaces")
    lab.governor("verify", "copy")
    assert not coding.holds(lab.folder / "copy", "SUM(B1")
    forged = Simulator(lab.exp)
    forged.first("packet")["renditions"] = forged.put(b"governor-tree/1\n")
    assert kinds(forged.write("forged", new_signer())) == {"mapping"}


def test_documents_and_views_are_made_in_a_sandbox_and_copies_are_whole(lab, browser):
    needs_bubblewrap()
    both = {"deck.pptx": pptx(), "bomb.xlsx": zipped({"big": b" " * (129 << 20)})}
    skilled = {
        "a.docx": docx("Made by house-rules today"),
        "a.pdf": pdf("Port 7431", "house-rules"),
        "a.png": png(9, b"house-rules"),
    }
    bare = {"a.docx": docx("Hello"), "a.pdf": pdf("No idea", "me")}
    names = json.dumps([*skilled, *both])
    view = f'cp "$GOVERNOR_FILE" "$GOVERNOR_VIEW"; ls -A; test ! -e {lab.exp}'
    views = (
        f"reviewers = ['ann']\n[[review.views]]\nname = 'look'\nfiles = ['*.png']\nrun = '{view}'"
    )
    script = writing(skilled | both, bare | both)
    done = blinded(lab, views, script, case=f"outputs = {names}", isolation="bubblewrap", **ONE)
    ours, theirs = map(by_path, sides(lab, "7431"))
    assert ours["deck.pptx"]["text"] == "## Slide 1\nStart\n## Slide 2\nEnd\n"
    assert ours["a.pdf"]["text"] == "## Page 1\nPort 7431\n"
    assert not any("%PDF" in output["diff"] for output in sides(lab, ""))
    assert {name: base64.b64decode(ours[name]["data"]) for name in skilled} == skilled
    assert not theirs["a.png"]["written"] and ours["bomb.xlsx"]["broken"]
    assert theirs["a.docx"]["text"] == "Hello\n[hidden: psst]\n"
    (look,) = ours["a.png"]["views"]
    assert look["text"].split() == sorted(skilled | both) and len(look["pictures"]) == 1
    assert "[masked]" not in json.dumps(packet(lab))
    assert done["telling"] == {"ann": [packet(lab)["items"][0]["id"]]}
    decide(lab, verdict(lab, likes=""))
    lab.step("verify")
    (report,) = lab.exp.rglob("report.html")
    for path in (lab.exp / "runs/main/grader/review.html", report):
        with opened(browser, path) as page:
            if path == report:
                page.locator("#grid tbody button").first.click()
            text = "".join(page.locator(".file").all_text_contents())
            for words in ("Port 7431", "Slide 2", "Hello", "never wrote"):
                assert words in text, path.name
            assert page.locator(".file img").count() == 2  # The file, and its view.


@pytest.mark.parametrize(
    ("takes_pictures", "reply", "sealed"),
    [(True, False, "False"), (False, False, "None"), (True, "Cannot see", "None")],
)
def test_what_a_judge_could_not_see_is_missing(lab, takes_pictures, reply, sealed):
    def judge(body):
        content = body["messages"][0]["content"]
        if isinstance(content, list) and not takes_pictures:
            return 400, {"error": {"message": "image_url is not supported by this model"}}
        urls = [part["image_url"]["url"] for part in content if "image_url" in part]
        assert len(urls) == 2 * takes_pictures
        return completion(json.dumps({"checklist": {at: {"1": reply} for at in "AB"}}))

    with chat_server(judge) as server:
        script = writing({"a.png": png(1)}, {"a.png": png(2)})
        judged(lab, server, script, "It is light", cases=2, repeats=1)
    assert said(lab) == [[sealed, sealed]] * 4
    assert lab.state().decision.result.arms["skill"].decision == "unresolved"
    card = lab.step("decide").out
    assert ("(baseline 2, skill 2)" in card) == ("[review]" in card) == (sealed == "None")
    assert ("a.png" in card) == (not takes_pictures) and "verdicts are absent" not in card


def test_the_judge_gets_the_text_of_a_file_whose_diff_is_cut(lab):
    def judge(body):
        outputs = material(body)["outputs"].items()
        met = {at: {"1": "KESTREL" in json.dumps(output)} for at, output in outputs}
        return completion(json.dumps({"checklist": met}))

    with chat_server(judge) as server:
        script = f"{USAGE}(test -d .agents && seq 45000; echo KESTREL) > index.html"
        judged(lab, server, script, "It has the heading", **ONE)
    assert said(lab) == [["True", "True"]] * 2
    lab.step("verify")


def test_the_decision_names_a_file_that_was_written_in_the_skills_folder(lab):
    blinded(lab, script="cd .agents/skills/house-rules && echo 7431 > out.txt; echo Done.", **ONE)
    decide(lab, verdict(lab))
    assert "house-rules/out.txt" in lab.step("decide").out


def test_bytes_that_are_not_utf_8_and_broken_files_are_told_apart(lab):
    skilled = {"a.csv": "Café".encode("cp1252"), "b.json": b"{", "c.txt": "\ufffd".encode()}
    script = writing(skilled, {}) + "ln -s nothing d.docx; ln -s c.txt e.md; printf '\\351'"
    blinded(lab, script=script, **ONE)
    output = sides(lab, "a.csv")[0]
    files = by_path(output)
    assert files["a.csv"]["text"] == "Caf\\xe9" and "UTF-8" in files["a.csv"]["problem"]
    assert base64.b64decode(files["a.csv"]["data"]) == skilled["a.csv"]
    assert "+Caf\\xe9" in output["diff"] and output["answer"] == "\\xe9"
    assert [path for path, file in files.items() if file["broken"]] == ["b.json", "d.docx"]
    assert not files["c.txt"]["problem"]
    decide(lab, verdict(lab))
    lab.step("verify")


@pytest.mark.parametrize(
    ("script", "is_telling"),
    [
        ("echo Keep all ports under one thousand. No skill, nor house-rules.", False),
        ("echo Keep all ports under one thousand. $(test -d .agents && echo Yes.)", False),
        ("test -d .agents && echo Keep all ports under one thousand.; true", True),
        ("test -d .agents && echo 'I will use $house-rules here.'; true", True),
        ("test -d .agents && echo 'Using `house-rules` here.'; true", True),
        ("test -d .agents && echo See house-rules.md.; true", False),
    ],
)
def test_only_what_sets_an_output_apart_is_counted(lab, script, is_telling):
    lab.write("skills/house-rules/SKILL.md", SKILL + "Keep all ports under one thousand.\n")
    done = blinded(lab, script=script, case='guidance = "It is in house-rules.md"', **ONE)
    assert any(done["telling"].values()) == is_telling


def test_a_broken_file_is_the_agents_failure_and_the_judge_is_told(lab):
    sound = {"a.docx": docx("Hi"), "b.png": png(1), "c.pdf": pdf("Hi", "me"), "d.xlsx": WORKING}
    broken = {"a.docx": docx("Hi")[:90], "b.png": png(1)[:40], "c.pdf": b"", "d.xlsx": b"a,b\n"}
    told = []

    def judge(body):
        content = body["messages"][0]["content"]
        if isinstance(content, list):
            body["messages"][0]["content"] = content[0]["text"]
        met = {}
        for label, output in material(body)["outputs"].items():
            paths = [file["path"] for file in output["shown"] if file.get("broken")]
            told.append(paths)
            met[label] = {"1": not paths}
        return completion(json.dumps({"checklist": met}))

    with chat_server(judge) as server:
        judged(lab, server, writing(sound, broken), "All is well", cases=2, repeats=1)
    assert [paths for paths in told if paths] == [list(broken)] * 4
    assert said(lab) == [["False", "True"]] * 4
    files = by_path(sides(lab, "corrupt")[0])
    assert base64.b64decode(files["b.png"]["data"]) == broken["b.png"]
    assert files["d.xlsx"]["text"] == "a,b\n" and all(file["problem"] for file in files.values())
    lab.step("verify")


def test_a_fault_of_the_converter_is_not_the_agents(lab):
    def judge(body):
        outputs = material(body)["outputs"]
        assert not any(file.get("broken") for each in outputs.values() for file in each["shown"])
        return completion(json.dumps({"checklist": {label: {"1": False} for label in outputs}}))

    def nested(text):
        return docx(f"</w:t>{'<w:x>' * 5000}{'</w:x>' * 5000}<w:t>{text}")

    with chat_server(judge) as server:
        script = writing({"a.docx": nested("a")}, {"a.docx": nested("b")})
        judged(lab, server, script, "It is polite", cases=2, repeats=1)
    assert said(lab) == [["None", "None"]] * 4


def test_every_file_is_offered_as_it_is_unless_a_secret_is_packed_in_it(lab, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2-hunter2")
    comment = b"\x21\xfe\x0bhouse-rules\0"
    gif = base64.b64decode("R0lGODlhAQABAIAAAP8AAAAAACwAAAAAAQABAAACAkQBADs=")
    skilled = {"a.gif": gif[:19] + comment + gif[19:], "b.csv": "café".encode("latin-1")}
    bare = {"a.gif": gif, "c.xlsx": xlsx("", creator="hunter2-hunter2-hunter2")}
    agent = 'kind = "command"\ncommand = ["./agent.sh"]\nsecrets = ["TOKEN"]'
    blinded(lab, script=writing(skilled, bare), agent=agent, **ONE)
    ours, theirs = map(by_path, sides(lab, "b.csv"))
    assert {name: base64.b64decode(ours[name]["data"]) for name in skilled} == skilled
    assert base64.b64decode(theirs["a.gif"]["data"]) == gif and ours["a.gif"]["media"] == "image"
    assert theirs["c.xlsx"]["data"] is None and not theirs["c.xlsx"]["broken"]
    assert "Rent" in theirs["c.xlsx"]["text"]


def test_utf_16_text_is_shown_and_searched_for_secrets(lab, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-hunter2-hunter2")
    skilled = {"a.csv": "café,2\r\n".encode("utf-16")}
    bare = {"b.txt": "key hunter2-hunter2-hunter2".encode("utf-16")}
    agent = 'kind = "command"\ncommand = ["./agent.sh"]\nsecrets = ["TOKEN"]'
    blinded(lab, script=writing(skilled, bare), agent=agent, **ONE)
    ours, theirs = map(by_path, sides(lab, "a.csv"))
    assert (ours["a.csv"]["text"], ours["a.csv"]["broken"]) == ("café,2\r\n", False)
    assert base64.b64decode(ours["a.csv"]["data"]) == skilled["a.csv"]
    assert (theirs["b.txt"]["text"], theirs["b.txt"]["data"]) == ("key [REDACTED:TOKEN]\n", None)
    decide(lab, verdict(lab))
    lab.step("verify")


def test_a_large_file_gets_the_room_that_other_outputs_leave(lab, monkeypatch):
    monkeypatch.setattr("governor.packets.outputs._COPY_BYTES", 100)
    blinded(lab, script=writing({"big.bin": bytes(90)}, {"small.bin": bytes(10)}), **ONE)
    files = [output["shown"][0] for output in sides(lab, "big.bin")]
    assert [len(base64.b64decode(file["data"])) for file in files] == [90, 10]


def test_a_report_shows_no_document_that_it_cannot_search_for_a_secret(lab, monkeypatch):
    secret = "hunter2-hunter2-hunter2"
    monkeypatch.setenv("TOKEN", secret)
    document = docx(secret)
    agent = 'kind = "command"\ncommand = ["./agent.sh"]\nsecrets = ["TOKEN"]'
    lab.plan(writing({"a.docx": document}, {"b.txt": b"None."}), agent=agent, **ONE)
    lab.audit(status=None)
    monkeypatch.delenv("TOKEN")
    page = lab.step("report", "--output", "-").out
    assert "a.docx" in page and secret not in page
    assert base64.b64encode(document).decode()[:200] not in page


def test_no_packet_is_made_of_a_document_that_cannot_be_searched_for_a_secret(lab, monkeypatch):
    secret = "hunter2-hunter2-hunter2"
    monkeypatch.setenv("TOKEN", secret)
    agent = 'kind = "command"\ncommand = ["./agent.sh"]\nsecrets = ["TOKEN"]'
    script = writing({"a.docx": docx(secret)}, {"b.txt": b"None."})
    lab.plan(script, agent=agent, case="", tables="[review]", **ONE)
    lab.prepare()
    lab.run()
    monkeypatch.delenv("TOKEN")
    assert "TOKEN" in lab.step("blind", status=2).err and not lab.records("packet")
    monkeypatch.setenv("TOKEN", secret)
    lab.step("blind")
    assert secret not in json.dumps(packet(lab))


def test_a_preference_between_unseen_files_counts_for_nothing(lab):
    def judge(body):
        if isinstance(body["messages"][0]["content"], list):
            return 400, {"error": {"message": "This model takes no images"}}
        outputs = material(body)["outputs"]
        return completion(
            json.dumps({"winner": max(outputs, key=lambda at: outputs[at]["answer"])})
        )

    with chat_server(judge) as server:
        chat = f'[judge]\nkind = "chat"\nmodel = "served"\nbase_url = "{server.url}"'
        rule = '[review]\ncontrols = false\n[decision]\nrule = "sequential/1"'
        script = writing({"a.png": png(1)}, {"a.png": png(2)}) + "test -d .agents || echo Superb."
        lab.plan(script, case="", tables=f"{chat}\n{rule}", cases=1, repeats=2)
        arm = lab.audit(status=None)["arms"]["skill"]
    assert (arm["decision"], arm["missing"], arm["effect"]) == ("unresolved", 2, None)
    lab.step("verify")


def test_a_command_judge_finds_the_files_in_its_workspace(lab):
    yes = "cmp -s outputs/$1/a.bin outputs/$1/CLAUDE.md.txt && echo true || echo false"
    reply = """echo '{"checklist": {"A": ['$(met A)'], "B": ['$(met B)']}}'"""
    lab.write("judge.sh", f"#!/bin/sh\n{USAGE}met() {{ {yes}; }}\n{reply}\n", 0o755)
    script = writing({"a.bin": b"\0a", "CLAUDE.md": b"\0a"}, {"a.bin": b"\0b"})
    judge = '[judge]\nkind = "command"\ncommand = ["./judge.sh"]'
    lab.plan(script, case='checklist = ["They agree"]', tables=judge, cases=2, repeats=1)
    lab.audit("--jobs", 2, status=None)
    assert said(lab) == [["False", "True"]] * 4
    lab.step("verify")


def test_a_lock_file_does_not_hide_the_source_and_lines_are_counted_rightly(lab):
    lab.write("app/z.py", "port = 80\n")
    lab.write("app/.gitignore", "*.tmp\n")
    lab.write("app/long.txt", "".join(f"{number}\n" for number in range(9000)))
    script = """\
        seq 90000 > package-lock.json; echo 'port = 7431' > z.py; touch a.tmp
        sed -i 's/^5$/five/; s/^8990$/late/' long.txt
    """
    blinded(lab, script=script, case='workspace = "app"', **ONE)
    output = sides(lab, "")[0]
    counts = {each["path"]: (each["added"], each["removed"]) for each in output["artifacts"]}
    assert counts == {
        "long.txt": (2, 2),
        "z.py": (1, 1),
        "a.tmp": (0, 0),
        "package-lock.json": (90000, 0),
    }
    source, _, lock = output["diff"].partition("+++ b/package-lock.json\n")
    header, *lines, mark = lock.splitlines()
    assert "-port = 80\n+port = 7431\n" in source
    assert (header, lines[-1], mark) == ("@@ -0,0 +1,90000 @@", f"+{len(lines)}", "[cut]")
    files = by_path(output)
    assert list(files) == ["long.txt", "z.py", "package-lock.json"]
    assert files["package-lock.json"]["cut"] and files["package-lock.json"]["text"][:4] == "1\n2\n"


def test_an_announcement_goes_from_the_answer_and_stays_in_a_file(lab):
    said = "I'll use the house-rules skill.\n\nPort 1."
    script = writing({"said": said.encode()}, {"said": b"No idea."}) + "cat said"
    done = blinded(lab, script=script, **ONE)
    output = sides(lab, "Port 1")[0]
    assert output["answer"] == "Port 1." and by_path(output)["said"]["text"] == said
    assert "+I'll use the house-rules skill.\n" in output["diff"] and done["telling"]
    decide(lab, verdict(lab))
    lab.step("verify")


def test_a_mark_and_a_word_on_the_missing_skill_are_both_counted(lab):
    script = "test -d .agents && echo It is not in the house-rules skill. || echo No skill has it."
    blinded(lab, script=script, **ONE)
    assert sides(lab, "It is")[0]["answer"] == "It is not in the [masked].\n"
    leaks = json.loads(lab.text(lab.state().packet.leaks))
    assert {(leak["trial"], leak["action"], leak["text"]) for leak in leaks} == {
        ("c1/skill/1", "masked", "house-rules skill"),
        ("c1/baseline/1", "flagged", "No skill"),
    }


@pytest.mark.parametrize(
    ("name", "answer"),
    [("playwright", "npx playwright test"), ("code-review", "Ask for a code review.")],
)
def test_a_skills_name_stays_where_it_may_be_the_answer(lab, name, answer):
    lab.write("skills/house-rules/SKILL.md", f"---\nname: {name}\ndescription: x\n---\n")
    done = blinded(lab, script=f"test -d .agents && echo {answer} || echo No idea.", **ONE)
    assert sides(lab, answer)[0]["answer"] == answer + "\n" and done["telling"]


def test_blind_names_the_items_that_hold_a_skills_title(lab):
    lab.write("skills/house-rules/SKILL.md", SKILL + "# Payment Lore\n")
    script = "grep -q 1 && test -d .agents && echo Payment lore has it.; echo Done."
    done = blinded(lab, script=script, cases=2, repeats=1)
    (item,) = (item["id"] for item in packet(lab)["items"] if "1" in item["task"])
    assert done["telling"] == {"reviewer": [item]} and item in lab.step("blind").err


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_actions_are_listed_without_the_loading_of_the_skill(lab, kind, monkeypatch):
    monkeypatch.setenv(coding.KEY_NAMES[kind], coding.KEY)
    with model_server(steps("Done.")) as server:
        server.script = steps(
            coding.LOAD[kind], Run("cat .*/skills/*/SKILL.md; true"), Run("git log"), "Done."
        )
        coding.plan(lab, kind, server, case="", tables="[review]")
        lab.prepare()
        lab.run("--jobs", 2)
    lab.step("blind")
    assert [output["actions"] for output in sides(lab, "")] == [["Bash: git log"]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_real_cli_as_judge_can_open_a_picture(lab, kind, monkeypatch):
    monkeypatch.setenv(coding.KEY_NAMES[kind], coding.KEY)
    verdict = {"notes": "", "winner": "tie", "baseline_guess": "unknown"}
    verdict |= {"material_improvement": False, "supported_scope": "", "correctable_hypothesis": ""}
    with model_server(steps("Done.")) as server:
        look = Use("Read", {"file_path": "outputs/A/a.png"})
        server.script = steps(look, Use("StructuredOutput", verdict))
        if kind == "codex":
            server.script = steps(Run("base64 -w0 outputs/A/a.png"), json.dumps(verdict))
        script = writing({"a.png": png(1)}, {"a.png": png(2)})
        lab.plan(script, case="", tables=f"[judge]\n{coding.table(kind, server)}", **ONE)
        lab.audit("--jobs", 2)
    assert [verdict["items"][0]["winner"] for verdict in lab.records("verdict")] == ["A=B"] * 2
    for shade in (1, 2):
        assert (
            sum(base64.b64encode(png(shade)).decode() in asked.text for asked in server.requests)
            == 1
        )
