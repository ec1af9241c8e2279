"""For `soundness/1`: the doubtful pairs of two arms that are meant to have different models."""

from governor.decision.served import answers_to, same_model
from governor.state.run import Run
from governor.state.schedule import Slot


def model_mismatches(run: Run, arm: str, other: str) -> list[Slot]:
    """The arm's slots in which a side was not served by its own arm's model.

    A server may know a model by another name than the plan's. That name passes if it served all
    of the arm's calls, and is neither what the other arm names nor what served the other side.
    """
    planned = {name: run.plan.agent_of(name).model for name in (arm, other)}
    trials = [trial for trial in run.trials.values() if trial.slot.arm in planned]
    own = {t.slot: {call.model for call in t.work if call.model} for t in trials}
    ever = {name: {m for slot in own if slot.arm == name for m in own[slot]} for name in planned}
    consumers = {
        t.slot: {
            c.model for c, s in zip(t.counted, t.stages, strict=False) if s.is_fresh and c.model
        }
        for t in trials
    }

    def strays(side: Slot, across: Slot) -> bool:
        unlike = {*own.get(across, ())} if planned[side.arm] else set()
        return any(
            answers_to(model, planned[across.arm])
            or any(same_model(model, theirs) for theirs in unlike)
            or not all(same_model(model, each) for each in ever[side.arm])
            for model in own.get(side, ())
            if not answers_to(model, planned[side.arm])
        )

    def is_doubtful(ours: Slot, theirs: Slot) -> bool:
        read_alike = all(
            same_model(a, b) for a in consumers[ours] for b in consumers.get(theirs, ())
        )
        return strays(ours, theirs) or strays(theirs, ours) or not read_alike

    return [s for s in own if s.arm == arm and is_doubtful(s, s._replace(arm=other))]
