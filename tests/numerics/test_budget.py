from time import time

import numpy as np
import pytest

from pymc_ndc._numerics import budget
from pymc_ndc._numerics.density import Estimate


def test_work_is_charged_to_every_open_budget():
    with budget.limited(100):
        with budget.limited():
            budget.spend(30)
        assert (budget.left(), budget.spare()) == (70, 20)
    assert budget.left() == np.inf


def test_an_outer_limit_ends_an_inner_block():
    ended = pytest.raises(budget.OutOfBudget, match="the budget ended before there was an estimate")
    with ended, budget.limited(10), budget.limited(100):
        budget.spend(11)


def test_a_deadline_ends_only_limited_blocks():
    with budget.until(time() - 1):
        budget.spend(1)
        assert budget.overdue()
        with pytest.raises(budget.OutOfBudget, match="max_time ended"), budget.limited():
            budget.spend(1)


def test_work_goes_on_until_the_goal_or_until_nothing_grows():
    def halved(state, factor):
        return Estimate(0, state.mcse / 2) if state.mcse > 0.1 else None

    errors = [budget.until_precise(Estimate(0, 1), goal, halved).mcse for goal in (None, 0.3, 0.01)]
    assert errors == [1, 0.25, 0.0625]
