"""What a result prints, and its paragraph for a paper."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

from pymc_ndc._report.phrases import estimate

from ..helpers import normal_mean, regression_result, run, with_z


def example(**changes):
    numbers = {"log_ndc01": -1.23456, "log_bf01": 3.37, "mcse": 0.004, "tau": 100, "n": 80}
    more = {"width": 100, "estimates": (("beta[age]", 0.3141, 0.1012, 0.5279),)}
    return replace(regression_result(), **numbers | more | changes)


def test_text_has_one_direction_and_the_digits_that_the_error_supports():
    assert repr(example()).splitlines()[:-1] == [
        "M0            beta[age] = 0",
        "M1            beta[age] ≠ 0",
        "Verdict       Positive evidence for M1, by the neutral-data comparison.",
        "              By 3.44 to 1, the data favour: beta[age] ≠ 0",
        "Estimate      beta[age] = 0.31 (95% interval 0.10 to 0.53)",
        "Prior         beta ~ Normal(mu=0, sigma=100)",
        "NDC           NDC10 = 3.44 (3.44 to 1 for M1; log 1.235 ± 0.004)",
        "Bayes factor  BF10 = 0.0344 (29.1 to 1 for M0; log -3.370 ± 0.004)",
        "Why the gap   Your prior is 100 times wider than one observation's worth.",
        "              The Bayes factor counts that width against M1, and the NDC does not.",
        "Probability   M0 0.225, M1 0.775, from even prior odds",
        "Sample size   80 (effective)",
    ]
    assert "NDC10 = 1.97e+434" in repr(example(log_ndc01=-1000))


def test_settings_show_only_when_they_act():
    assert "gamma" not in repr(example()) and "prior_odds" not in repr(example())
    result = example(gamma=2, prior_odds=3)
    assert "gamma = 2" in repr(result) and "prior_odds = 3" in repr(result)
    assert "γ = 2" in result.report() and "prior odds of 3 to 1 for M0" in result.report()
    assert "gamma" not in repr(example(gamma=2, log_ndc01=np.nan, basis="bayes_factor"))


def test_what_is_not_known_has_no_line():
    result = example(log_bf01=np.nan, tau=np.inf, n=np.nan, estimates=(), priors=())
    for text in (repr(result), result._repr_html_(), result.report()):
        assert not any(word in text for word in ("unknown", "undefined", "nan", "BF10", "τ"))


@pytest.mark.parametrize(
    ("centre", "width", "reason"),
    [
        (0, 30, "is 30 times wider than one observation's worth"),
        (0, 0.2, "is 5 times narrower than one observation's worth"),
        # Its height at zero is exp(-2) of the unit-information prior's.
        (2, 1, "puts 7.4 times less weight on M0"),
        (0, 1.1, None),
    ],
)
def test_the_gap_is_put_down_to_the_right_cause(centre, width, reason):
    text = repr(run("theta", normal_mean(with_z(1), lambda: pm.Normal("theta", centre, width))))
    assert reason in text if reason else "Why the gap" not in text


def test_priors_are_written_as_the_model_has_them():
    with pm.Model() as model:
        centre, scale = pm.StudentT("m", nu=4, mu=1, sigma=2), pm.Gamma("s", 8, 4)
        pm.Normal("y", pm.Normal("theta", centre, 2 * scale), 1, observed=with_z(1))
    assert run("theta", model).priors == (
        "theta ~ Normal(mu=m, sigma=f(s))",
        "m ~ StudentT(nu=4, mu=1, sigma=2)",
        "s ~ Gamma(alpha=8, scale=0.25)",
    )
    with pm.Model(coords={"k": ["a", "b"]}) as model:
        pm.Normal("y", pm.Normal("mu", 0, [3, 7], dims="k"), 1, observed=[0.5, 1])
    assert run("mu[b]", model).priors == ("mu[b] ~ Normal(mu=0, sigma=7)",)


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((1234567.8, 1230000, 1239000), "x = 1234600 (95% interval 1230000 to 1239000)"),
        ((3e-9, 1e-9, 5.3e-9), "x = 3.0e-09 (95% interval 1.0e-09 to 5.3e-09)"),
        ((-0.001, -0.2, 0.2), "x = 0.00 (95% interval -0.20 to 0.20)"),
        ((np.nan, -20, 30), "x has no stable mean (95% interval -20 to 30)"),
    ],
)
def test_estimates_on_any_scale(numbers, text):
    assert estimate("x", *numbers) == text


def test_the_report_has_all_that_the_guide_asks_for():
    report = example(null_hypothesis="<b>{0} = 0").report()
    assert "\n" not in report
    for words in (
        "M0 (<b>{0} = 0) against M1 (beta[age] ≠ 0)",
        "positive evidence for M1",
        "NDC10 = 3.44 (log NDC10 = 1.235 ± 0.004)",
        "beta ~ Normal(mu=0, sigma=100), the Bayes factor was BF10 = 0.0344",
        "automatically",
        "τ = 100",
        "n = 80",
        "0.31 (95% interval 0.10 to 0.53)",
        "Spitzner, D. J. (2014)",
    ):
        assert words in report
    failed = example(diagnostics=regression_result().diagnostics | {"failure": "R-hat is 2."})
    assert failed.report().endswith("No reliable result: R-hat is 2.")
