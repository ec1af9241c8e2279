"""What the report shows of a trial's files."""

import base64

import pytest

from governor.model.packet import ShownFile
from governor.review.drawing import with_tree
from tests.report.test_html import sealed
from tests.review.test_files import WORKING, writing
from tests.support.browser import opened
from tests.support.documents import xlsx


def test_a_run_that_checks_scored_shows_documents_and_whole_line_counts(lab, browser):
    table = b"cost,note\n12345," + b"a long note " * 50
    files = {"costs.xlsx": WORKING, "t.csv": table}
    script = writing(files, {"costs.xlsx": WORKING[:99]}) + "seq 30000 > pnpm-lock.yaml"
    lab.plan(script, cases=1, repeats=1)
    lab.audit(status=None)
    with opened(browser, sealed(lab), viewport={"width": 700, "height": 900}) as page:
        page.evaluate("location.hash = 'trial=c1/skill/1'")
        ours, theirs = (page.locator(".side").nth(at) for at in (0, 1))
        assert "=SUM(B1:B1) (not calculated)" in ours.inner_text()
        assert theirs.locator(".tag", has_text="broken").count() == 1
        assert "pnpm-lock.yaml +30000 −0, cut" in ours.inner_text()
        page.emulate_media(media="print")
        lines = """cell => {
            const range = new Range();
            range.selectNodeContents(cell);
            return range.getClientRects().length;
        }"""
        assert ours.locator(".prose td", has_text="12345").evaluate(lines) == 1


def test_a_secret_that_is_packed_in_a_document_stays_out_of_the_page(lab, monkeypatch):
    secret = "hunter2-hunter2-hunter2"
    monkeypatch.setenv("TOKEN", secret)
    cell = f'<c r="B1" t="inlineStr"><is><t>{secret}</t></is></c>'
    workbook = xlsx(cell)
    agent = 'kind = "command"\ncommand = ["./agent.sh"]\nsecrets = ["TOKEN"]'
    lab.plan(writing({"a.xlsx": workbook}, {"b.txt": b"None."}), agent=agent, cases=1, repeats=1)
    lab.audit(status=None)
    for page in (sealed(lab).read_text(), lab.step("report", "--output", "-").out):
        assert "REDACTED:TOKEN" in page and secret not in page
        assert base64.b64encode(workbook).decode()[:200] not in page


@pytest.mark.parametrize(
    ("text", "titles", "rows"),
    [
        ("Budget\n\na,b\n1,2\n", ["Budget"], [["a", "b"], ["1", "2"]]),
        (
            "Costs, 2026\na;b\n1,5;2,5\n3,5;4\n",
            ["Costs, 2026"],
            [["a", "b"], ["1,5", "2,5"], ["3,5", "4"]],
        ),
        ("a\tb\nx, y, z\t2\n", [], [["a", "b"], ["x, y, z", "2"]]),
        ("name\nAna\nBo\n", [], [["name"], ["Ana"], ["Bo"]]),
    ],
)
def test_a_table_keeps_its_columns_under_a_title(text, titles, rows):
    *above, table = with_tree(ShownFile("t.csv", "csv", text=text)).tree
    assert [node.children[0] for node in above] == titles
    assert [[cell.children[0] for cell in row.children] for row in table.children] == rows
