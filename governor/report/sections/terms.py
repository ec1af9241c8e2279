"""Explains the technical terms that a report uses."""

import re
from collections.abc import Sequence

from governor.report.document import Grid, ReportSection, Table

_TERMS = {
    "arm": "One way of setting the agent up, such as with the skill. The baseline is the one to beat.",
    "trial": "One case, done once in one arm.",
    "round": "One trial of every case in every arm.",
    "pair": "A trial and the baseline's trial of the same case and round.",
    "assertion": "A check that a program makes, or a line of the checklist that a reviewer answers.",
    "points": "Percentage points of score: from 60% to 75% is +15 points. That difference is the effect.",
    "interval": "The range of true effects that fit the results.",
    "margin": "The least difference that the plan counts as mattering.",
    "e-value": "The support for a claim. A false claim reaches 20 in at most 1 run in 20.",
    "cap": "The most that the skill may cost, as a multiple of the baseline's cost.",
    "narrow": "It helps, but only on some cases or at too high a cost.",
    "unresolved": "The evidence does not settle it either way.",
    "provisional": "True of these cases, this model and this version of the skill, until one changes.",
    "activation": "Whether the agent chose to load the skill.",
    "Wilson": "A range for a pass rate that holds for few trials too.",
    "Holm": "A correction of p-values for testing several hypotheses at once.",
    "kappa": "Agreement between reviewers beyond chance: 1 is full, and 0 is none.",
    "recall": "The share of checklist lines that were met.",
    "preregistered": "The plan was sealed before any trial ran.",
    "post-hoc": "Chosen after the results were known.",
    "bubblewrap": "The sandbox that kept trials from the rest of the machine.",
    "ledger": "The signed list of all that happened, in order.",
    "head": "A digest of the whole ledger. Any change to the evidence changes it.",
    "anchor": "A copy of a head that an outside party holds.",
}


def terms_section(sections: Sequence[ReportSection]) -> ReportSection:
    """Return the meanings of the terms that occur in these sections."""
    titles = [section.title for section in sections]
    blocks = [block for section in sections for block in section.blocks]
    text = repr([*titles, *(block for block in blocks if not isinstance(block, Grid))])
    rows = [(term, meaning) for term, meaning in _TERMS.items() if _occurs(term, text)]
    table = Table(("term", "meaning"), rows, is_whole=True)
    return ReportSection("terms", "Terms", [table])


def _occurs(term: str, text: str) -> bool:
    """Return whether the text uses the term. A word before "=" only names a field."""
    return re.search(rf"\b{term}s?\b(?!=)", text, re.IGNORECASE) is not None
