"""Answer a request of any shape, by the tests that its plan calls for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from .._errors import Refused
from .._method.combining import SHIFT_CHAINS, SHIFT_DRAWS, Answer, log_shift
from .._method.constraints import ALWAYS, UNCONSTRAINED, Case, Geometry
from .._method.evidence import Integral
from .._method.outcome import Outcome, Report
from .._method.plan import Chain, Plan, Planner, Step
from .._pymc.adapter import model_of
from .._pymc.linear import is_plain
from .._pymc.reduction import Reduction
from .._pymc.target import declared, declared_null, label_of
from .._pymc.traces import Fit
from .curved_regions import counted, is_countable
from .estimates import estimated
from .pipeline import run_test, shared
from .question import Asked
from .request import EVERYTHING, Request, Stated, Statements, as_statements
from .settings import Settings


def _possible(cases: list[Case], stated: Stated) -> list[Case]:
    if not cases:
        raise Refused(
            f"No values that the model allows meet {stated.words!r}: its constraints contradict "
            "one another, or the bounds of a prior. Change or drop one."
        )
    return cases


def _alternative(
    asked: Statements, m0: list[Case], forms: Reduction, geometry: Geometry
) -> list[Case]:
    """What is left beside a hypothesis of fewer dimensions is, in probability, everything."""
    whole = [case for case in m0 if not case.fixed]
    if asked.is_complement and not (whole and whole[0].region == ALWAYS):
        return [whole[0]._replace(outside=True)] if whole else [UNCONSTRAINED]
    m1 = geometry.cases(forms.formula(asked.m1.bounds))
    if asked.is_complement and not m1:
        raise Refused(
            f"{asked.label} holds for all values that the model allows, so there is nothing to "
            "weigh it against."
        )
    return _possible(m1, asked.m1)


def _centres(asked: Statements, forms: Reduction, fit: Fit) -> dict[int, float]:
    """The null values that the user gave, or that a declared prior states."""
    centres = {}
    for index in range(len(forms.forms)):
        if declared(fit.graph, (part := forms.part(index, 0, False)).name):
            nulls = declared_null(fit.graph, part.name, fit.point()).ravel()
            centres[index] = nulls[part.positions].item()
    for formula in map(forms.formula, asked.centres):
        centres |= {c.form: c.value for term in formula for c in term if len(formula) == 1}
    return centres


def _planned(forms: Reduction, asked: Statements, fit: Fit) -> tuple[Plan, list[str]]:
    """Also the cases of each hypothesis that is a union, as notes."""
    formula = forms.formula(asked.m0.bounds)
    # Every form must be met before the geometry is drawn up.
    for bound in () if asked.is_complement else asked.m1.bounds.bounds():
        forms.formula(bound)
    centres, geometry = _centres(asked, forms, fit), forms.geometry()
    m0 = _possible(geometry.cases(formula), asked.m0)
    m1 = _alternative(asked, m0, forms, geometry)
    notes = [
        f"{name} has {len(cases)} cases, with equal shares of its prior probability: "
        f"{'; '.join(map(forms.words, cases))}."
        for name, cases in (("M0", m0), ("M1", m1))
        if len(cases) > 1
    ]
    return Planner(geometry, centres).plan(m0, m1), notes


def _as_asked(forms: Reduction, step: Step) -> Asked:
    parts = [forms.part(i, null, i in step.fixed) for i, null in zip(step.forms, step.null)]
    return Asked(label_of(parts), step.m0, step.m1, parts)


def as_one_test(fit: Fit, asked: Statements) -> Asked | None:
    """The same question, if it is a single test of linear forms at a point."""
    forms = Reduction(fit.graph, fit.draws, asked.bounds(), False)
    if not forms.is_linear:
        return None  # What was found of it may hold only near these draws.
    plan = _planned(forms, asked, fit)[0]
    alone = list(map(len, (*plan.m0, *plan.m1))) == [1, 0] and plan.steps[0].m0.is_point
    return replace(_as_asked(forms, plan.steps[0]), notes=asked.notes) if alone else None


def _by_tangents(forms: Reduction, asked: Statements, fit: Fit) -> Plan | None:
    """One test of a region's tangents, if it has a curved edge and can be counted."""
    curved = any(form.weights is None for form in forms.forms)
    region = all(bound.operator[0] in "<>" for bound in asked.m0.bounds.bounds())
    alone = asked.is_complement or asked.m1.bounds == EVERYTHING
    if not (curved and region and alone and is_countable(fit, asked.m0.bounds.indicator())):
        return None
    forms.by_tangents = True
    try:
        plan = _planned(forms, asked, fit)[0]
    except Refused:
        return None  # The tangents may leave no room, though the region does.
    one = len(plan.steps) == 1 and plan.steps[0].m0.marginal
    return plan if one and forms.has_tangents else None


def _nuisance(earlier: Outcome, later: Outcome, integral: Integral) -> np.ndarray:
    """One hypothesis's draws in a later test, as chains of the earlier one's φ."""
    z = model_of(earlier).space.encode(
        model_of(later).space.decode(integral.pooled_draws(SHIFT_DRAWS))
    )
    return z[:, earlier.problem.size :].reshape(SHIFT_CHAINS, SHIFT_DRAWS // SHIFT_CHAINS, -1)


def _shifted(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Each calibration of a chain, averaged over the posterior of the whole case."""
    found = list(outcomes)
    for (i, earlier), (_, later) in combinations(enumerate(outcomes), 2):
        if earlier.calibration and later.evidence and not (earlier.failure or later.failure):
            draws = (_nuisance(earlier, later, h) for h in (later.evidence.m0, later.evidence.m1))
            found[i] = found[i].shifted(log_shift(earlier, *draws))
    return found


def _answer_statements(
    fit: Fit, asked: Statements, settings: Settings, rng: np.random.Generator, report: Report | None
) -> tuple[Answer, Fit]:
    """Also the fit, which it may have searched."""
    # A stated information is in the units of the quantities as the user wrote them.
    forms = Reduction(fit.graph, fit.draws, asked.bounds(), settings.information is not None)
    plan, notes = _planned(forms, asked, fit)
    tangents = _by_tangents(forms, asked, fit)
    plan = tangents or plan
    steps, done = plan.steps, list[Outcome]()
    count = len(steps)
    if not count:
        raise Refused(f"Neither {asked.label} nor {asked.m1.words!r} constrains the model.")
    if count > 1 and settings.information is not None:
        raise Refused(
            f"{asked.label} takes {count} tests of different quantities, so one information= "
            "cannot serve. Leave it out, or pass n=."
        )
    # Many tests need one search for modes. So does a chart, in which a search is slow.
    if count > 1 or any(forms.forms[i].weights is None for i in steps[0].forms):
        fit = shared(fit, rng)
    # The errors of a chain add, and those of a union's cases are averaged.
    depth = sum(max(map(len, chains)) for chains in plan)
    settings = replace(settings, mcse=settings.mcse and settings.mcse / np.sqrt(2 * depth - 1))

    def run(step: Step, gamma: float) -> Outcome:
        question = _as_asked(forms, step)
        part = report and (lambda share: report((len(done) + share) / count))
        done.append(run_test(fit, question, replace(settings, gamma=gamma), rng, part))
        return done[-1]

    def of_chains(chains: list[Chain], gamma: float) -> list[list[Outcome]]:
        return [_shifted([run(s, 1 if i else gamma) for i, s in enumerate(c)]) for c in chains]

    # γ multiplies the NDC for M0 once, so it goes to a side that has a test in every case.
    gammas = (settings.gamma, 1.0) if all(plan.m0) else (1.0, 1 / settings.gamma)
    m0, m1 = map(of_chains, plan, gammas)
    if tangents:
        m0 = [[counted(m0[0][0], asked.m0.bounds.indicator(), rng)]]
    return Answer(asked.label, asked.m0.words, asked.m1.words, m0, m1, notes), fit


def answer(
    fit: Fit,
    request: Request,
    settings: Settings,
    rng: np.random.Generator,
    report: Report | None = None,
) -> Answer:
    if isinstance(request, Statements):
        found, fit = _answer_statements(fit, request, settings, rng, report)
    elif is_plain(fit.graph, request.parts, fit.draws):
        found = Answer.of(run_test(fit, request, settings, rng, report))
    else:
        statements = as_statements(fit.graph, request)
        found, fit = _answer_statements(fit, statements, settings, rng, report)
    notes = [*request.notes, *found.notes]
    estimates = estimated(found.outcomes, rng, (fit, request))
    return replace(found, label=request.label, notes=notes, estimates=estimates)
