"""The order rules of review: packets, the judge's calls, and people's verdicts."""

from governor.model import records as r
from governor.model.cases import Stage
from governor.model.errors import EvidenceError
from governor.model.plan import JUDGE
from governor.state.advance import ReviewRecord, end_call, require
from governor.state.attempts import Attempts
from governor.state.controls import CONTROL
from governor.state.features import BLINDING
from governor.state.packets import SealedPacket, standing_of
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round, is_judged_singly


def advance_review(run: Run, record: ReviewRecord) -> None:
    """Change the run as the record says. Raise EvidenceError if it may not come here."""
    _require_blinding(run, record)
    if isinstance(record, r.PacketRecord):
        _add_packet(run, record)
    elif isinstance(record, r.ControlRecord):
        _end_control(run, record)
    else:
        _add_verdict(run, record)


def judge_attempts(run: Run) -> Attempts:
    """Return the attempts at a question that the judge has not been asked yet."""
    return Attempts(stages=(Stage(JUDGE),), retries=run.plan.budget.retries)


def attempts_to_ask(run: Run, subject: str) -> Attempts:
    """Return the attempts at a question that may be put to the judge now."""
    require(run.plan.judge is not None and _may_ask(run, subject), "no judge can start here")
    return run.judging.get(subject) or judge_attempts(run)


def _may_ask(run: Run, subject: str) -> bool:
    if subject.startswith(CONTROL):
        return not run.closed and any(subject == each.subject for each in run.unasked_controls)
    is_in_time = not run.closed if is_judged_by_round(run.plan) else run.closed
    return is_in_time and bool(run.packets) and run.decision is None


def _require_blinding(run: Run, record: ReviewRecord) -> None:
    """Refuse a record that lacks the field which `blinding/1` needs, or has it out of place."""
    if isinstance(record, r.CorrectionRecord):
        return
    if isinstance(record, r.PacketRecord):
        has_field = record.sources is not None
        is_needed = True
    else:
        has_field = record.reply_span is not None
        is_needed = record.call is not None and bool(record.items)
    if has_field and not (is_needed and BLINDING in record.features):
        raise ValueError(f"it has a field of {BLINDING} that it may not have, or does not list it")
    if is_needed and not has_field and BLINDING in (*run.record.features, *record.features):
        raise ValueError(f"it lacks the field that {BLINDING} requires")


def _add_packet(run: Run, record: r.PacketRecord) -> None:
    due = run.due
    if is_judged_by_round(run.plan):
        require(not run.closed and bool(due), "no packet can come here")
    else:
        require(run.close is not None and run.state == "closed", "no packet can come here")
    require(tuple(record.packets) == run.plan.reviewers, "not the plan's reviewers")
    packet = SealedPacket(
        record=record,
        number=len(run.packets),
        part=len(run.extensions),
        items=due,
        singly=is_judged_singly(run.plan),
    )
    run.packets.append(packet)
    run.covering |= dict.fromkeys(due, packet)
    run.rounds_in_packets = run.whole_rounds


def _end_control(run: Run, record: r.ControlRecord) -> None:
    subject = _subject_of(run, record.start)
    require(subject.startswith(CONTROL), f"record {record.start} launched no control")
    expected = [subject] if record.call.counts else []
    answered = [judgement.item for judgement in record.items]
    require(answered == expected, "not the control that was asked")
    end_call(run, record.start, record.call, None)
    run.controls.append(record)
    run.unreadable[record.start] = record.unreadable


def _add_verdict(run: Run, record: r.VerdictRecord | r.CorrectionRecord) -> None:
    sealed = _packet_answered(run, record.packet)
    if run.plan.review and run.plan.review.reviewers:
        require(sealed.packets.get(record.reviewer) == record.packet, "not this reviewer's packet")
    items = {judgement.item for judgement in record.items}
    require(len(items) == len(record.items), "it judges an item twice")
    is_judges_packet = record.packet == sealed.packets.get(JUDGE)
    if isinstance(record, r.VerdictRecord) and (record.start or record.call):
        if not (record.start and record.call):
            raise ValueError("a judge's verdict has both start and call")
        require(record.reviewer == JUDGE and is_judges_packet, "not the judge")
        asked = _subject_of(run, record.start).partition("/")[0]
        expected = {asked} if asked and record.call.counts else set()
        require(items == expected, "not the item that was asked")
        end_call(run, record.start, record.call, None)
        run.unreadable[record.start] = record.unreadable
    else:
        require(run.packet is sealed, "its packet is an old one")
        require(not is_judges_packet, "only the judge's calls answer its packet")
        _require_change_is_correction(run, record, items)
    run.verdicts.append(record)


def _require_change_is_correction(
    run: Run, record: r.VerdictRecord | r.CorrectionRecord, items: set[str]
) -> None:
    standing = standing_of(run, record.reviewer)
    if isinstance(record, r.VerdictRecord):
        require(items.isdisjoint(standing), "it changes a verdict without being a correction")
        return
    require(items <= standing.keys() and bool(record.reason.strip()), "it corrects nothing")
    require(all(map(standing.get, record.withdrawn)), "it withdraws no standing verdict")
    require(items.isdisjoint(record.withdrawn), "it both gives and withdraws a verdict")


def _packet_answered(run: Run, digest: str) -> r.PacketRecord:
    """Return the latest record that sealed the packet with this digest."""
    for sealed in reversed(run.packets):
        if digest in sealed.record.packets.values():
            return sealed.record
    raise EvidenceError("illegal-order", "it answers no packet of this run")


def _subject_of(run: Run, start: int) -> str:
    """Return what the call in flight with that `start` is about, or "" if there is none."""
    if start not in run.in_flight:
        return ""
    _, attempt = run.in_flight[start]
    return attempt.start.subject
