"""The HTML report in a real browser."""

import json
import shlex

import pytest

from tests.support.browser import HOSTILE, SHOWN, opened, overflows
from tests.support.lab import KNOWS, USAGE


def sealed(lab):
    return lab.exp / "runs/main/decision/report.html"


def open_trial(page, name):
    page.get_by_label(f"{name}:").click()
    return page.locator("#trial")


def test_each_trial_opens_and_hostile_text_stays_text(lab, browser):
    lab.write("app/hostile.txt", HOSTILE)
    script = USAGE + "cat hostile.txt; test -d .agents && echo 7431 | tee '<i>.txt'; true"
    arms = '[arms.baseline]\n[arms."<img src=x>"]\nskills = ["skills/house-rules"]'
    case = 'workspace = "app"\ntags = ["<h1>"]\nchecks = [{ contains = "7431", name = "<h1>port" }]'
    lab.plan(script, arms=arms, case=case, top=f"claim = {json.dumps(HOSTILE)}")
    lab.audit()
    with opened(browser, sealed(lab), viewport={"width": 360, "height": 700}) as page:
        assert "</script><script>" in page.inner_text("main > header")
        assert page.locator("#grid button").count() == 8 and not overflows(page)
        trial = open_trial(page, "c2/<img src=x>/1")
        task, answer, command, partner, _ = trial.locator("pre").all_inner_texts()
        assert (task, answer, partner) == ("Which port, 2?", SHOWN + "7431\n", SHOWN)
        assert command == f"governor show -e {lab.exp} --run-id main -- 'c2/<img src=x>/1'"
        assert trial.locator("dd").all_inner_texts()[:3] == ["score 1", "100", "unknown"]
        assert trial.locator("li").all_inner_texts() == [
            "passed<h1>port",
            "added<i>.txt",
            "failed<h1>port",
        ]
        assert trial.locator(".diff .added").text_content() == "+7431"
        page.keyboard.press("ArrowLeft")
        assert trial.locator("h3").inner_text() == "c2/baseline/2"
        assert trial.locator("dd").first.inner_text() == "score 0"
        page.keyboard.press("Escape")
        assert trial.is_hidden()
    lab.governor(*shlex.split(command)[1:])


def test_the_plot_puts_effect_interval_and_margin_where_their_numbers_say(lab, browser):
    script = USAGE + 'grep -q "1?" && echo 7431\n' + KNOWS
    lab.plan(script, cases=3, repeats=3, tables="[decision]\nmargin = 0.25\nstop_early = false")
    arm = lab.audit()["arms"]["skill"]
    with opened(browser, sealed(lab)) as page:

        def value(bar, selector, attribute):
            script = f"e => e.{attribute}.baseVal.value / e.ownerSVGElement.clientWidth * 2 - 1"
            return pytest.approx(bar.locator(selector).evaluate(script), abs=0.005)

        bars = page.locator(".plot .bar").all()
        for bar, bounds in zip(bars, (arm["interval"], arm["new_cases"]), strict=True):
            assert [value(bar, ".interval", end) for end in ("x1", "x2")] == bounds
            assert (value(bar, "circle", "cx"), value(bar, ".margin", "x1")) == (2 / 3, 0.25)


def test_no_path_of_this_machine_and_no_hidden_file_is_quoted(lab):
    lab.write("hidden/check.sh", "echo the-secret-expectation; cat $0; exit 1\n")
    case = 'checks = [{ run = "sh check.sh", hidden = "hidden" }]'
    agent = f'kind = "command"\ncommand = ["{lab.folder}/agent.sh"]'
    script = (
        USAGE + 'echo "wrote $PWD/a.txt, see /api/v1"; pwd > a.txt; test -d .agents || ls $HOME/no'
    )
    lab.plan(script, case=case, agent=agent)
    lab.audit()
    html = sealed(lab).read_text()
    assert "wrote …/a.txt, see /api/v1" in html
    for text in (html, sealed(lab).with_name("decision.md").read_text()):
        assert "/tmp" not in text and str(lab.folder) not in text
        assert "secret-expectation" not in text


def test_an_export_that_withholds_still_has_a_report(lab, browser):
    lab.plan(USAGE + "echo private-$((6 * 7)) | tee out.txt\n" + KNOWS)
    lab.audit()
    assert "private-42" in sealed(lab).read_text()
    lab.step("export", "--output", "out", "--withhold", "workspaces", "--withhold", "transcripts")
    lab.governor("report", "-e", "out", "--output", "shared.html")
    assert "private-42" not in (lab.folder / "shared.html").read_text()
    with opened(browser, lab.folder / "shared.html") as page:
        assert "this export withholds" in page.inner_text("#proof")
        assert open_trial(page, "c1/skill/1").inner_text().count("not in this copy") == 4


def test_an_import_of_many_rows_stays_small_and_has_no_answers_to_show(lab, browser):
    rows = (
        f"c{case},{arm},{n},{'' if (case, n) == (7, 3) else (case + n) % 3 / 2},{n}"
        for case in range(100)
        for arm in ("baseline", "skill")
        for n in range(1, 11)
    )
    lab.write("rows.csv", "\n".join(["case,arm,repeat,score,tokens", *rows]))
    lab.governor("import", "rows.csv", "--output", "exp")
    lab.step("decide")
    assert sealed(lab).stat().st_size < 250_000
    with opened(browser, sealed(lab)) as page:
        assert "not preregistered" in page.inner_text("#decision")
        assert "c7/skill/3" in page.inner_text("#failures")
        assert page.locator("#grid .missing").count() == 2
        trial = open_trial(page, "c99/skill/10")
        assert trial.locator("dd").all_inner_texts()[:4] == [
            "score 0.5",
            "10",
            "unknown",
            "unknown",
        ]
        assert trial.locator("pre").count() == 0


def test_a_hundred_short_trials_make_a_small_page_and_long_answers_are_cut(lab):
    script = (
        USAGE + 'grep -q "10?" && yes long | head -c 200000\necho "seed $GOVERNOR_SEED"\n' + KNOWS
    )
    lab.plan(script, cases=10, repeats=5, tables="[decision]\nstop_early = false")
    lab.audit("--jobs", 4)
    html = sealed(lab).read_text()
    assert html.count("seed ") == 100 and "bytes in all]" in html
    assert len(html.encode()) < 200_000
