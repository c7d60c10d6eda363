"""A whole test through the protocol, with no PyMC."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_ndc._errors import Refused
from pymc_ndc._method import weighing
from pymc_ndc._method.evidence import Integrand, diagnostics
from pymc_ndc._method.hypothesis import Question
from pymc_ndc._method.model import NestedModel
from pymc_ndc._method.sampling import Status
from pymc_ndc._method.stages import log_marginal
from pymc_ndc._numerics import budget
from pymc_ndc._numerics.box import Box
from pymc_ndc._numerics.density import Estimate

from .gaussian import Gaussian, assert_within, box, draws_of, gaussian, outcome_of, two_sided

QUESTIONS = {
    "point": ((0.3,), two_sided()),
    "joint": ((0.3, 0, -0.2), two_sided(3)),
    "side": ((0.3,), Question("θ", box(0, 0), box(0, np.inf))),
    "unvisited side": ((1.0,), Question("θ", box(0, 0), box(-np.inf, 0))),
    "interval": ((0.3,), Question("θ", box(-0.1, 0.1), box(-0.1, 0.1, outside=True))),
    "interval and side": ((0.3,), Question("θ", box(-0.1, 0.1), box(0.1, np.inf))),
    "two sides": ((0.3,), Question("θ", box(-np.inf, 0), box(0, np.inf))),
    "order": ((0.3, 0.1), Question("θ", box(0, 0, 2), box(0, np.inf, 2))),
    "order and not": ((0.3, 0.1), Question("θ", box(0, np.inf, 2), box(0, np.inf, 2, True))),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_every_form_of_hypothesis_is_one_ratio(name):
    effect, question = QUESTIONS[name]
    model = gaussian(effect)
    outcome, (log_bf01, log_ndc01) = outcome_of(model, question), model.exact(question)
    assert_within(outcome.log_bf01, log_bf01)
    assert_within(outcome.log_ndc01, log_ndc01)
    assert outcome.verdict.basis == "ndc"
    assert outcome.calibration.n == pytest.approx(60, rel=1e-3)


@pytest.mark.parametrize(
    ("status", "method"),
    [(Status.STARTS, "one trace"), (Status.FAILED, "importance sampling")],
)
def test_draws_that_cannot_be_used_are_replaced(status, method):
    model = gaussian()
    outcome = outcome_of(model, status=status)
    assert outcome.evidence.main.full.resampled
    assert diagnostics(outcome.evidence)["method"] == method
    assert_within(outcome.log_ndc01, model.exact(two_sided())[1])


@given(st.floats(1.5, 4), st.integers(0, 100))
def test_the_ndc_does_not_follow_a_vague_prior(log_width, seed):
    narrow, wide = (outcome_of(gaussian(sd=10**x, seed=seed)) for x in (log_width, log_width + 1))
    assert_within(wide.log_ndc01.plus(narrow.log_ndc01, -1), 0)
    assert_within(wide.log_bf01.plus(narrow.log_bf01, -1), np.log(10))


def test_an_outcome_is_frozen_and_a_later_stage_cannot_move_an_earlier_one():
    plain, other = outcome_of(gaussian()), outcome_of(gaussian(), n=10, gamma=2)
    assert plain.log_bf01 == other.log_bf01
    assert_within(other.log_ndc01, plain.log_ndc01.value + np.log(2) - np.log(6) / 2)
    with pytest.raises(FrozenInstanceError):
        plain.failure = "none"


def test_a_stated_information_and_neutral_data_replace_the_automatic_calibration():
    model, neutral = gaussian(), gaussian((0,), seed=3)
    log_bf01 = model.exact(two_sided())[0]
    stated = outcome_of(model, problem={"information": lambda z: np.full((len(z), 1, 1), 4.0)})
    assert_within(stated.log_ndc01, log_bf01 - np.log(10 * 2))
    divided = outcome_of(model, problem={"neutral": neutral})
    assert_within(divided.log_ndc01, log_bf01 - neutral.exact(two_sided())[0])


def test_a_model_that_cannot_simulate_has_only_a_bayes_factor(monkeypatch):
    monkeypatch.setattr(Gaussian, "information_terms", NestedModel.information_terms)
    outcome = outcome_of(model := gaussian())
    assert (outcome.no_ndc, outcome.verdict.basis) == (
        "the model cannot simulate data.",
        "bayes_factor",
    )
    assert_within(outcome.log_bf01, model.exact(two_sided())[0])
    with pytest.raises(Refused, match="nothing for basis"):
        outcome_of(model, basis="ndc")


def test_a_duplicated_column_is_refused():
    x = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.raises(Refused, match="cannot identify"):
        outcome_of(gaussian(x=x[:, [0, 0, 1]]))


def test_a_spent_budget_is_a_failure_with_no_verdict(monkeypatch):
    monkeypatch.setattr(budget, "TEST_WORK", 1e4)
    monkeypatch.setattr(budget, "TEST_EVALUATIONS", 1)
    outcome = outcome_of(gaussian())
    assert outcome.failure.endswith("max_time= to work longer, or use firmer priors.")
    assert outcome.verdict is None
    assert np.isnan(outcome.log_bf01.value)


def test_an_error_too_large_to_state_is_a_failure_with_the_models_advice():
    model = replace(gaussian(), log_offset=Estimate(0, 2 * weighing.MAX_MCSE))
    assert outcome_of(model).failure.endswith("or pass a longer trace. Try this.")


@pytest.mark.parametrize("status", [Status.CONVERGED, Status.FAILED])
def test_a_marginal_likelihood_takes_the_same_path(status):
    model = gaussian()
    joint = Integrand(model.joint, [Box.everything(3)], draws_of(model, status), Estimate(2.0))
    found, checks = log_marginal(joint, model.prior_draws(), "", 0.01, np.random.default_rng(0))
    assert "failure" not in checks
    assert_within(found, model.log_marginal() - 2)
