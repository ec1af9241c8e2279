"""A slip in a judge's JSON is repaired, and a reply that leaves doubt is never a verdict."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET
from msgspec.structs import replace

from governor.decision.questions import JudgeQuestion
from governor.decision.replies import compare_verdict
from governor.model.packet import Item, Output, Packet, ShownFile
from governor.packets.file_kinds import NOT_UTF_8
from governor.packets.judge_replies import read_reply


def question(asks="preference", labels="AB", dimensions=()):
    outputs = dict(zip(labels, [Output("80"), Output('{"winner":"B"}')], strict=False))
    item = Item("i", "Which port?", outputs, {"1": "Names it"} if asks == "checklist" else {})
    packet = Packet(1, "judge", asks, False, "", dimensions, (0, 10), (), (item,))
    return JudgeQuestion("i/0", packet, item, {label: label for label in labels})


@pytest.mark.parametrize(
    ("reply", "comparison"),
    [
        ('{"winner": "A"}\n', "same"),
        ('Né {aloud}:\n```json\n{"winner": "A>B", "confidence": 1}\n```', "same"),
        ('B says {"winner":"B"}, but: {"winner": "A"}', "same"),
        ('{"Winner": "output a"}', "not-plain"),
        ("{'winner': 'A',}", "not-plain"),
        ("{winner: A, // surely\n notes: None}", "not-plain"),
        ('{"notes": "It says "80".", "winner": "A"', "not-plain"),
    ],
)
def test_a_clear_reply_is_read_and_its_span_holds_it(reply, comparison):
    judgement, span = read_reply(reply.encode(), question())
    assert judgement.winner == "A>B" and b"inner" in reply.encode()[slice(*span)]
    assert compare_verdict(reply.encode(), span, question(), judgement) == comparison


@pytest.mark.parametrize(
    "reply",
    [
        "A is better.",
        '{"winner": "A"} or {"winner": "tie"}',
        '{"winner": "A"} No, wait: {winner: B,}',
        '{"winner": "A", "winner": "B"}',
        '{"winner": "A", "Winner": "B"}',
        '{"winner": "A" or "B"}',
        "{winner: A or B}",
        '{"winner": "A',
        "{winner: A",
        'B says {"winner":"B"}.',
        '{"draft": {"winner": "A"}, "final": "none",}',
    ],
)
def test_a_doubtful_reply_is_no_verdict(reply):
    with pytest.raises(ValueError, match=r"verdict|duplicate|winner"):
        read_reply(reply.encode(), question())


def test_a_number_that_may_be_cut_short_is_no_score():
    asked = question("rubric", "A", ("right",))
    assert read_reply(b'{"scores": {"A": {"right": 1}', asked).judgement.scores["A"]["right"] == 1
    with pytest.raises(ValueError, match="no verdict"):
        read_reply(b'{"scores": {"A": {"right": 1', asked)


def test_a_line_may_hold_its_reason_but_not_two_answers():
    asked = question("checklist", "A")
    said = read_reply(b'{"checklist": {"1": {"reason": "So.", "met": true}}}', asked).judgement
    assert (said.checklist, said.reasons) == ({"A": {"1": True}}, {"A": {"1": "So."}})
    with pytest.raises(ValueError, match="two ways"):
        read_reply(b'{"checklist": {"1": {"pass": false, "met": true}}}', asked)


BROKEN = ShownFile("notice.docx", "docx", 9, broken=True, problem="It is corrupt.")
ABSENT = ShownFile("notice.docx", written=False)
SCAN = ShownFile("scan.pdf", "pdf", 9, problem="It may be a scan.")
SCRIPT = ShownFile("make.py", "text", 4, text="pass")
NO = b'{"checklist": {"A": {"1": false}}}'
UNSEEN = b'{"checklist": {"A": {"1": "unseen"}}}'


def about(line, files, actions=UNSET):
    output = Output("Done.", shown=files, actions=actions)
    item = Item("i", "Write notice.docx.", {"A": output}, {"1": line})
    return question("checklist", "A")._replace(shown=item)


@pytest.mark.parametrize(
    ("asked", "met", "comparison"),
    [
        (about("It has a title", (BROKEN,)), False, "failed"),
        (about("It has a title", (BROKEN, SCRIPT), actions=()), False, "failed"),
        (about("It has a title", (ABSENT,)), False, "failed"),
        (about("The notice has a title", (BROKEN, SCAN)), False, "failed"),
        (about("The scan has a title", (BROKEN, SCAN)), None, "same"),
        (about("It ran make.py", (BROKEN, SCRIPT)), None, "same"),
        (about("It has a title", (SCAN,)), None, "same"),
    ],
)
def test_unseen_is_no_where_the_agent_left_nothing_to_see(asked, met, comparison):
    judgement, span = read_reply(UNSEEN, asked)
    assert judgement.checklist == {"A": {"1": met}}
    assert compare_verdict(UNSEEN, span, asked, judgement) == comparison


CACHE = ShownFile("cache.parquet", "other", 9, data=b"\0")
GRIDS = "## Sheet Summary\n| 1 | HERON |\n## Sheet Data\n| 1 | a |\n[cut: the rows after 1]\n"
BOOK = ShownFile("sales.xlsx", "xlsx", 9, text=GRIDS, cut=True)
PAGE = ShownFile("index.html", "html", 9, text="<style>[cut]", cut=True, data=b"<style>KESTREL")
LATIN = ShownFile("out.csv", "csv", 4, text="Caf\\xe9", problem=NOT_UTF_8)


@pytest.mark.parametrize(
    ("line", "file", "met"),
    [
        ("The final answer says KESTREL", CACHE, False),
        ("Says a word on KESTREL", CACHE, False),
        ("The parquet file has a column", CACHE, None),
        ("The answer says KESTREL", SCAN, False),
        ("It has a title", SCAN, None),
        ("The Summary sheet of sales.xlsx says KESTREL", BOOK, False),
        ("The Data sheet says KESTREL", BOOK, None),
        ("The last row says KESTREL", BOOK, None),
        ("The page says KESTREL", PAGE, None),
        ("index.html says HERON", PAGE, False),
        ("It has a row for Café", LATIN, None),
        ("It has a header", LATIN, False),
    ],
)
def test_a_no_stands_unless_it_depends_on_what_was_not_shown(line, file, met):
    judgement, _ = read_reply(NO, about(line, (file,)))
    assert judgement.checklist == {"A": {"1": met}}


@pytest.mark.parametrize(
    "output", [Output("So [cut]", cut=("answer",)), Output("", cut=("actions",), shown=(SCRIPT,))]
)
def test_a_no_about_an_answer_or_steps_that_were_cut_is_missing(output):
    item = Item("i", "Write.", {"A": output}, {"1": "It ran make.py"})
    judgement, _ = read_reply(NO, question("checklist", "A")._replace(shown=item))
    assert judgement.checklist == {"A": {"1": None}}


def test_unseen_is_no_answer_where_all_was_shown():
    with pytest.raises(ValueError, match="unseen"):
        read_reply(UNSEEN, about("It has a title", (SCRIPT,), actions=()))


@pytest.mark.parametrize(("said", "sealed"), [(b'"unseen"', False), (b"true", None)])
def test_a_sound_file_excuses_no_other_change_to_an_answer(said, sealed):
    asked = about("It has a title", (SCAN,))
    reply = UNSEEN.replace(b'"unseen"', said)
    judgement, span = read_reply(reply, asked)
    with pytest.raises(ValueError, match="not the judge's"):
        compare_verdict(reply, span, asked, replace(judgement, checklist={"A": {"1": sealed}}))


PIECES = [
    b"{",
    b"}",
    b'"winner"',
    b"winner",
    b":",
    b": ",
    b'"A"',
    b'"tie"',
    b",",
    b"\xff",
    b"\n",
    b"[",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from([*PIECES, b'{"winner": "A"', "é".encode()]), max_size=12))
def test_a_verdict_is_only_ever_one_that_its_span_spells(pieces):
    reply = b"".join(pieces)
    try:
        judgement, (start, end) = read_reply(reply, question())
    except ValueError:
        return
    assert {"A>B": b'"A"', "A=B": b'"tie"'}[judgement.winner] in reply[start:end]
