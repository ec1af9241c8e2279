"""The manual's commands run as written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from governor.cli import governor
from tests.support.lab import ROOT
from tests.support.plans import read_plan

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

COMMANDS = {name: governor.get_command(None, name) for name in governor.list_commands(None)}


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [body for language, body in found if language in languages]


def pages_with(*languages):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, *languages)], ids=lambda page: page.name
    )


def succeeds(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, env=os.environ | {"PATH": path}, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-3000:]


@pytest.mark.slow
@pages_with("sh", "python")
def test_a_pages_shell_blocks_run_in_order_and_then_its_python(lab, scripted_engine, page):
    succeeds("bash", "-euxo", "pipefail", "-c", "".join(blocks(page, "sh")))
    succeeds(sys.executable, "-c", "".join(blocks(page, "python")))


@pages_with("shell", "yaml")
def test_commands_that_need_an_account_or_a_server_at_least_parse(page):
    text = "".join(blocks(page, "shell", "yaml")).replace("\\\n", "")
    lines = re.findall(r"^ *governor (.*?)(?: >>? .*)?$", text, re.MULTILINE)
    assert lines
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        command = COMMANDS[name]
        assert not command.make_context(name, words, click.Context(governor)).args


def test_the_whole_plan_in_the_manual_is_valid(lab):
    plan = read_plan(lab.write("plan.toml", blocks(ROOT / "docs/plan.md", "toml")[0]))
    assert (plan.rule, plan.treatments) == ("interval/2", ["skill"])


def test_every_link_leads_to_a_file_and_the_readme_lists_every_page():
    linked = {
        page: [
            (page.parent / target).resolve()
            for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
        ]
        for page in PAGES
    }
    assert [str(t) for targets in linked.values() for t in targets if not t.exists()] == []
    assert set(PAGES[1:]) <= set(linked[PAGES[0]])


def test_every_link_into_a_page_finds_its_heading():
    pages = [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("spec/*.md")]
    sections = {
        page: {
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        }
        for page in pages
    }
    lost = [
        f"{page.name}: {target}#{section}"
        for page in pages
        for target, section in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
        if section not in sections[(page.parent / (target or page.name)).resolve()]
    ]
    assert lost == []


def test_every_command_and_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    words = {
        word
        for name, command in COMMANDS.items()
        for word in (
            f"governor {name}",
            *(p.opts[0] for p in command.params if p.opts[0][0] == "-"),
        )
    }
    assert sorted(word for word in words if word not in manual) == []


def test_help_lists_each_command_once_under_a_job(lab):
    shown = lab.governor("--help").out
    jobs = shown[shown.index("Audit a skill:") :]
    assert sorted(re.findall(r"^  (\S+)", jobs, re.MULTILINE)) == sorted(COMMANDS)
    assert "..." not in jobs
