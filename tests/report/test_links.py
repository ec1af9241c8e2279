"""Every link and every printed command of each page works, from each kind of export."""

import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from pypdf import PdfReader

from governor.verifier.index import read_index
from tests.report.test_first_screen import FACTS, SEQUENTIAL, chat, write_skill  # noqa: F401
from tests.report.test_html import open_trial, sealed
from tests.support.browser import opened, overflows
from tests.support.lab import KNOWS, USAGE

WITHHOLDING = ("--withhold", "transcripts")
EXPORTS = {
    "whole copy": (),
    "partial #1": WITHHOLDING,
    "whole.zip": (),
    "partial.zip": WITHHOLDING,
}
LINKS = "[...document.querySelectorAll('a[href]:not([hidden])')].map((link) => link.href)"


def pages_from_each_export(lab):
    """The sealed pages of the experiment and its exports, and a page drawn from each."""
    for name, flags in EXPORTS.items():
        lab.step("export", "--output", name, *flags)
    for number, evidence in enumerate(("exp", *EXPORTS)):
        lab.governor("report", evidence, "--output", f"drawn/{number}.html")
    return sorted(lab.folder.rglob("*.html"))


def follow(browser, path):
    """Checks that each link leads somewhere. Returns the other pages linked, and the commands."""
    with opened(browser, path, viewport={"width": 320, "height": 600}) as page:
        assert not overflows(page)
        targets = []
        for link in map(urlsplit, page.evaluate(LINKS)):
            target = Path(unquote(link.path))
            assert link.scheme == "file" and target.is_file(), (path, link)
            if target != path:
                targets.append(target)
            elif not link.fragment.startswith("trial="):
                assert page.locator(f"#{link.fragment}").count() == 1
        if page.locator("#grid").count():
            page.locator("#grid button").first.click()
        return targets, page.locator(".command").all_text_contents()


def run_each(lab, commands):
    """A command that extends is given a copy, so that each starts from what its page saw."""
    for command in sorted(set(commands)):
        program, *words = shlex.split(command)
        assert program == "governor"
        if words[0] == "extend":
            folder = words[words.index("-e") + 1]
            shutil.copytree(folder, "kept", symlinks=True)
            assert lab.governor(*words, "--allow-live", status=None).status in (0, 3), command
            shutil.rmtree(folder)
            shutil.move("kept", folder)
        else:
            lab.governor(*words)


def test_a_runs_pages(lab, browser):
    lab.plan(cases=2, repeats=1, tables=SEQUENTIAL)
    assert lab.audit()["next"][0]["command"]
    pages = pages_from_each_export(lab)
    assert len(pages) == 7
    commands = []
    for path in pages:
        targets, printed = follow(browser, path)
        assert not targets and printed
        commands += printed
    extended = {shlex.split(each)[3] for each in commands if each.startswith("governor extend")}
    assert extended == {str(lab.exp), str(lab.folder / "whole copy")}
    run_each(lab, commands)


def test_a_sets_pages(lab, browser, chat):  # noqa: F811
    write_skill(lab, "skills/good", cases=FACTS[:2])
    lab.governor("audit", "skills", *chat, "--max-calls", 4, status=3)
    lab.governor("export", "-e", "exp/good", "--output", "good")
    commands = []
    tables = 0
    for path in pages_from_each_export(lab):
        targets, printed = follow(browser, path)
        commands += printed
        if path.name not in ("report.html", "good.html"):
            tables += 1
            assert len(targets) == 1
        elif path.name == "good.html" or path.is_relative_to(lab.exp):
            assert len(targets) == 1, "a skill's report links back"
    assert tables == 7 and any("extend" in command for command in commands)
    run_each(lab, commands)


def test_a_sets_page_says_who_what_and_when_and_its_links_lead_back(lab, browser, firefox, chat):  # noqa: F811
    write_skill(lab, "skills/good")
    write_skill(lab, "skills/wordy")
    lab.governor("audit", "skills", *chat)
    lab.step("export", "--output", "shared #1")
    table = lab.folder / "shared #1/index.html"
    with opened(browser, table) as page:
        header = page.inner_text("main")
        printed = " ".join(pages_of(page.pdf(), lab))
    for fact in ("SHA256:", "served", f"{read_index(lab.exp).latest.time:%Y-%m-%d}", "Next:"):
        assert fact in header
    assert printed.count("It helps") == 2 and "token limit" in printed

    with firefox.opened(table, width=320) as tab:
        assert not tab.evaluate("document.documentElement.scrollWidth > innerWidth")
        tab.click("a.skill")
        tab.inner_text("#grid")
        tab.click("#back")
        assert "wordy" in tab.inner_text("#skills")


def test_a_link_back_cannot_be_made_to_leave_the_machine(lab, browser):
    lab.plan()
    lab.audit()
    with opened(browser, sealed(lab)) as page:
        for hostile in ("javascript:alert(1)", "//example.test/x", "/\\example.test/x"):
            page.goto(f"{sealed(lab).as_uri()}?set={hostile}")
            address = page.evaluate("document.getElementById('back').href")
            assert address == "" or urlsplit(address)[:2] == ("file", "")


def pages_of(pdf, lab):
    pages = PdfReader(lab.write("printed.pdf", pdf)).pages
    return [" ".join(page.extract_text().split()) for page in pages]


def test_an_open_trial_is_printed_once_and_whole(lab, browser, firefox):
    lab.plan(USAGE + "seq 150; echo the-end\n" + KNOWS)
    lab.audit()
    with opened(browser, sealed(lab)) as page:
        open_trial(page, "c1/skill/1")
        in_chromium = pages_of(page.pdf(), lab)
    with firefox.opened(sealed(lab)) as tab:
        tab.click("#grid td:last-child button")
        in_firefox = pages_of(tab.print(), lab)
    for pages in (in_chromium, in_firefox):
        text = " ".join(pages)
        assert len(pages) > 1 and (text.count("Which port, 1?"), text.count("the-end")) == (1, 2)


@pytest.mark.parametrize(("goal", "margin"), [("not-worse", -0.5), ("better", 0.5)])
def test_the_plot_marks_the_margin_that_the_decision_rests_on(lab, goal, margin):
    lab.plan(cases=3, repeats=4, tables=SEQUENTIAL + f'goal = "{goal}"\nmargin = 0.5')
    lab.audit()
    plot = sealed(lab).read_text().partition('class="card plot"')[2]
    assert plot.count('<line class="margin"') == 1
    assert f'<line class="margin" x1="{50 + 50 * margin:.2f}%"' in plot
