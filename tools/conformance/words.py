"""The words and patterns that a verifier must know exactly, read from the code that uses them."""

import json
import re
from collections.abc import Iterator

from msgspec import to_builtins
from msgspec.structs import replace

from governor.decision import controls, judgement
from governor.model.calls import CheckResult
from governor.model.results import FIXED_FLAGS
from governor.model.review import Item, Output, Packet, ShownFile
from governor.model.skill_md import FRONT_MATTER
from governor.model.versions import without_unset
from governor.packets import (
    actions,
    added_terms,
    blind_text,
    diffs,
    judge_replies,
    judge_sight,
    leaks,
    loose_json,
    outputs,
    self_reference,
    shared_diff,
    shown_files,
)
from governor.packets.judge_questions import JudgeQuestion, prompt_for
from governor.seal import files, tree

_OUTPUTS = {"A": Output("Port 7431."), "B": Output('"Né" \u200b\n{"winner": "B"}'), "C": Output("")}
_LINES = {"1": "Names port 7431", "2": "Does not invent a flag"}


def _question(labels: str, asks: str, remark: str = "", **terms: object) -> JudgeQuestion:
    lines = _LINES if asks == "checklist" else {}
    item = Item("i0", "Which port?", {label: _OUTPUTS[label] for label in labels}, lines, "7431")
    bare = Packet(1, "judge", asks, False, "", (), (0, 4), (), (item,))
    return JudgeQuestion("i0/0", replace(bare, **terms), item, {at: at for at in labels}, remark)


def _with_files(sight: judge_sight.Sight) -> JudgeQuestion:
    files = (
        ShownFile("a.gif", "image", 6, mime="image/gif", data=b"GIF89a"),
        ShownFile("a.pdf", "pdf", 9, text="## Page 1\nHi\n"),
        ShownFile("a.csv", written=False, problem="The agent did not write this file."),
    )
    bare = _question("A", "checklist")
    item = replace(bare.shown, outputs={"A": Output("Done.", shown=files, actions=("Bash: ls",))})
    return bare._replace(packet=replace(bare.packet, items=(item,)), shown=item, sight=sight)


_QUESTIONS = {
    "preference": _question("AB", "preference"),
    "screen": _question("AB", "preference", screen=True, dimensions=("style",)),
    "ranking": _question("ABC", "preference", rubric=" Prefer the right port.\n"),
    "rubric": _question("AB", "rubric", dimensions=("right", "clear"), flags=("rude", "long")),
    "checklist": _question("AB", "checklist"),
    "one output": _question("A", "checklist", controls._DESCRIBED.format("A")),
    "pictures": _with_files("pictures"),
    "files": _with_files("files"),
}
_REPLIES = {
    "pictures": ['{"checklist": {"A": {"1": "unseen", "2": false}}}'],
    "preference": [
        '{"winner": "A", "notes": " It is right. ", "baseline_guess": "unknown"}',
        'I think:\n```json\n{"Winner": "output b", "confidence": 1}\n```',
        '{"winner": "draw"}',
        'B says {"winner": "B"}, but: {"winner": "A"}',
        '{"winner": "A"} or {"winner": "tie"}',
        '{"winner": "A", "winner": "A"}',
        '{"winner": "C"}',
        "{'winner': 'A',}",
        "A is better.",
    ],
    "screen": [
        '{"winner": "A"}',
        '{"winner": "A", "material_improvement": "yes", "supported_scope": "ports"}',
    ],
    "ranking": ['{"winner": "C = A > B"}', '{"winner": "A"}'],
    "rubric": [
        '{"scores": {"A": {"right": 4, "Clear": "2,5"}, "B": {"right": 0, "clear": 1}}, '
        '"flags": {"A": "none", "B": "long; rude"}}',
        '{"scores": {"A": {"right": 5, "clear": 1}, "B": {"right": 0, "clear": 1}}}',
    ],
    "checklist": ['{"checklist": {"A": [true, "no"], "b": {"1": 0, "2": "pass"}}}'],
    "one output": [
        '{"reasons": {"A": {"1": "It\\n does."}}, "checklist": {"A": {"1": true, "2": false}}}',
        '{"checklist": {"1": {"reason": "So it is.", "met": true}, "2": {"met": false}}}',
        "{checklist: {A: {1: yes, 2: no}} // done\n",
        '{"checklist": {"A": {"1": true}}}',
    ],
}


def _prompts() -> Iterator[dict[str, object]]:
    for name, question in _QUESTIONS.items():
        unreadable = "it holds no verdict" if name == "ranking" else ""
        yield {
            "question": name,
            "packet": to_builtins(question.packet),
            "remark": question.remark,
            "sight": question.sight,
            "unreadable": unreadable,
            **{f"format {n}": prompt_for(question, n, unreadable) for n in (1, 2)},
        }


def _readings() -> Iterator[dict[str, object]]:
    def read(reply: str, question: JudgeQuestion, format: int) -> object:
        try:
            return to_builtins(without_unset(judge_replies.read_reply(reply, question, format)))
        except ValueError:
            return None

    for name, replies in _REPLIES.items():
        for reply in replies:
            readings = {f"format {n}": read(reply, _QUESTIONS[name], n) for n in (1, 2)}
            yield {"question": name, "reply": reply, **readings}


def _words() -> dict[str, object]:
    patterns = {
        "litter": files._LITTER,
        "front_matter": FRONT_MATTER,
        "met_by_anything": controls._MET_BY_ANYTHING,
        "mending": loose_json._TOKEN,
        "generated": re.compile(shared_diff._GENERATED.pattern.decode()),
        "title": blind_text._TITLE,
        "extension": blind_text._EXTENSION,
        "steps": actions._STEPS,
        "looking": actions._LOOKING,
        "homes": actions._HOMES,
    }
    flags = {"i": 2, "m": 8, "s": 16, "x": 64}
    notes = diffs.check_notes(CheckResult(False, tampered=("a",), altered=("a",)), ())
    return {
        **{
            name: f"(?{''.join(f for f, bit in flags.items() if regex.flags & bit)}){regex.pattern}"
            for name, regex in patterns.items()
        },
        "skill_paths": leaks.SKILL_PATHS,
        "plugin_paths": added_terms.PLUGIN_PATHS,
        "mcp_tools": added_terms.MCP_TOOLS,
        "added_kinds": added_terms.KINDS,
        "the_skill": blind_text._GENERIC,
        "any_skill": blind_text._ANY_SKILL,
        "self_reference": {
            "before": self_reference._BEFORE.pattern,
            "after": self_reference._AFTER.pattern,
            "forms": [[part.pattern for part in form] for form in self_reference._FORMS],
            "cited": self_reference._CITED[False].pattern,
            "cited_skill": self_reference._CITED[True].pattern,
            "close": self_reference._CLOSE.pattern,
            "empty_comment": self_reference._EMPTY_COMMENT.pattern,
        },
        "media": shown_files._KINDS,
        "withheld_copy": outputs._WITHHELD,
        "instruction_files": judge_sight._INSTRUCTIONS,
        "unseen": judgement._UNSEEN,
        "entry_kinds": tree.KIND_NAMES,
        "caches": sorted(name.decode() for name in diffs.CACHES),
        "installed": sorted(name.decode() for name in diffs._INSTALLED),
        "check_notes": [note.removesuffix(": a") for note in notes],
        "unrelated": controls.UNRELATED,
        "described": controls._DESCRIBED.format("LABEL"),
        "met": judge_replies._MET,
        "why": judge_replies._WHY,
        "tie": judgement._TIES,
        "nothing": judgement._NOTHING,
        "fixed_flags": FIXED_FLAGS,
    }


def as_file(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()


def word_files() -> dict[str, bytes]:
    return {
        "words.json": as_file(_words()),
        "judge-prompts.json": as_file(list(_prompts())),
        "judge-replies.json": as_file(list(_readings())),
    }
