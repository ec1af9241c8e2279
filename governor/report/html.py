"""Renders a document as one page that loads nothing."""

import msgspec

from governor.model.layout import INDEX
from governor.model.skill_set import TABLES
from governor.report.build import whole_document
from governor.report.chart import Axis, Chart
from governor.report.document import Document, Grid
from governor.report.trial_details import TrialData, trial_data
from governor.report.view import View
from governor.report.wording import plain, points, span
from governor.review.standalone import standalone


class Whereabouts(msgspec.Struct, frozen=True):
    """How a page finds the files around it, although it holds no path of the machine.

    `evidence` leads from the page's folder to the experiment, and `set_page` to the page of the
    skill's set. A sealed page can be copied anywhere, so it goes by each only while its own address
    ends in `sealed_as` and `sealed_in_set_as`. `has_commands` is false where no command can open
    the evidence.
    """

    evidence: str | None = None
    sealed_as: str = ""
    set_page: str | None = None
    sealed_in_set_as: str = ""
    has_commands: bool = True


class _PageData(msgspec.Struct):
    whereabouts: Whereabouts
    trials: TrialData | None


def html_report(view: View, whereabouts: Whereabouts | None = None) -> bytes:
    """Return a run's report as a page. By default it is the one that is sealed with the run."""
    document = whole_document(view)
    grid = next(block for block in document.blocks if isinstance(block, Grid))
    return as_html(document, whereabouts or _as_sealed(view), trial_data(view, grid))


def as_html(document: Document, whereabouts: Whereabouts, trials: TrialData | None = None) -> bytes:
    """Return the document as a page. `trials` is what the squares of its grid open."""
    return standalone(
        "governor.report",
        "report",
        _PageData(whereabouts, trials),
        report=document,
        kind_of=lambda block: type(block).__name__,
        axis_of=Axis.of,
        chart_of=Chart,
        plain=plain,
        points=points,
        span=span,
    )


def _as_sealed(view: View) -> Whereabouts:
    path = f"/{view.run.decision_folder}/report.html"
    sealed = Whereabouts(evidence="../../..", sealed_as=path)
    folder = view.folder.resolve()
    if not (folder.parent / INDEX).is_dir():
        return sealed
    return msgspec.structs.replace(
        sealed,
        set_page=f"../../../../{TABLES['html']}",
        sealed_in_set_as=f"/{folder.parent.name}/{folder.name}{path}",
    )
