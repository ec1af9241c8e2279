"""Says whom a reader must believe that a run was the only one, and went as its records say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from governor.model.text import counted, one_line
from governor.state.run import Run
from governor.verifier.identity import TrustList, name_of, timely_approvers
from governor.verifier.result import LONGEST_LINE

_UNNAMED_KEYS = "only --trust can say that the keys are different people's"


@dataclass(frozen=True)
class TrustBasis:
    """Who ran a run, and the words that follow "You must believe"."""

    runner: Literal["independent", "author"]
    text: str


class Seen(NamedTuple):
    """What the reader's own witness has.

    `held` numbers the records whose heads it has, and `anchored` those that a git anchor follows.
    `rivals` counts the started runs of this name that the evidence lacks.
    """

    held: tuple[int, ...] = ()
    anchored: frozenset[int] = frozenset()
    rivals: int = 0


def trust_basis_of(run: Run, trusted: TrustList = None, seen: Seen | None = None) -> TrustBasis:
    """Return whom the reader must believe, given their list of keys and their witness."""
    seen = seen or Seen()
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


def trust_line(bases: Mapping[str, TrustBasis]) -> str:
    """Say in one line whom the reader must believe. Where runs differ in that, they are named."""
    runs_by_text: dict[str, list[str]] = {}
    for run_id, basis in bases.items():
        runs_by_text.setdefault(basis.text, []).append(run_id)
    sentences = []
    for text, run_ids in runs_by_text.items():
        subject = f"For {', '.join(run_ids)} you" if len(runs_by_text) > 1 else "You"
        sentences.append(f"{subject} must believe {text}.")
    return one_line(" ".join(sentences), LONGEST_LINE)
