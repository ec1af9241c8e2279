"""How often each arm met each assertion of one case."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Literal

from governor.analysis.exact import decimal, total
from governor.model.cases import Case
from governor.report.assertions import Finding, assertions_of
from governor.report.document import AssertionRow, Comparison, Failure
from governor.report.view import View
from governor.report.wording import plain
from governor.state.schedule import Slot

_MetByRound = dict[int, Fraction]


def assertion_rows(
    view: View, case: Case, comparisons: Sequence[Comparison]
) -> Iterator[AssertionRow]:
    """Yield a row for each assertion, over the trials that each arm's decision read."""
    if view.run.imported:
        return
    trials = {arm: _findings_by_round(view, case, arm) for arm in view.run.plan.arms}
    for place, text in enumerate(assertions_of(case)):
        findings = {
            arm: {repeat: found[place] for repeat, found in rounds.items()}
            for arm, rounds in trials.items()
        }
        yield _row(case, text, findings, comparisons)


def _findings_by_round(view: View, case: Case, arm: str) -> dict[int, list[Finding]]:
    rounds = {}
    for repeat in range(1, view.rounds(arm) + 1):
        findings = view.findings(Slot(case.id, arm, repeat))
        if findings:
            rounds[repeat] = findings
    return rounds


def _row(
    case: Case,
    text: str,
    findings: dict[str, dict[int, Finding]],
    comparisons: Sequence[Comparison],
) -> AssertionRow:
    met: dict[str, _MetByRound] = {arm: {} for arm in findings}
    failures = []
    for arm, rounds in findings.items():
        for repeat, finding in rounds.items():
            if finding.met is not None:
                met[arm][repeat] = finding.met
            if finding.met != 1:
                failures.append(Failure(Slot(case.id, arm, repeat), " ".join(finding.reasons)))
    tested = dict.fromkeys(comparison.arm for comparison in comparisons)
    return AssertionRow(
        text=text,
        counts=[_count(met[arm], trials=len(findings[arm])) for arm in findings],
        always=_always(list(met.values())),
        worse=[each for each in comparisons if _is_worse(met[each.arm], met[each.reference])],
        failing=[arm for arm in tested if not _all_met(met[arm])],
        failures=sorted(failures, key=lambda failure: failure.slot.arm not in tested),
    )


def _count(met: _MetByRound, trials: int) -> str:
    if not trials:
        return "no trial"
    unknown = trials - len(met)
    if not met:
        return f"{unknown:,} unknown"
    count = f"{plain(round(decimal(total(met.values())), 2))}/{len(met):,}"
    return f"{count} ({unknown:,} unknown)" if unknown else count


def _all_met(met: _MetByRound) -> bool:
    return all(share == 1 for share in met.values())


def _always(arms: list[_MetByRound]) -> Literal["passes", "fails"] | None:
    if not all(arms):
        return None
    if all(map(_all_met, arms)):
        return "passes"
    if any(any(met.values()) for met in arms):
        return None
    return "fails"


def _is_worse(met: _MetByRound, reference: _MetByRound) -> bool:
    """Return whether it was met less often, in the rounds that both arms have."""
    rounds = met.keys() & reference.keys()
    return total(met[repeat] for repeat in rounds) < total(reference[repeat] for repeat in rounds)
