"""Applies one record to a run that is open already, by the order rules that `fold.py` lists."""

from governor.analysis.rules import RULES
from governor.model import records as r
from governor.model.calls import Call
from governor.model.cases import Stage
from governor.model.errors import EvidenceError, ProblemKind
from governor.model.plan import JUDGE, Plan
from governor.seal.digests import digest_of
from governor.seal.sshsig import SshKey
from governor.state.approvals import approver_of, missing_approval, named_approvers, set_of
from governor.state.attempts import Attempt, Attempts, Trial
from governor.state.blinding import require_blinding
from governor.state.controls import CONTROL
from governor.state.extension import extend, extended, obstacle_to_extending
from governor.state.features import (
    BLINDING,
    RAISED_LIMITS,
    SET_LIMITS,
    SSHSIG,
    UNWITNESSED,
    features_of,
)
from governor.state.packets import SealedPacket
from governor.state.roles import is_portable, may_sign
from governor.state.run import Run
from governor.state.schedule import is_judged_by_round, is_judged_singly, planned_looks
from governor.state.standing import standing_of


def advance(run: Run, record: r.Record, head: str) -> None:
    whose = "the plan's runner" if run.runner else "the run's key"
    require(may_sign(run, record), f"not signed by {whose}", "signature")
    if run.runner and not isinstance(record, r.ApprovalRecord | r.AcceptanceRecord):
        require(run.acceptance is not None, "the runner has not accepted the run")
    expected = format_in(run, record)
    require(record.format == expected, f"it should be of format {expected}", "malformed")
    require_blinding(run, record)
    match record:
        case r.ApprovalRecord():
            _approve(run, record)
        case r.AcceptanceRecord():
            _accept(run, record)
        case r.StartRecord():
            _start(run, record)
        case r.TrialRecord():
            _end(run, record.start, record.call, record.trial)
            if not record.call.unspent:
                run.first_result = min(run.first_result, record.seq)
        case r.RestartRecord():
            trial = _trial(run, record.trial)
            require(run.format > 1, "format 1 has no such record", "malformed")
            require(trial.awaits_checks, f"{trial.id} is unfinished, or was scored before")
            trial.restarts += 1
        case r.ScoreRecord():
            trial = _trial(run, record.trial)
            require(trial.awaits_checks, f"{trial.id} is unfinished, or was scored before")
            require(len(record.scored.checks) == len(trial.case.checks), "a check is missing")
            trial.scored = record.scored
        case r.CloseRecord():
            _close(run, record)
        case r.PacketRecord():
            _cover(run, record)
        case r.ControlRecord():
            _control(run, record)
        case r.LookRecord():
            _look(run, record)
        case r.ExtensionRecord():
            _extend(run, record, head)
        case r.VerdictRecord() | r.CorrectionRecord():
            _judge(run, record)
        case r.UnblindRecord():
            run.unblindings.append(record)
        case r.UnwitnessedRecord():
            _give_up_witness(run, record)
        case r.DecisionRecord():
            _decide(run, record)
        case r.PosthocRecord():
            require(run.decision is not None, "a post-hoc analysis comes after the decision")
            run.posthocs.append(record)
    if isinstance(record, r.Timed):
        run.spending.elapsed = max(run.spending.elapsed, record.elapsed)


def format_in(run: Run, record: r.Record) -> int:
    """Return the format of a run's next record: the run's own, unless the record needs format 2."""
    is_of_review = isinstance(record, r.PacketRecord | r.VerdictRecord | r.ControlRecord)
    is_newer = isinstance(record, r.ExtensionRecord) or (
        is_of_review and BLINDING in record.features
    )
    return 2 if is_newer else run.format


def _approve(run: Run, record: r.ApprovalRecord) -> None:
    try:
        key = approver_of(record.envelope.encode(), run.terms.file, run.head)
    except ValueError as error:
        raise EvidenceError("approval", str(error)) from None
    require(key.text == record.approver, "another key signed the approval", "approval")
    if isinstance(key, SshKey):
        require(SSHSIG in record.features, f"it does not list {SSHSIG}", "malformed")
    bound = set_of(record.envelope.encode()) if run.format > 1 else None
    require(record.set == bound, "its set is not the one that was signed", "approval")
    if bound is not None:
        require(SET_LIMITS in record.features, f"it does not list {SET_LIMITS}", "malformed")
    named = named_approvers(run.plan)
    require(not named or key.text in named, "the plan does not name this approver", "approval")
    run.approvals.append(record)


def _accept(run: Run, record: r.AcceptanceRecord) -> None:
    require(run.runner is not None and run.acceptance is None, "no acceptance can come here")
    for name in filter(is_portable, run.pins):
        require(record.pins.get(name) == run.pins[name], f"its {name} is not the plan's")
    run.acceptance = record


def _start(run: Run, record: r.StartRecord) -> None:
    plan, subject = run.plan, record.subject
    attempts: Attempts
    if record.judge:
        require(plan.judge is not None and _may_ask(run, subject), "no judge can start here")
        attempts = run.judging.get(subject) or judge_attempts(run)
    else:
        require(not run.closed, "the run is closed")
        attempts = _trial(run, subject)
        require(not run.unasked_controls, "the judge has not graded its controls")
    require(attempts.ending is None and not attempts.in_flight, f"{subject} cannot be launched")
    require((record.stage, record.attempt) == attempts.upcoming, "not the next attempt")
    agent = plan.judge if record.judge and plan.judge else plan.agent
    if why := missing_approval(plan, run.approvers, agent.traits.paid, record.time):
        raise EvidenceError("approval", f"the call launched although {why}")
    if attempts.stages[record.stage].is_call:
        cap = plan.budget.max_calls
        require(cap is None or run.spending.calls < cap, "it goes past max_calls")
        run.spending.launch()
    if record.judge:
        run.judging[subject] = attempts
    attempts.attempts.append(Attempt(record))
    run.in_flight[record.seq] = attempts, attempts.attempts[-1]


def _may_ask(run: Run, subject: str) -> bool:
    if subject.startswith(CONTROL):
        return not run.closed and any(subject == each.subject for each in run.unasked_controls)
    in_time = not run.closed if is_judged_by_round(run.plan) else run.closed
    return in_time and bool(run.packets) and run.decision is None


def judge_attempts(run: Run) -> Attempts:
    return Attempts(stages=(Stage(JUDGE),), retries=run.plan.budget.retries)


def _end(run: Run, start: int, call: Call, trial: str | None) -> None:
    """`trial` is None for the judge."""
    require(start in run.in_flight, f"record {start} is no call in flight")
    attempts, attempt = run.in_flight[start]
    started = None if attempt.start.judge else attempt.start.subject
    require(started == trial, f"record {start} launched another call")
    if call.conversation is not None and call.counts:
        require(call.conversation not in run.conversations, "its conversation id is a repeat")
        run.conversations.add(call.conversation)
    attempt.call = call
    del run.in_flight[start]
    if attempts.stages[attempt.start.stage].is_call:
        run.spending.settle(call)


def _control(run: Run, record: r.ControlRecord) -> None:
    launched = run.in_flight.get(record.start)
    subject = launched[1].start.subject if launched else ""
    require(subject.startswith(CONTROL), f"record {record.start} launched no control")
    asked = [subject] if record.call.counts else []
    require([j.item for j in record.items] == asked, "not the control that was asked")
    _end(run, record.start, record.call, None)
    run.controls.append(record)
    run.unreadable[record.start] = record.unreadable


def _cover(run: Run, record: r.PacketRecord) -> None:
    due = run.due
    if is_judged_by_round(run.plan):
        require(not run.closed and bool(due), "no packet can come here")
    else:
        require(run.close is not None and run.state == "closed", "no packet can come here")
    require(tuple(record.packets) == run.plan.reviewers, "not the plan's reviewers")
    singly = is_judged_singly(run.plan)
    run.cover(SealedPacket(record, len(run.packets), len(run.extensions), due, singly))


def _look(run: Run, record: r.LookRecord) -> None:
    going = set(run.plan.treatments) - run.stopped.keys()
    require(RULES[run.plan.rule].by_round and not run.closed, "no look can come here")
    require(record.look == run.whole_rounds and not run.in_flight, "not the last whole round")
    require(record.look in planned_looks(run.plan), "the plan has no such look")
    require(bool(record.stopped) and set(record.stopped) < going, "it stops no arm, or all")
    run.looks.append(record)
    run.stopped |= dict.fromkeys(record.stopped, record.look)
    run.schedule()


def _extend(run: Run, record: r.ExtensionRecord, head: str) -> None:
    if record.resumes:
        require(RAISED_LIMITS in record.features, f"it does not list {RAISED_LIMITS}", "malformed")
    if why := obstacle_to_extending(run, resumes=record.resumes):
        raise EvidenceError("illegal-order", f"the run cannot be extended: {why}")
    plan = extended(run.plan, record)
    require_features(record, plan)
    extend(run, record, plan, head)


def require_features(record: r.Record, plan: Plan) -> None:
    for feature in features_of(plan, record.format):
        require(feature in record.features, f"it does not list {feature}", "malformed")


def _close(run: Run, record: r.CloseRecord) -> None:
    require(not run.closed, "the run is closed already")
    require(not run.in_flight, "a call is still in flight")
    require((record.look is not None) == (record.reason == "look"), "it names no look")
    require(record.look in (None, *planned_looks(run.plan)[:-1]), "the plan has no such look")
    graded = bool(run.controls) and not run.unasked_controls
    require(record.reason != "controls" or graded, "the judge has not graded its controls")
    due = run.plan.repeats if record.reason == "complete" else record.look or 0
    for trial in run.trials.values():
        require(not trial.awaits_checks, f"{trial.id} finished but has no score")
        require(trial.settled or trial.slot.repeat > due, f"{trial.id} is not accounted for")
    run.close = record


def _judge(run: Run, record: r.VerdictRecord | r.CorrectionRecord) -> None:
    owners = (each.record.packets for each in reversed(run.packets))
    packets = next((own for own in owners if record.packet in own.values()), {})
    require(record.packet in packets.values(), "it answers no packet of this run")
    if run.plan.review and run.plan.review.reviewers:
        require(packets.get(record.reviewer) == record.packet, "not this reviewer's packet")
    items = {judgement.item for judgement in record.items}
    require(len(items) == len(record.items), "it judges an item twice")
    if isinstance(record, r.VerdictRecord) and (record.start or record.call):
        if not (record.start and record.call):
            raise ValueError("a judge's verdict has both start and call")
        require(record.reviewer == JUDGE and record.packet == packets.get(JUDGE), "not the judge")
        launched = run.in_flight.get(record.start)
        asked = {launched[1].start.subject.partition("/")[0]} if launched else set()
        require(items == (asked if record.call.counts else set()), "not the item that was asked")
        _end(run, record.start, record.call, None)
        run.unreadable[record.start] = record.unreadable
    else:
        require(
            run.packet is not None and run.packet.packets is packets, "its packet is an old one"
        )
        require(record.packet != packets.get(JUDGE), "only the judge's calls answer its packet")
        standing = standing_of(run, record.reviewer)
        given = standing.keys()
        if isinstance(record, r.CorrectionRecord):
            require(items <= given and bool(record.reason.strip()), "it corrects nothing")
            require(all(map(standing.get, record.withdrawn)), "it withdraws no standing verdict")
            require(items.isdisjoint(record.withdrawn), "it both gives and withdraws a verdict")
        else:
            require(not items & given, "it changes a verdict without being a correction")
    run.verdicts.append(record)


def _give_up_witness(run: Run, record: r.UnwitnessedRecord) -> None:
    require(UNWITNESSED in record.features, f"it does not list {UNWITNESSED}", "malformed")
    require(run.plan.approval.witness is not None, "the plan names no witness")
    require(run.decision is None, "the run was decided before")
    run.witness_lost = True


def _decide(run: Run, record: r.DecisionRecord) -> None:
    require(run.closed and not run.in_flight, "the run is still open")
    require(run.decision is None, "the run was decided before")
    require((record.secret is None) == (not run.packets), "no secret for a packet", "mapping")
    if record.secret is not None and not isinstance(run.terms, r.ImportRecord):
        kept = digest_of(bytes.fromhex(record.secret)) == run.commitment
        require(kept, "the revealed secret is not the one that the plan committed to", "mapping")
    run.decision = record


def _trial(run: Run, name: str) -> Trial:
    require(name in run.trials, f"the plan has no trial {name}")
    return run.trials[name]


def require(holds: bool, otherwise: str, kind: ProblemKind = "illegal-order") -> None:
    if not holds:
        raise EvidenceError(kind, otherwise)
