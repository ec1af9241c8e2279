"""The work that a review did not see, and the scores that are missing for it."""

from collections import Counter
from collections.abc import Iterator

from governor.model import limits
from governor.model.codec import decode
from governor.model.messages import some
from governor.model.packet import Packet
from governor.model.plan import JUDGE
from governor.model.records import VerdictRecord
from governor.model.review import Judgement
from governor.model.text import counted, one_line
from governor.packets.diffs import work
from governor.packets.judge_sight import not_shown, sight_of
from governor.report.view import View, once_per_view
from governor.seal.tree import FILE, FOLDER, lookup, shown
from governor.state.attempts import Trial
from governor.state.schedule import Slot

REMEDY = (
    "Let the judge see that work: add a view under [review] that turns it into a short text, or "
    "use a judge that reads such files. Then run again."
)


@once_per_view
def unseen_outputs(view: View) -> dict[Slot, tuple[str, str]]:
    """Return the trials that the judge answered on and gave no score, with their item and label."""
    outputs = {}
    for (case, repeat), by_reviewer in view.rows.reviews.readings.items():
        for judgement, labels in by_reviewer.get(JUDGE, ()):
            for arm, label in labels.items():
                if _is_unscored(view, judgement, label):
                    outputs[Slot(case, arm, repeat)] = judgement.item, label
    return outputs


def unseen_caution(view: View) -> str | None:
    """Return one sentence on how many scores this cost each arm, and on what was not seen."""
    outputs = unseen_outputs(view)
    if not outputs:
        return None
    counts = Counter(slot.arm for slot in outputs)
    by_arm = ", ".join(f"{arm} {counts[arm]:,}" for arm in view.run.plan.arms)
    caution = (
        f"The judge could not see what it was asked about in {counted(len(outputs), 'output')} "
        f"({by_arm}), so its score is missing there."
    )
    names = _unseen_names(view)
    return f"{caution} It got none or only part of: {some(names)}." if names else caution


def skill_folder_caution(view: View) -> str | None:
    """Name the files that agents wrote in a skill's own folder, which a packet leaves out."""
    if not view.run.packets:
        return None
    written = [list(_written_in_skills(view, trial)) for trial in view.run.trials.values()]
    paths = sorted({one_line(path, 80) for paths in written for path in paths})
    if not paths:
        return None
    return (
        f"In {counted(sum(map(bool, written)), 'trial')}, the agent wrote in a skill's own folder, "
        f"which reviewers do not see: {some(paths)}."
    )


def _written_in_skills(view: View, trial: Trial) -> Iterator[str]:
    objects = view.objects
    trees = [tree for tree in (trial.before, trial.after) if tree and tree in objects]
    if len(set(trees)) < 2:
        return
    for skill in view.run.frozen.skills(trial.slot.arm):
        home = f"{view.run.plan.agent.skills_folder}/{skill.name}"
        old, new = (lookup(objects, tree, home) for tree in trees)
        if not (old and new and old.kind == new.kind == FOLDER):
            continue
        for name, _, entry in work(objects, old.digest, new.digest, ()):
            path = f"{home}/{shown(name)}"
            if entry and entry.kind == FILE and path not in trial.case.outputs:
                yield path


def is_held_up(view: View, arm: str) -> bool:
    """Return whether an unresolved arm lost a quarter of its pairs to unseen work.

    More rounds would lose as many.
    """
    result = view.result.arms[arm]
    sides = (arm, view.run.plan.decision.baseline)
    pairs = {(slot.case, slot.repeat) for slot in unseen_outputs(view) if slot.arm in sides}
    return result.decision == "unresolved" and bool(pairs) and 4 * len(pairs) >= result.pairs


def _is_unscored(view: View, judgement: Judgement, label: str) -> bool:
    score = view.run.plan.decision.score
    if score == "checklist":
        return None in judgement.checklist.get(label, {}).values()
    if score == "rubric":
        return label not in judgement.scores
    return judgement.winner is None


def _unseen_names(view: View) -> list[str]:
    """Return the files and parts that those outputs' packets did not show whole, commonest first."""
    run = view.run
    calls = [each.call for each in run.verdicts if isinstance(each, VerdictRecord) and each.call]
    sight = "text" if any(call.pictures_refused for call in calls) else sight_of(run.plan.judge)
    places = set(unseen_outputs(view).values())
    names = Counter[str]()
    for sealed in run.packets:
        digest = sealed.record.packets[JUDGE]
        if digest not in view.objects:
            continue
        for item in decode(view.objects.read(digest, limits.PACKET_BYTES), Packet).items:
            for label, output in item.outputs.items():
                if (item.id, label) in places:
                    names.update(not_shown(output, sight))
    return [one_line(name, 80) for name in sorted(names, key=lambda name: (-names[name], name))]
