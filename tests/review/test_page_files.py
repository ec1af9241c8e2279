"""The page on packets that are made by hand: files, names, keys and invisible marks."""

import base64
import json
import shlex
import socket
from contextlib import suppress

import pytest

from governor.model.packet import Item, Output, Packet, Picture, ShownFile, ShownView
from governor.review import sheets
from governor.review.page import review_page
from tests.support.browser import HOSTILE, opened, overflows
from tests.support.lab import wait_for

DIGEST = "blake3:" + "ab" * 32
PIXEL = base64.b64decode("R0lGODlhAQABAIAAAP8AAAAAACwAAAAAAQABAAACAkQBADs=")
VISIBLE = "\U0001f469\u200d\U0001f4bb \u2764\ufe0f \u0645\u06cc\u200c\u0631\u0648\u0645"
MARKED = f"10\u200f - 20 a\u200db\u061c\u00ad\U000e0041\n\u05e9\u05dc\u05d5\u05dd!\n{VISIBLE}"


def packet_with(*outputs, items=3, **changes):
    labelled = dict(zip("AB", outputs or [Output("one"), Output("two")], strict=True))
    fields = {"reviewer": "ana", "asks": "preference", "dimensions": (), "scale": (0, 4)} | changes
    every = tuple(Item(f"i{number}", "Do it.", labelled) for number in range(items))
    return Packet(format=1, rubric="", flags=(), items=every, **{"screen": False} | fields)


def written(folder, packet):
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / "review.html").write_bytes(review_page(packet, DIGEST))
    return path


def files_of(origin):
    """`origin` is where the files point for all that they would fetch."""
    html = (
        f'<link rel=preconnect href="{origin}"><link rel=stylesheet href="../site/a b.css">'
        f'<meta http-equiv=refresh content="0;{origin}"><h2>Shop\u200f</h2><img src="/dot.gif">'
        f'<img src="{origin}/a.png"><a href="{origin}">go</a><iframe src="{origin}"></iframe>'
        "<script>top.owned = document.body.textContent = 1</script>"
    )
    markdown = (
        f"# Title\n\n**bold** [link]({origin}) ![far]({origin}) ![near](dot.gif)\n\n{HOSTILE}"
    )
    wide = ";".join(f"column{number}" for number in range(14))
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="top.owned=1"/>'
    grid = "## Sheet S\n|  | A | B |\n| 1 | =SUM(B:B) | a \\| b |\nComment on A1: Why?\n"
    view = ShownView("sheet", "A1: 3", (Picture("image/gif", PIXEL),))
    return (
        ShownFile("notes.md", "markdown", 900_000, text=markdown, cut=True),
        ShownFile("t.csv", "csv", 200, text=f'\ufeff{wide}\r\n"a;b";1,5' + ";x" * 12),
        ShownFile("site/index.html", "html", 300, text=html),
        ShownFile("site/a b.css", "text", 30, text="h2 { color: rgb(1, 2, 3) }"),
        ShownFile("dot.gif", "image", len(PIXEL), mime="image/gif", data=PIXEL),
        ShownFile("logo.svg", "svg", len(svg), text=svg),
        ShownFile("sum.xlsx", "xlsx", 3, text=grid, data=b"PK\xff", views=(view,)),
        ShownFile("gone.pdf", "pdf", written=False),
    )


@pytest.fixture
def origin():
    """The address of a socket of this test. Nothing may connect to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        server.setblocking(False)
        with suppress(BlockingIOError):
            pytest.fail(f"the page connected: {server.accept()}")


def with_files(origin, **changes):
    work = Output(MARKED, shown=files_of(origin), actions=("Bash: git log",))
    return packet_with(work, Output("two"), **changes)


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    return json.loads(download.value.path().read_text())


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    return page.locator(".choices [aria-pressed=true]").all_inner_texts()


def test_files_are_drawn_with_their_source_and_fetch_nothing(tmp_path, browser, origin):
    path = written(tmp_path, with_files(origin))
    with opened(browser, path, viewport={"width": 360, "height": 700}) as page:
        page.wait_for_selector(".file")
        notes, table, site, _, dot, logo, sheet, gone = page.locator(".file").all()
        assert notes.locator(".h1, strong").all_inner_texts() == ["Title", "bold"]
        assert "only its start" in notes.inner_text() and "<h1>forged" in notes.inner_text()
        notes.get_by_role("button", name="Source").click()
        assert "**bold**" in notes.inner_text() and not notes.locator("strong").is_visible()
        assert table.locator("td").all_inner_texts()[:2] == ["a;b", "1,5"]
        table.locator(".sign").wait_for()

        frame = site.locator("iframe").content_frame
        assert site.locator("iframe").get_attribute("sandbox") == ""
        assert frame.locator("h2").inner_text() == "Shop\\u200f"
        assert frame.locator("h2").evaluate("h => getComputedStyle(h).color") == "rgb(1, 2, 3)"
        frame.get_by_text("go").click()
        for owner, width in ((notes, 1), (frame, 1), (dot, 1), (logo, 9), (sheet, 1)):
            assert owner.locator("img").first.evaluate("image => image.naturalWidth") == width

        assert "=SUM(B:B)" in sheet.inner_text() and "A1: 3" in sheet.inner_text()
        with page.expect_download() as download:
            sheet.get_by_text("Download sum.xlsx").click()
        assert download.value.path().read_bytes() == b"PK\xff"
        for owner, file in ((site, files_of(origin)[2]), (logo, files_of(origin)[5])):
            with page.expect_download() as download:
                owner.locator(".offer").click()
            assert download.value.path().read_text() == file.text
        assert "start" in notes.locator(".offer").inner_text() and len(page.context.pages) == 1
        assert sheet.locator(".grid th").all_inner_texts() == ["", "A", "B", "1"]
        assert sheet.locator(".grid td").all_inner_texts() == ["=SUM(B:B)", "a | b"]
        assert "never wrote" in gone.inner_text() and page.inner_text(".actions") == "Bash: git log"
        assert not overflows(page)
        page.emulate_media(media="print")
        assert "column13" in table.locator(".source").inner_text()
        assert table.locator(".source").is_visible() and not table.locator("table").is_visible()


def test_invisible_marks_are_spelled_out_and_hebrew_starts_at_the_right(tmp_path, browser):
    packet = packet_with(Output(MARKED), Output("two"))
    with opened(browser, written(tmp_path, packet)) as page:
        first, _, last = page.locator(".work pre").first.inner_text().split("\n")
        assert (first, last) == ("10\\u200f - 20 a\\u200db\\u061c\\u00ad\\U000e0041", VISIBLE)
        letter, mark = page.locator(".work pre").first.evaluate("""pre => [1, 5].map((at) => {
            const range = new Range();
            range.setStart(pre.lastChild, at), range.setEnd(pre.lastChild, at + 1);
            return range.getBoundingClientRect().left - pre.getBoundingClientRect().left;
        })""")
        assert letter > mark > 300
    text = sheets.markdown(packet, DIGEST).decode()
    assert "10\\u200f - 20 a\\u200db\\u061c\\xad\\U000e0041" in text and VISIBLE in text


def test_packet_md_says_what_text_can_of_the_files():
    text = sheets.markdown(with_files("https://example.org"), DIGEST).decode()
    for part in (
        "=SUM(B:B)",
        "A1: 3",
        "only its start",
        "gone.pdf: the agent never",
        "1. Bash: git",
    ):
        assert part in text


def test_each_name_has_its_own_draft_and_a_saved_answer_can_be_withdrawn(tmp_path, browser):
    experiment = tmp_path / "it's here"
    path = written(experiment / "runs/main/grader", packet_with(reviewer="reviewer", items=2))
    with opened(browser, path) as page:
        page.wait_for_selector("#welcome")
        press(page, " ", "Enter")
        assert "name first" in page.inner_text("#message") and not page.is_visible("#save")
        assert press(page, *"Bat", "Enter", "b", "Enter", "a") == ["A is better"]
        assert [item["winner"] for item in saved(page)["items"]] == ["B>A", "A>B"]
        words = shlex.split(page.inner_text("#message code"))
        assert words[:-1] == [
            *("governor", "decide", "-e", str(experiment), "--run-id", "main", "--verdict")
        ]
        page.reload()
        page.wait_for_selector("#welcome")
        assert press(page, *"Cy", "Enter") == [] and page.inner_text("#name") == "Cy"
        assert page.inner_text("#count") == "0 of 2 done"
        page.click("#switch")
        assert press(page, *"BAT", "Enter") == ["A is better"]
        page.get_by_role("button", name="A is better").click()
        file = saved(page)
        assert (file["reviewer"], len(file["items"]), file["withdrawn"]) == ("Bat", 1, ["i1"])


def test_no_key_changes_an_answer_by_surprise(tmp_path, browser):
    long = Output("line\n" * 500)
    with opened(browser, written(tmp_path, packet_with(long, long))) as page:
        page.get_by_role("button", name="A is better").focus()
        assert press(page, "b", "Enter", "ArrowLeft") == ["B is better"]
        page.get_by_role("button", name="Tie").click()
        assert press(page, " ") == ["Tie"]
        page.get_by_role("button", name="A is better").focus()
        assert press(page, "Enter", "Enter", "ArrowLeft") == ["A is better"]
        page.focus("#jump")
        press(page, *"Item 3", "t", "b", "Escape")
        assert page.inner_text("#count") == "1 of 3 done"
        assert press(page, "u") == ["Tie"] and press(page, "Control+z") == ["B is better"]
        press(page, *["PageDown"] * 3)
        left, right = page.locator(".work").evaluate_all("all => all.map((p) => p.scrollTop)")
        assert left == right > 0


@pytest.mark.parametrize(
    ("scale", "keys", "scores"),
    [
        ((0, 10), ["1", "0", "1", "5", "1", "Enter"], (10, 1)),
        ((-2, 2), ["-", "2", "7", "2"], (-2, 2)),
        ((0, 10), [*"7.5", "Enter", *"1,25"], (7.5, 1.25)),
        ((0, 4), [*"7.2", "Enter", *"4.5", "Enter", *"-1", "Escape", *".5", " ", "3"], (0.5, 3)),
        ((-2, 2), [*"-0.5", "Enter", "2"], (-0.5, 2)),
        ((0, 100), [*"72,5", "ArrowDown", "Enter", *"100", "Enter"], (72.5, 100)),
    ],
)
def test_any_scale_can_be_typed(tmp_path, browser, scale, keys, scores):
    packet = packet_with(asks="rubric", dimensions=("right",), scale=scale)
    with opened(browser, written(tmp_path, packet)) as page:
        page.wait_for_selector(".output")
        press(page, *keys)
        (item,) = saved(page)["items"]
        assert tuple(item["scores"][label]["right"] for label in "AB") == scores


@pytest.mark.parametrize("between", [[], ["Enter"], ["Escape", "Enter"]])
def test_the_scope_is_typed_into_its_field(tmp_path, browser, between):
    with opened(browser, written(tmp_path, packet_with(items=1, screen=True))) as page:
        page.wait_for_selector(".output")
        press(page, "b", "y", *between, *"about taxes")
        with page.expect_download() as download:
            press(page, "Enter")
        (item,) = json.loads(download.value.path().read_text())["items"]
        assert (item["winner"], item["supported_scope"]) == ("B>A", "about taxes")


def test_nothing_overflows_a_narrow_phone(tmp_path, browser, origin):
    packet = with_files(origin, reviewer="reviewer", items=120, dimensions=("W" * 40,))
    path = written(tmp_path / ("long" * 20) / "runs/main/grader", packet)
    with opened(browser, path, viewport={"width": 320, "height": 600}) as page:
        page.fill("#reviewer", "W" * 100)
        assert not overflows(page)
        press(page, "Enter", "a")
        page.click("#withdraw")
        saved(page)
        assert page.is_visible("#reason") and not overflows(page)
        page.click("#switch")
        assert not overflows(page)


def test_scores_scope_and_withdrawal_in_firefox(tmp_path, firefox):
    packet = packet_with(items=1, screen=True, dimensions=("right",), scale=(0, 10), reviewer="bo")
    with firefox.opened(written(tmp_path / "runs/main/grader", packet), 320) as page:
        page.inner_text(".output")
        page.press(*"7.5", "b", "y", "Enter", *"at bat", "Enter")
        (file,) = wait_for(
            lambda: [f for f in page.downloads.glob("verdict-bo-*.json") if f.read_text()]
        )
        (item,) = json.loads(file.read_text())["items"]
        assert (item["winner"], item["supported_scope"]) == ("B>A", "at bat")
        assert item["scores"] == {"A": {"right": 7.5}, "B": {}}
        assert page.inner_text(".marks [aria-pressed=true]") == "7.5"
        page.click("#withdraw")
        page.click("#save")
        assert "--reason" in page.inner_text("#message code") and not overflows(page)


def test_a_review_in_firefox(tmp_path, firefox, origin):
    with firefox.opened(written(tmp_path, with_files(origin, reviewer="reviewer")), 400) as page:
        page.click("#reviewer")
        page.press(*"ana", "Enter", "a", "b", "Enter", "t", "u")
        assert page.inner_text("#count") == "1 of 3 done"
        assert page.inner_text(".work pre").startswith("10\\u200f - 20")
        assert "scroll sideways" in page.inner_text(".wider .sign")
        wait_for(lambda: page.evaluate("[...document.images].every((image) => image.naturalWidth)"))
        assert not overflows(page)
        page.press("Control+s")
        file = wait_for(
            lambda: [f for f in page.downloads.glob("verdict-ana-*.json") if f.read_text()]
        )
        assert json.loads(file[0].read_text())["items"][0]["winner"] == "B>A"
