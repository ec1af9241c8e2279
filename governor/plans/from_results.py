"""Reads another harness's results, and makes the plan that they are decided by."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from governor.analysis.rules import RULES
from governor.formats.convert import convert
from governor.importers import read_source
from governor.importers.names import as_label
from governor.importers.protocol import ReadResults, Sample, Wanted
from governor.importers.source import ResultFiles
from governor.model import limits
from governor.model.agent import Agent
from governor.model.cases import Arm, Case
from governor.model.codec import Struct
from governor.model.errors import InputError
from governor.model.plan import Plan, Rule
from governor.model.records import ImportedRow
from governor.model.study import Analysis, Hypothesis, Measure
from governor.model.text import counted, nearest, one_line, plain_name, require_label
from governor.plans.plan_toml import count_dollars_first, read_toml, with_rule_checked, with_terms
from governor.plans.validate import check_decidable

_BASELINES = ("baseline", "without_skill", "without_skills", "no_skill", "no_skills", "old_skill")


class ImportPlan(Struct, frozen=True):
    """The part of a plan that applies to imported rows."""

    decision: Rule = Rule()
    measures: dict[str, Measure] = {}
    hypotheses: tuple[Hypothesis, ...] = ()
    analysis: Analysis = Analysis()


class Results(NamedTuple):
    """`uneven` is whether some cases were run fewer times than others."""

    harness: str
    uneven: bool
    plan: Plan
    rows: tuple[ImportedRow, ...]
    warnings: tuple[str, ...]


def read_terms(path: Path | None, **overrides: str | None) -> ImportPlan:
    """A plan's other keys are passed over, but one that no plan has is refused.

    `overrides` stand in for keys of its `[decision]`.
    """
    unread = set(Plan.__struct_fields__) - set(ImportPlan.__struct_fields__)
    data = {k: v for k, v in read_toml(path).items() if k not in unread} if path else {}
    if isinstance(decision := data.setdefault("decision", {}), dict):
        decision |= {key: value for key, value in overrides.items() if value is not None}
    count_dollars_first(data)
    try:
        return convert(data, ImportPlan)
    except ValueError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None


def read_results(
    source: ResultFiles, terms: ImportPlan, baseline: str | None, score: str | None
) -> Results:
    """Raises ValueError."""
    measures = [name for name, own in terms.measures.items() if own.source != "telemetry"]
    reader, found = read_source(source, Wanted(score, measures))
    if len(found.samples) > limits.TRIALS:
        raise ValueError(f"it is over the limit of {limits.TRIALS:,} trials")
    chosen = _baseline(found, baseline or terms.decision.baseline, is_given=bool(baseline))
    terms = replace(terms, decision=replace(terms.decision, baseline=chosen))
    table = _Table(terms)
    for sample in found.samples:
        try:
            table.add(sample)
        except ValueError as error:
            raise ValueError(f"{sample.where}: {error}") from None
    rows, rounds = table.numbered()
    plan = _plan(one_line(source.path.resolve().stem), terms, rows, table.tags, rounds)
    warnings = (*found.warnings, *_warnings(plan, terms, rows, rounds, table.placeholders))
    return Results(reader.name, min(rounds) < max(rounds), plan, rows, warnings)


def _baseline(found: ReadResults, named: str, is_given: bool) -> str:
    """The arm of that name, or the only arm that is known by it."""
    arms = list(dict.fromkeys(map(_Spelling([named]), (s.arm for s in found.samples))))
    if len(arms) == 1:
        raise ValueError(f'every row has the arm "{arms[0]}", so there is nothing to compare')
    if (label := as_label(named)) in arms:
        return label
    for word in _BASELINES if named == _BASELINES[0] and not is_given else (named,):
        for names in ({arm: [arm] for arm in arms}, found.aliases):
            fits = [arm for arm, own in names.items() if _plain(word) in map(_plain, own)]
            if len(fits) == 1:
                return fits[0]
    shown = [f'"{arm}"' for arm in arms[: limits.ARMS]]
    raise ValueError(
        f'no row has the arm "{label}": name the baseline with --baseline; '
        + nearest(
            label, arms[: limits.ARMS] if is_given else [], f"the arms are {', '.join(shown)}"
        )
    )


def _plain(name: str) -> str:
    return plain_name(as_label(name))


class _Spelling:
    """Names that differ only in letter case are one name, spelled as it was first met."""

    def __init__(
        self, known: Iterable[str | None] = (), fit: Callable[[str], str] = as_label
    ) -> None:
        self._fit = fit
        self._names: dict[str, str] = {}
        for name in filter(None, known):
            self(name)

    def __call__(self, cell: str) -> str:
        name = " ".join(self._fit(cell).split())
        return self._names.setdefault(name.casefold(), name)


class _Table:
    def __init__(self, terms: ImportPlan) -> None:
        rule, stated = terms.decision, terms.hypotheses
        self.tags: dict[str, tuple[str, ...]] = {}
        self.placeholders = 0
        self._rows: list[ImportedRow] = []
        self._case = _Spelling()
        self._arm = _Spelling([rule.baseline, *(a for h in stated for a in (h.arm, h.versus))])
        self._tag = _Spelling([*rule.narrow_to, *(t for h in stated for t in h.tags)], str)
        self._seen: dict[tuple[str, str, int], str] = {}
        self._counts = Counter[tuple[str, str]]()
        self._written: dict[tuple[str, str], str] = {}

    def add(self, sample: Sample) -> None:
        case, arm, score = self._case(sample.case), self._arm(sample.arm), sample.score
        for kind, label, given in (("case", case, sample.case), ("arm", arm, sample.arm)):
            require_label(kind, label)
            if (other := self._written.setdefault((kind, label), given)).count("/") != given.count(
                "/"
            ):
                raise ValueError(
                    f'the {kind}s "{other}" and "{given}" would both be "{label}"; rename one'
                )
        self._counts[case, arm] += 1
        slot = case, arm, self._counts[case, arm] if sample.repeat is None else sample.repeat
        if (first := self._seen.setdefault(slot, sample.where)) != sample.where:
            raise ValueError(f"it has the same case, arm and repeat as {first}")
        if score is not None and not (score.is_finite() and 0 <= score <= 1):
            raise ValueError(
                f'score "{score}" is not between 0 and 1; '
                "divide the scores by the top of their scale"
            )
        tokens, usd, seconds = map(self._cost, (sample.tokens, sample.usd, sample.seconds))
        self._rows.append(ImportedRow(*slot, score, tokens, usd, seconds, dict(sample.measures)))
        tags = tuple(dict.fromkeys(map(self._tag, sample.tags)))
        known = self.tags[case] = self.tags.get(case) or tags
        if tags and set(tags) != set(known):
            raise ValueError(f'case "{case}" has other tags on an earlier line: {", ".join(known)}')

    def _cost(self, value: Decimal | None) -> Decimal | None:
        """No trial is free. Harnesses write 0 or -1 for what they did not measure."""
        if value is not None and value.is_finite() and value in (0, -1):
            self.placeholders += 1
            return None
        return value

    def numbered(self) -> tuple[tuple[ImportedRow, ...], list[int]]:
        """The rows with each case's repeats counted from 1, and how many each case has."""
        repeats = defaultdict[str, set[int]](set)
        for row in self._rows:
            repeats[row.case].add(row.repeat)
        places = {c: {n: at for at, n in enumerate(sorted(own), 1)} for c, own in repeats.items()}
        rows = tuple(
            row if (at := places[row.case][row.repeat]) == row.repeat else replace(row, repeat=at)
            for row in self._rows
        )
        return rows, [len(own) for own in places.values()]


def _plan(
    name: str,
    terms: ImportPlan,
    rows: Sequence[ImportedRow],
    tags: dict[str, tuple[str, ...]],
    rounds: Sequence[int],
) -> Plan:
    """Every row is in already, so only a rule that goes round by round looks before the last.

    It does not where later rounds lack some cases. A case that was run once shows no spread of its
    own, so the spread between cases then decides, as in a run of one round.
    """
    arms, is_even = dict.fromkeys(row.arm for row in rows), min(rounds) == max(rounds)
    graded = any(row.score not in (None, 0, 1) for row in rows)
    rule = with_terms(terms.decision)
    by_round = rule.sequential and rule.stop_early is not False and is_even
    if rule.stop_early is None and terms.hypotheses:
        by_round = False
    if not is_even and min(rounds) == 1 and not rule.sequential:
        rule = replace(rule, generalize=True)
    plan = Plan(
        name=name,
        arms=dict.fromkeys(arms, Arm()),
        cases=tuple(Case(case, tags=own) for case, own in tags.items()),
        repeats=max(rounds),
        agent=Agent("command"),
        decision=replace(rule, score="mean" if graded else "all", stop_early=by_round),
        measures=terms.measures,
        hypotheses=terms.hypotheses,
        analysis=terms.analysis,
    )
    for measure in {m for h in plan.hypotheses for m in h.measures if m in plan.measures}:
        if plan.measures[measure].source != "telemetry" and measure not in rows[0].measures:
            raise ValueError(f'it has no column for the measure "{measure}"')
    plan = with_rule_checked(plan)
    check_decidable(plan, imported=True)
    return plan


def _warnings(
    plan: Plan,
    terms: ImportPlan,
    rows: Sequence[ImportedRow],
    rounds: Sequence[int],
    placeholders: int,
) -> Iterator[str]:
    if min(rounds) < max(rounds):
        yield (
            f"cases were run {min(rounds):,} to {max(rounds):,} times; a repeat that no arm has "
            "is assumed never to have been planned, and is not missing"
        )
    planned = sum(rounds) * len(plan.arms)
    if absent := planned - len(rows):
        yield (
            f"{counted(len(plan.cases), 'case')} with their repeats, in {len(plan.arms)} arms, "
            f"make {planned:,} trials; {absent:,} of them have no row, and count as missing"
        )
    if empty := sum(row.score is None for row in rows):
        yield (
            f"the score is unknown in {counted(empty, 'row')}; an error or an unscored trial "
            "counts as missing, and not as 0"
        )
    if placeholders:
        yield f"a cost of 0 or -1 is a placeholder: {counted(placeholders, 'cost')} taken as unknown"
    units = plan.decision.cost_units
    if units and all(getattr(row, unit) is None for row in rows for unit in units):
        yield (
            f"no row has {' or '.join(units)}, so cost is unknown and nothing can be kept; "
            "name another unit with --cost, or use --cost none"
        )
    elif units and RULES[plan.rule].screen and any(r.seconds is None for r in rows):
        yield "one pair is a screen, which stays unresolved unless both rows have seconds"
    if terms.decision.stop_early and not plan.decision.stop_early:
        yield "stop_early does not apply: every imported round is analysed"
