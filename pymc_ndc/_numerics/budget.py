"""One budget for all the work of a test.

Work is counted in array elements, not seconds, so that a seed always gives the same result. Every
evaluation of a model is charged, whichever sampler or search asked for it.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import time
from typing import Any

import numpy as np

from .density import Unreliable

# Array elements in about a second, on one core.
SECOND = 6e8
# A test gets half a minute, or on a large model about the evaluations that pm.sample would make.
TEST_WORK, TEST_EVALUATIONS = 30 * SECOND, 200_000
# Of a budget, no more than this goes on making an error smaller.
SPARE_SHARE = 0.5
# An error is itself only an estimate, so more draws are taken than it asks for.
OVERSHOOT = 1.3
OVERDUE = "max_time ended before there was an estimate. Allow more."


class OutOfBudget(Unreliable):
    """The work or the time has run out."""


@dataclass
class _Budget:
    """Limits on work and time. Only inside one that is `enforced` does a limit raise."""

    work: float
    deadline: float
    enforced: bool = True
    start: float = field(default_factory=time)
    spent: float = 0.0


_open: ContextVar[tuple[_Budget, ...]] = ContextVar("budgets", default=())


@contextmanager
def _opened(budget: _Budget) -> Iterator[None]:
    token = _open.set((*_open.get(), budget))
    try:
        yield
    finally:
        _open.reset(token)


def limited(work: float = np.inf) -> AbstractContextManager[None]:
    """Raise OutOfBudget within this block, after so much work or when an outer limit is met."""
    return _opened(_Budget(work, np.inf))


def until(deadline: float) -> AbstractContextManager[None]:
    """Set the time, in seconds after the epoch, at which every `limited` block inside ends."""
    return _opened(_Budget(np.inf, deadline, enforced=False))


def deadline() -> float:
    return min((budget.deadline for budget in _open.get()), default=np.inf)


def overdue() -> bool:
    return time() > deadline()


def for_one_test(cost: int) -> AbstractContextManager[None]:
    """The default budget, for a model of this cost. A deadline takes its place."""
    work = max(TEST_WORK, TEST_EVALUATIONS * cost)
    return limited(work if deadline() == np.inf else np.inf)


def spend(work: float) -> None:
    budgets = _open.get()
    for budget in budgets:
        budget.spent += work
        if not budgets[-1].enforced:
            continue
        if time() > budget.deadline:
            raise OutOfBudget(OVERDUE)
        if budget.spent > budget.work:
            raise OutOfBudget(
                "the budget ended before there was an estimate that passed its checks. Pass "
                "max_time= to work longer, or use firmer priors."
            )


def spent() -> float:
    """The work so far, within the innermost budget."""
    return budgets[-1].spent if (budgets := _open.get()) else 0.0


def left(share: float = 1) -> float:
    """The work that may be done before a share of the budget is spent.

    Time is converted at the pace so far.
    """
    amounts = [np.inf]
    for budget in _open.get():
        pace = (budget.spent + 1) / (time() - budget.start + 1e-9)
        in_time = pace * (budget.deadline - budget.start)
        amounts.append(share * min(budget.work, in_time) - budget.spent)
    return max(0.0, min(amounts))


def spare() -> float:
    """What may go on a smaller error. The rest is kept for what an answer cannot do without."""
    return left(SPARE_SHARE)


def until_precise[State: Any](
    state: State, goal: float | None, grow: Callable[[State, float], State | None]
) -> State:
    """Work until the error is below the goal. With no goal, the state stays as it is.

    `grow` is told how many times the draws that would take, and gives None if it can do no more.
    """
    while (
        goal and state.mcse > goal and (grown := grow(state, OVERSHOOT * (state.mcse / goal) ** 2))
    ):
        state = grown
    return state
