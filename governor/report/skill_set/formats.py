"""A set's table in each format, through the renderers that a single run uses."""

from collections.abc import Callable

from governor.model.skill_set import TABLES
from governor.report.html import Whereabouts, as_html
from governor.report.junit import as_junit
from governor.report.markdown import as_markdown
from governor.report.skill_set.build import set_document
from governor.report.skill_set.rows import SkillTable
from governor.report.terminal import as_text


def text_lines(table: SkillTable) -> list[str]:
    """Return the brief table for the terminal."""
    return as_text(set_document(table, is_brief=True)).splitlines()


def _markdown(table: SkillTable) -> bytes:
    return as_markdown(set_document(table))


def _junit(table: SkillTable) -> bytes:
    return as_junit(set_document(table))


def _sealed_page(table: SkillTable) -> bytes:
    """Return the page for the set's own folder."""
    links = {name: row.report for name, row in table.skills.items() if row.report}
    whereabouts = Whereabouts(evidence=".", sealed_as=f"/{TABLES['html']}")
    return as_html(set_document(table, links=links), whereabouts)


RENDERERS: dict[str, Callable[[SkillTable], bytes]] = {
    "markdown": _markdown,
    "html": _sealed_page,
    "junit": _junit,
}
