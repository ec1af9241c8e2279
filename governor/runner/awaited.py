"""What a closed run's review still waits for."""

import shlex

from governor.decision.questions import questions_of
from governor.model.plan import JUDGE
from governor.model.text import counted
from governor.runner.judging import folder_of
from governor.state.packets import answered_by
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round
from governor.verifier.experiment import Experiment
from governor.verifier.packets import packet_of


def awaited(experiment: Experiment, run: Run) -> list[str]:
    """Return each thing that the review still waits for, with the command that supplies it."""
    flags = experiment.flags(run)
    if is_judged_by_round(run.plan):  # A round that was not judged to its end is not read.
        return []
    if run.packet is None:
        return [f"no packet has been made: run `governor blind {flags}`"]
    lines = []
    for reviewer, digest in run.packet.packets.items():
        packet = packet_of(experiment, digest)
        if reviewer == JUDGE:
            questions = questions_of(packet, run.packets[-1].singly)
            left = sum(not run.has_asked(question.subject) for question in questions)
            line = f"the judge has {counted(left, 'call')} to make: run `governor judge {flags}`"
        else:
            answered = set[str]().union(*answered_by(run, digest).values())
            left = sum(item.id not in answered for item in packet.items)
            folder = experiment.folder / folder_of(run, len(run.packets) - 1, reviewer)
            line = (
                f"{reviewer} has {counted(left, 'item')} to judge: open it with "
                f"`governor review {shlex.quote(str(folder))}`, and pass the saved file to "
                f"`governor decide {flags} --verdict`"
            )
        if left:
            lines.append(line)
    return lines
