"""The files that the report draws beside a trial's diff. The more trials, the less each gets."""

from functools import cached_property

from msgspec.structs import replace

from governor.model import limits
from governor.model.packet import ShownFile
from governor.model.plan import Review
from governor.packets.diffs import own_paths
from governor.packets.file_kinds import TEXTS
from governor.packets.shown_files import chosen_files, conversion_key, copies_of
from governor.report.document_text import DocumentText
from governor.report.paths import quotable
from governor.report.view import View
from governor.review.drawing import PageFile, with_tree
from governor.seal.tree import Node, read_node
from governor.state.attempts import Trial

_TEXT_BYTES = 2_000_000
_COPY_BYTES = 16 * limits.MIB
_MOST_TEXT_BYTES = 100_000
_MOST_FILES = 20


class TrialFiles:
    """Copies the files that a run's trials left, within the page's limits."""

    def __init__(self, view: View) -> None:
        self._objects = view.objects
        self._run = view.run
        self._documents = DocumentText(view.objects, view.run.frozen, _MOST_TEXT_BYTES)
        trials = view.run.trials.values()
        with_files = sum(
            trial.before != trial.after or bool(trial.case.outputs) for trial in trials
        )
        self._text_bytes = min(_MOST_TEXT_BYTES, _TEXT_BYTES // max(with_files, 1))
        self._copy_bytes = _COPY_BYTES // max(with_files, 1)
        self._renditions: Node = {}
        for sealed in view.run.packets:
            tree = sealed.record.renditions
            if tree and tree in view.objects:
                self._renditions |= read_node(view.objects, tree)

    def of(self, trial: Trial) -> list[PageFile]:
        """Return the trial's files. Plain text that the case does not name is left to the diff."""
        chosen, _ = chosen_files(self._objects, trial, self._arms_paths)
        if not trial.case.outputs:
            chosen = [file for file in chosen if file.media != "text" or file.fault]
        chosen = chosen[:_MOST_FILES]
        copies = copies_of(
            self._objects,
            self._renditions,
            trial,
            chosen,
            (self._run.plan.review or Review()).views,
            text_bytes=self._text_bytes,
            copy_bytes=self._copy_bytes,
        )
        files = [copy.file for copy in copies]
        unconverted = [
            place
            for place, file in enumerate(chosen)
            if file.is_converted and conversion_key(file) not in self._renditions
        ]
        for place in unconverted:
            limit = self._text_bytes // len(unconverted)
            files[place] = self._documents.added_to(files[place], chosen[place], limit)
        return [with_tree(_quotable_file(file)) for file in files]

    @cached_property
    def _arms_paths(self) -> tuple[bytes, ...]:
        """Where the arms' own skills and files were put. An import has no such thing to read."""
        return own_paths(self._objects, self._run.frozen)


def _quotable_file(file: ShownFile) -> ShownFile:
    """Return the file without its empty views, and without the path of its trial's folder."""
    views = (view for view in file.views if view.text or view.pictures or view.problem)
    return replace(
        file,
        text=file.text and quotable(file.text),
        data=None if file.media in TEXTS else file.data,
        views=tuple(replace(view, text=quotable(view.text)) for view in views),
    )
