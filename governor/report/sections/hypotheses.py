"""A study's hypotheses in words: what each says, how it was tested, and how it came out."""

from collections.abc import Iterator, Sequence
from decimal import ROUND_UP, Context, Decimal

from governor.decision.hypotheses import is_paired, width_of
from governor.decision.measures import SHARE, scale_of
from governor.model.plan import Plan
from governor.model.study import Hypothesis, Tested
from governor.report.document import CiOutcome, Table
from governor.report.soundness import CAUSES
from governor.report.wording import plain, points, significant

_REASONS = {
    "significant": "Its p is at most {alpha} after Holm's correction.",
    "within-margin": "The difference lies within the margin.",
    "beyond-margin": "The difference lies outside the margin.",
    "below-margin": "A difference as large as the margin is ruled out.",
    "opposite": "The difference goes the other way.",
    "no-difference-found": "It was not shown at {alpha}, which is no proof that there is no difference.",
    "spans-margin": "The interval reaches both inside and outside the margin.",
    "too-few-runs": "The interval would settle it, but rests on too few runs to rule anything out.",
    "too-many-missing": "Over a tenth of its values are missing, and the measure has no scale.",
    "no-data": "No case has a value in both arms.",
    **{code: str(cause) for code, cause in CAUSES.items()},
}
_HOW_TO_READ = (
    "A p-value is about these cases. An interval is a bootstrap over cases and then runs, so it "
    "also allows for other cases like them, and may hold 0 where p is small. Holm's correction "
    "covers the p-values, not the intervals."
)


def statement(plan: Plan, hypothesis: Hypothesis) -> str:
    """Return what the hypothesis says, in one line."""
    arm = hypothesis.arm
    versus = hypothesis.versus or plan.decision.baseline
    subject = f"in {hypothesis.measure}"
    if hypothesis.tag is not None:
        subject += f' on the cases tagged "{hypothesis.tag}"'
    margin = _amount(plan, hypothesis, hypothesis.margin).lstrip("+") + _unit(plan, hypothesis)

    if hypothesis.kind == "equivalence":
        return f"{arm} is within ±{margin} of {versus} {subject}"
    if hypothesis.kind == "difference-of-differences":
        if hypothesis.versus_measure:
            other = f"in {hypothesis.versus_measure}"
        else:
            other = f'on those tagged "{hypothesis.versus_tag}"'
        claim = f"{arm} − {versus} is {hypothesis.direction} {subject} than {other}"
    elif hypothesis.sign:
        claim = f"{arm} is {hypothesis.direction} than {versus} {subject}"
    else:
        claim = f"{arm} differs from {versus} {subject}"
    if hypothesis.margin is None:
        return claim
    return f"{claim}, where under {margin} is too little to matter"


def method(plan: Plan, hypothesis: Hypothesis) -> str:
    """Name the test that the hypothesis gets."""
    if hypothesis.sign is None:
        return f"by its {_interval_name(plan)}"
    sides = "one-sided" if hypothesis.sign else "two-sided"
    if is_paired(plan, hypothesis):
        return f"{sides} permutation test, within pairs"
    return f"{sides} permutation test, {'within' if hypothesis.stratified else 'across'} cases"


def hypothesis_tables(plan: Plan, results: Sequence[Tested]) -> list[Table]:
    """Return one table of the outcomes, or none for a plan without hypotheses."""
    tested = list(zip(plan.hypotheses, results, strict=False))
    if not tested:
        return []
    header = ("hypothesis", *_figure_names(plan), "outcome")
    rows = [(each.id, *_figures(plan, each, result), result.status) for each, result in tested]
    notes = [" ".join(_account(plan, each, result)) for each, result in tested]
    return [Table(header, rows, "Hypotheses", [*notes, _HOW_TO_READ])]


def hypothesis_outcomes(plan: Plan, results: Sequence[Tested]) -> Iterator[CiOutcome]:
    """Yield each hypothesis's outcome for CI."""
    for hypothesis, result in zip(plan.hypotheses, results, strict=False):
        figures = zip(_figure_names(plan), _figures(plan, hypothesis, result), strict=True)
        yield CiOutcome(
            name=f"hypothesis {result.id}",
            result=result.status,
            why=" ".join(_account(plan, hypothesis, result)),
            details=[f"{name}: {value}" for name, value in figures],
        )


def _interval_name(plan: Plan) -> str:
    return f"{plain(plan.analysis.confidence * 100)}% interval"


def _figure_names(plan: Plan) -> tuple[str, ...]:
    return "difference", _interval_name(plan), "p", "p after Holm"


def _figures(plan: Plan, hypothesis: Hypothesis, result: Tested) -> tuple[str, ...]:
    estimate = _amount(plan, hypothesis, result.estimate)
    if result.estimate is not None:
        estimate += _unit(plan, hypothesis)
    interval = "none"
    if result.interval:
        interval = " to ".join(_amount(plan, hypothesis, end) for end in result.interval)
    p = _p_value(result.p)
    if result.p_ratio not in (None, "1"):
        p += f" ({result.p_ratio})"
    return estimate, interval, p, _p_value(result.p_holm)


def _account(plan: Plan, hypothesis: Hypothesis, result: Tested) -> Iterator[str]:
    yield f"{hypothesis.id}: {statement(plan, hypothesis)} ({method(plan, hypothesis)})."
    if hypothesis.prediction:
        yield f'Predicted: "{hypothesis.prediction}"'
    yield f"{result.status.capitalize()}."
    yield _REASONS.get(result.reason, result.reason).replace("{alpha}", str(plan.analysis.alpha))
    if result.missing and result.interval:
        yield (
            f"{result.missing:,} of {result.observations:,} values are missing: the difference is "
            "over the others, and the interval and p count them against any conclusion."
        )
        if width_of(plan, hypothesis) is None:
            yield "With no scale to go by, they were taken to lie within the values that were seen."
    if result.resamples:
        yield f"From {result.resamples:,} resamples."


def _is_in_points(plan: Plan, hypothesis: Hypothesis) -> bool:
    return all(scale_of(plan, name) == SHARE for name in hypothesis.measures)


def _unit(plan: Plan, hypothesis: Hypothesis) -> str:
    return " points" if _is_in_points(plan, hypothesis) else ""


def _amount(plan: Plan, hypothesis: Hypothesis, value: Decimal | None) -> str:
    if value is None or _is_in_points(plan, hypothesis):
        return points(value)
    sign = "+" if value > 0 else ""
    return sign + significant(value)


def _p_value(value: Decimal | None) -> str:
    """Rounded up, so that it is never understated."""
    return "none" if value is None else plain(Context(prec=3, rounding=ROUND_UP).plus(value))
