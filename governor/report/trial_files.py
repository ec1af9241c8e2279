"""The files that the report draws beside a trial's diff. The more trials, the less each gets."""

from msgspec.structs import replace

from governor.model import limits
from governor.model.packet import ShownFile
from governor.model.plan import Review
from governor.packets.diffs import own_paths
from governor.packets.file_kinds import DOCUMENTS, TEXTS
from governor.packets.shown_files import chosen_files, conversion_key, copies_of
from governor.report.document_text import DocumentText
from governor.report.paths import quotable
from governor.report.view import View
from governor.review.drawing import DrawnFile, drawn
from governor.seal.tree import Node, read_node
from governor.state.attempts import Trial

_TEXT_BYTES = 2_000_000
_COPY_BYTES = 16 * limits.MIB
_MOST_TEXT_BYTES = 100_000
_MOST_FILES = 20


class TrialFiles:
    def __init__(self, view: View) -> None:
        self._objects, self._run = view.objects, view.run
        self._count = (
            sum(t.before != t.after or bool(t.case.outputs) for t in view.run.trials.values()) or 1
        )
        self._own: tuple[bytes, ...] | None = None
        self._renditions: Node = {}
        self._documents = DocumentText(view.objects, _MOST_TEXT_BYTES)
        for sealed in view.run.packets:
            if (tree := sealed.record.renditions) and tree in view.objects:
                self._renditions |= read_node(view.objects, tree)

    def of(self, trial: Trial) -> list[DrawnFile]:
        """Plain text that the case does not name is left to the diff."""
        if self._own is None:
            self._own = own_paths(self._objects, self._run.frozen)
        chosen = chosen_files(self._objects, trial, self._own)[0]
        chosen = [file for file in chosen if trial.case.outputs or file.media != "text"][
            :_MOST_FILES
        ]
        limit, room = min(_MOST_TEXT_BYTES, _TEXT_BYTES // self._count), _COPY_BYTES // self._count
        views = (self._run.plan.review or Review()).views
        made = copies_of(
            self._objects, self._renditions, trial, chosen, views, text_bytes=limit, copy_bytes=room
        )
        copies = [copy.file for copy in made]
        unread = [
            at
            for at, file in enumerate(chosen)
            if file.media in DOCUMENTS and conversion_key(file) not in self._renditions
        ]
        for at in unread:
            copies[at] = self._documents.added_to(copies[at], chosen[at], limit // len(unread))
        return [drawn(_quoted(copy)) for copy in copies]


def _quoted(file: ShownFile) -> ShownFile:
    views = (view for view in file.views if view.text or view.pictures or view.problem)
    return replace(
        file,
        text=file.text and quotable(file.text),
        data=None if file.media in TEXTS else file.data,
        views=tuple(replace(view, text=quotable(view.text)) for view in views),
    )
