"""Every form of hypothesis, against closed forms."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import pymc_ndc as ndc

from ..helpers import (
    QUIET,
    assert_matches,
    formula_2,
    log_quad,
    normal_mean,
    regression,
    regression_exact,
    rough_trace,
    run,
    with_z,
)

MEANS, ROWS = np.array([0.1, 0.5, 0.35]), 25
GROUPS = with_z(0, ROWS)[:, None] + MEANS


def savage_dickey(covariance, contrasts, null=0.0):
    """log BF01 for contrasts of the three group means, whose prior is Normal(0, covariance)."""
    gain = covariance @ np.linalg.inv(covariance + np.eye(3) / ROWS)
    a, at = np.atleast_2d(contrasts), null + np.zeros(len(np.atleast_2d(contrasts)))
    after = stats.multivariate_normal(a @ gain @ MEANS, a @ (covariance - gain @ covariance) @ a.T)
    return {
        "log_bf01": after.logpdf(at)
        - stats.multivariate_normal(cov=a @ covariance @ a.T).logpdf(at)
    }


def groups(prior):
    with pm.Model(coords={"group": ["a", "b", "c"]}) as model:
        pm.Normal("y", prior(), 1, observed=GROUPS)
    return model


@pytest.mark.parametrize("z", [6, 10])
def test_null_far_in_the_tail(z):
    assert_matches(
        run("theta", normal_mean(with_z(z), lambda: pm.Normal("theta"))),
        {"log_bf01": formula_2(z, 1)},
    )


def test_cauchy_prior():
    value = -log_quad(lambda t: 25 * t - 50 * t**2 + stats.cauchy.logpdf(t, 0, 0.707), -2, 2)
    assert_matches(
        run("theta", normal_mean(with_z(2.5), lambda: pm.Cauchy("theta", 0, 0.707))),
        {"log_bf01": value},
    )


@pytest.mark.parametrize("z", [-5, 0.5, -30])
def test_sides(z):
    model, shrunk = normal_mean(with_z(z)), z * (1 + 1e-4) ** -0.5
    for side, sign in (("greater", 1), ("less", -1)):
        value = formula_2(z, 10) - np.log(2) - special.log_ndtr(sign * shrunk)
        assert_matches(
            run("theta", model, alternative=side),
            {"log_bf01": value, "log_ndc01": value - np.log(10)},
        )


def test_a_half_normal_prior_is_a_one_sided_test():
    value = formula_2(1, 10) - np.log(2) - special.log_ndtr(1)
    result = run("theta", normal_mean(with_z(1), lambda: pm.HalfNormal("theta", 10)))
    assert_matches(result, {"log_bf01": value, "log_ndc01": value - np.log(10)})


def test_a_transform_added_to_the_tested_prior_is_normalised():
    model = normal_mean(
        with_z(1), lambda: pm.Normal("theta", 0, 10, transform=pm.distributions.transforms.log)
    )
    assert_matches(
        run("theta", model, {"theta": 0.1}),
        {"log_bf01": formula_2(1, 10) - np.log(2) - special.log_ndtr(1)},
    )


@pytest.mark.parametrize(("z", "half"), [(1.5, 0.1), (0, 0.6), (9, 0.1)])
def test_interval_null(z, half):
    def log_odds(mean, sd):
        inside = stats.norm.cdf(half, mean, sd) - stats.norm.cdf(-half, mean, sd)
        return np.log(inside) - np.log(
            stats.norm.cdf(-half, mean, sd) + stats.norm.sf(half, mean, sd)
        )

    after = log_odds(z / 10 / 1.0001, 100.01**-0.5)
    expected = {"log_bf01": after - log_odds(0, 10), "log_ndc01": after - log_odds(0, 1)}
    assert_matches(run("theta", normal_mean(with_z(z)), rope=(-half, half)), expected)
    declared = normal_mean(with_z(z), lambda: ndc.UnitInformation("theta", 1, tau=10))
    assert_matches(run("theta", declared, rope=(-half, half)), expected)


def test_interval_null_for_a_vector():
    def log_odds(mean, sd):
        inside = np.prod(stats.norm.cdf(0.4, mean, sd) - stats.norm.cdf(-0.4, mean, sd))
        return special.logit(inside)

    model = groups(lambda: pm.Normal("mu", 0, 10, dims="group"))
    value = log_odds(MEANS[:2] / 1.0004, 25.01**-0.5) - log_odds(np.zeros(2), 10)
    assert_matches(
        run("mu", model, coords={"group": ["a", "b"]}, rope=(-0.4, 0.4)), {"log_bf01": value}
    )


def test_flat_prior_has_formula_13():
    result = run("theta", normal_mean(with_z(2), lambda: pm.Flat("theta")))
    assert_matches(result, {"log_ndc01": 0.5 * np.log(100) - 2})
    assert np.isnan(result.log_bf01)


def test_elements_by_label_and_with_other_nulls():
    model, trace, *_ = regression()
    for column, label in enumerate(["dose", "age"]):
        result = ndc.hypothesis("beta", coords={"term": [label]}, model=model, idata=trace, **QUIET)
        assert_matches(result, regression_exact(column))
        assert result.null_hypothesis == f"beta[{label}] = 0"
    result = run(
        "mu",
        groups(lambda: pm.Normal("mu", 0, 3, dims="group")),
        coords={"group": ["c", "a"]},
        null=[0.3, -0.1],
    )
    assert_matches(
        result, savage_dickey(9 * np.eye(3), [[0, 0, 1], [1, 0, 0]], np.array([0.3, -0.1]))
    )


def test_several_variables():
    model = groups(lambda: pt.stack([pm.Normal(name, 0, 3) for name in "abc"]))
    result = run(["a", "c"], model, null={"c": 0.2})
    assert_matches(result, savage_dickey(9 * np.eye(3), [[1, 0, 0], [0, 0, 1]], np.array([0, 0.2])))


def test_elements_of_a_multivariate_normal():
    covariance = 0.3 * (np.eye(3) + 2)
    model = groups(lambda: pm.MvNormal("mu", np.zeros(3), covariance, dims="group"))
    assert_matches(run("mu", model, coords={"group": "b"}), savage_dickey(covariance, [0, 1, 0]))


def test_a_zero_sum_factor_whole_and_in_part():
    model = groups(lambda: pm.Normal("mean", 0, 2) + pm.ZeroSumNormal("effect", 3, dims="group"))
    centring = np.eye(3) - 1 / 3
    whole = run("effect", model)
    assert whole.nu == 2
    assert_matches(whole, savage_dickey(4 + 9 * centring, centring[:2]))
    assert_matches(
        run("effect", model, coords={"group": "c"}), savage_dickey(4 + 9 * centring, centring[2])
    )
    with pytest.raises(ValueError, match="tied together"):
        run("effect", model, null=1)


def test_order_constraint():
    with (model := groups(lambda: pm.Normal("mu", 0, 5, dims="group"))):
        pm.Deterministic("steps", model["mu"][1:] - model["mu"][:-1])
    steps = np.diff(np.eye(3), axis=0)
    ordered = stats.multivariate_normal(-steps @ MEANS * 25 / 25.04, steps @ steps.T / 25.04).cdf(
        [0, 0]
    )
    value = savage_dickey(25 * np.eye(3), steps)["log_bf01"] - np.log(6 * ordered)
    assert_matches(run("steps", model, alternative="greater"), {"log_bf01": value})


def test_a_difference_of_two_proportions():
    with pm.Model() as model:
        p = pm.Beta("p", 2, 2, shape=2)
        pm.Deterministic("difference", p[0] - p[1])
        pm.Binomial("y", 40, p, observed=[25, 16])
    after = integrate.quad(lambda q: stats.beta.pdf(q, 27, 17) * stats.beta.pdf(q, 18, 26), 0, 1)[0]
    assert_matches(run("difference", model), {"log_bf01": np.log(after / 1.2)})


def test_a_simplex_whole_and_in_part():
    counts = np.array([18, 9, 13])
    with pm.Model() as model:
        pm.Multinomial("y", 40, pm.Dirichlet("p", np.ones(3)), observed=counts)
    whole = stats.dirichlet.logpdf(np.ones(3) / 3, counts + 1) - np.log(2)
    unit = np.log(27**0.5 / (2 * np.pi))
    assert_matches(
        run("p", model, null=1 / 3), {"log_bf01": whole, "log_ndc01": whole + np.log(2) - unit}
    )
    part = stats.beta.logpdf(0.3, 19, 24) - stats.beta.logpdf(0.3, 1, 2)
    assert_matches(run("p", model, null=0.3, coords={"p_dim_0": 0}), {"log_bf01": part})


def test_null_on_the_boundary():
    def coin(heads):
        with pm.Model() as model:
            pm.Binomial("y", 12, pm.Uniform("p", 0, 1), observed=heads)
        return run("p", model)

    none = coin(0)
    assert_matches(none, {"log_bf01": np.log(13)})
    assert none.basis == "bayes_factor"
    assert np.isnan(none.log_ndc01)
    assert coin(1).prob_null == 0
    assert "inf" not in repr(coin(1))


def test_a_horseshoe_has_a_bayes_factor_only():
    model = normal_mean(
        with_z(2), lambda: pm.Deterministic("theta", pm.HalfCauchy("scale", 1) * pm.Normal("z"))
    )
    bf10 = integrate.quad(lambda s: np.exp(-formula_2(2, s)) * stats.halfcauchy.pdf(s), 0, np.inf)[
        0
    ]
    for spelling in ("theta", "scale * z = 0"):
        result = run(spelling, model, trace=rough_trace)
        assert_matches(result, {"log_bf01": -np.log(bf10)})
        assert np.isnan(result.log_ndc01)
        assert "horseshoe" in result.notes[0]


def test_given_information_and_sample_size():
    model = normal_mean(with_z(2))
    assert_matches(run("theta", model, information=4), {"log_ndc01": formula_2(2, 10) - np.log(20)})
    assert_matches(run("theta", model, n=25), {"log_ndc01": formula_2(2, 10) - np.log(20)})
    with pytest.raises(ValueError, match="positive definite"):
        run("theta", model, information=-1)


def test_a_likelihood_in_a_potential():
    y = with_z(2)
    with pm.Model() as model:
        pm.Potential("likelihood", pm.logp(pm.Normal.dist(pm.Normal("theta", 0, 10)), y))
    result = run("theta", model)
    assert_matches(result, {"log_bf01": formula_2(2, 10)})
    assert_matches(result, {"log_ndc01": formula_2(2, 10) - np.log(10)})
    assert_matches(run("theta", model, information=1), {"log_ndc01": formula_2(2, 10) - np.log(10)})


@pytest.mark.parametrize("sd", [1, 100])
@pytest.mark.parametrize("trap", ["duplicate", "every level"])
def test_columns_that_repeat_others(sd, trap):
    x = np.linspace(0, 1, 100)
    design = np.c_[x, x] if trap == "duplicate" else np.eye(4)[np.arange(100) % 4]
    with pm.Model() as model:
        mean = pm.Normal("alpha", 0, sd) + design @ pm.Normal("beta", 0, sd, shape=design.shape[1])
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=with_z(2))
    with pytest.raises(ValueError, match="cannot identify"):
        run("beta", model, {"sigma": 1}, coords={"beta_dim_0": 0})


def test_models_that_get_no_number():
    y, x = with_z(2), np.linspace(0, 1, 100)
    with pm.Model() as model:
        a, b, _ = (pm.Normal(name, 0, 5) for name in ("a", "b", "unused"))
        pm.Deterministic("ratio", a / b)
        pm.Deterministic("growth", pt.exp(a / 1000))
        pm.Normal("y", (a + b) * x, observed=y)
    for name, message in {
        "a": "identify",
        "unused": "identify",
        "ratio": "identify",
        "growth": "identify",
    }.items():
        with pytest.raises(ValueError, match=message):
            run(name, model, {"a": 1, "b": 1}, null=1)
    with pytest.raises(ValueError, match="cannot be summed out"):
        ndc.hypothesis("a", model=normal_mean(y, lambda: pm.Normal("a") * pm.Poisson("times", 2)))
    with pm.Model(), pytest.raises(ValueError, match="Minibatch"):
        pm.Normal("y", pm.Normal("a"), observed=pm.Minibatch(y, batch_size=10), total_size=100)
        ndc.hypothesis("a")
    with pytest.raises(ValueError, match="limit is 500"):
        ndc.hypothesis("a", model=normal_mean(np.zeros(501), lambda: pm.Normal("a", shape=501)))
    with pytest.raises(TypeError, match="no model"):
        ndc.hypothesis("a")
