"""Tests the plan's hypotheses on a run's rows."""

from governor.model.study import Tested
from governor.state.rows import Table


def test_hypotheses(table: Table) -> tuple[Tested, ...]:
    return ()
