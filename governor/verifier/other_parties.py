"""What an approver, a runner or a witness other than the author adds to a reader's trust."""

from governor.model.text import counted
from governor.state.run import Run
from governor.verifier.identity import TrustList, name_of, timely_approvers
from governor.verifier.trust_basis import Seen, TrustBasis

_UNNAMED_KEYS = "only --trust can say that the keys are different people's"


def basis_with_others(run: Run, trusted: TrustList, seen: Seen) -> TrustBasis:
    """Return whom the reader must believe, given their list of keys and their witness."""
    has_witness = run.plan.approval.witness is not None
    # Without a planned witness, an early head can be given away after the results too.
    held = [seq for seq in seen.held if has_witness or seq in seen.anchored]
    is_witnessed = not run.witness_lost and any(
        run.record.seq <= n < run.first_result for n in held
    )
    is_followed = has_witness and is_witnessed and held[-1] >= run.last_launch
    copies = _second_copies(run, is_followed, seen.rivals)
    if run.acceptance is not None:
        from governor.verifier.runners import is_independent, runner_caveat

        if is_independent(run, trusted):
            caveat = runner_caveat(run, trusted) if trusted else _UNNAMED_KEYS
            clauses = [f"an independent runner, {name_of(run.operator, trusted)}", copies, caveat]
            return TrustBasis("independent", "; ".join(filter(None, clauses)))
    is_approved, *extensions_approved = (_is_approved_by_another(p, trusted) for p in run.parts)
    if run.imported or not (is_approved or is_witnessed):
        text = f"the author alone; {copies}" if has_witness and run.attempts else "the author alone"
        return TrustBasis("author", text)
    steps = [
        step for step, done in (("approved", is_approved), ("witnessed", is_witnessed)) if done
    ]
    text = f"the author, with a plan that was {' and '.join(steps)} first; "
    if run.runner and run.acceptance is None:
        text += "its runner has not begun"
    else:
        joint = ", but" if is_followed else ", and"
        text += f"{copies}{';' if seen.rivals else joint} the results are the author's own word"
        extensions = zip(run.extensions, extensions_approved, strict=True)
        if is_approved and any(run.last_launch > e.seq and not by for e, by in extensions):
            text += "; no other key approved its extension"
    if is_approved and not trusted:
        text += f"; {_UNNAMED_KEYS}"
    return TrustBasis("author", text)


def _is_approved_by_another(part: Run, trusted: TrustList) -> bool:
    author = name_of(part.record.signer, trusted)
    return any(name_of(key, trusted) != author for key in timely_approvers(part))


def _second_copies(run: Run, is_followed: bool, rivals: int) -> str:
    """Say what rules out that a second copy of the run was made, and the better one shown."""
    if is_followed:
        text = "the witness saw no second copy"
    elif run.witness_lost:
        text = "the run was decided without its witness, so nothing rules out a second copy"
    elif run.plan.approval.witness is not None:
        text = "only an up-to-date --anchor-repo can show that no second copy ran"
    else:
        text = "no witness rules out a second copy"
    if rivals:
        text += f"; the witness knows of {counted(rivals, 'other started run')} of this name"
    return text
