"""Test a parameter of the model that the user already has."""

from collections.abc import Mapping
from typing import Any

from .._method.outcome import AskedBasis
from .._result import Result
from .answering import answer
from .question import Side
from .request import Choices
from .results import reported
from .settings import Potentials, Seed, Settings, generator, working
from .user_model import user_models


def hypothesis(
    var_names: Any,
    *,
    model: Any = None,
    idata: Any = None,
    against: Any = "complement",
    coords: Mapping[str, Any] | None = None,
    null: Any = None,
    alternative: Side = "two-sided",
    rope: Any = None,
    prior_odds: float = 1.0,
    gamma: float = 1.0,
    information: Any = None,
    n: float | None = None,
    neutral_data: Any = None,
    basis: AskedBasis = "auto",
    potentials: Potentials = None,
    mcse: float | None = 0.01,
    max_time: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    backend: str | None = None,
    **sample_kwargs: Any,
) -> Result:
    """Weigh a hypothesis about the parameters of a model.

    Parameters
    ----------
    var_names : str, PyTensor expression, or a list of them
        M0 as text, such as "mu[a] < mu[b]" or "p / q = 2". Or quantities, which are tested jointly
        at `null`: variables, labels such as "beta[dose]", a formula's terms, or any smooth
        expression.
        A term's bare name is its main effect: averaged with equal weights over the factors that it
        interacts with, at the mean of covariates. That of a group or Gaussian-process term tests
        that it is absent. In a text, with a label or with `coords`, a name is the coefficient.
    model : pm.Model or bambi.Model
        By default, the model in context.
    idata : trace
        The model's trace. Without one, the model is sampled.
    against : str
        M1: another text, "unconstrained", or by default the "complement" of M0.
    coords : dict
        The labels of the elements to test, by dimension.
    null : float, array or dict
        By default 0, or what a `UnitInformation` prior states. A dict maps names to values.
        With an interval, it is where the unit-information prior is centred.
    alternative : {"two-sided", "greater", "less"}
        A side applies to every tested element. For a term, this and `null` and `rope` act on the
        averaged slope, or on the other level less the reference level, or on the spread.
    rope : (float, float)
        An interval to take the place of the point null.
    prior_odds : float
        The odds of M0 to M1 after seeing neutral data.
    gamma : float
        Multiplies the NDC for M0.
    information : float, array or expression of the model's variables
        Replaces the automatic unit information.
    n : float
        Replaces only its sample size.
    neutral_data : array or dict
        Data that favour neither model, by the name of an observed variable or `pm.Data`. The NDC
        is then the Bayes factor divided by theirs, formula (1).
    basis : {"auto", "ndc", "bayes_factor"}
        What the verdict rests on. By default the NDC, unless the prior is narrower than unit
        information or the data do not bound the effect.
    potentials : {"prior", "likelihood"} or dict
        The role of every `Potential`, or of each by name. It is needed where it changes the answer.
    mcse : float or None
        Work continues until the Monte Carlo error of the logs is below this. None takes one trace
        of each model that is needed.
    max_time : float
        Seconds for the whole call, apart from a first `pm.sample`. It replaces the default budget.
    random_seed, progressbar, backend, **sample_kwargs
        As in `pm.sample`.

    Returns
    -------
    Result

    Examples
    --------
    >>> with pm.Model():
    ...     _ = pm.Binomial("heads", 200, pm.Beta("p", 1, 1), observed=130)
    ...     result = ndc.hypothesis("p = 0.5", random_seed=1, progressbar=False)
    >>> round(result.log_bf01, 1)
    -6.7
    """
    settings, rng = Settings.of(locals()), generator(random_seed)
    [user] = user_models({"idata": (model, idata)}, settings, rng)
    request = user.request(var_names, Choices(coords, null, alternative, rope, against))
    fit = user.fit
    with working(settings, "Weighing the evidence") as report:
        found = answer(fit, request, settings, rng, report)
    return reported(found, settings, rng, fit.trace)
