"""What a result works out only when asked: the null trace and the per-draw comparisons."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from .._api.settings import one_thread
from .._errors import Refused, WrongType
from .._numerics.density import chunks, pinned, prefixed, rows, spread_out, thinned
from .._numerics.quadrature.conditional import log_integral, log_integral_on_grid
from .._numerics.ratio.bridged import TRACE
from .._numerics.ratio.direct import DirectRatio
from .._numerics.sampling.posterior import Posterior
from .._pymc import traces
from .._result import Result, UnreliableWarning
from .analysis import Analysis
from .evidence import Hypothesis


class LiveDetails:
    """`null_points` are the given null trace's draws of φ."""

    def __init__(
        self, analysis: Analysis, idata: Any, null_idata: Any = None, null_points: Any = None
    ) -> None:
        self.analysis, self.idata = analysis, idata
        self._null_idata, self._null_points = null_idata, null_points
        evidence = analysis.evidence
        self._sampled = evidence.null.draws if evidence and evidence.main.samples_null else None
        self.seed = int(analysis.rng.integers(2**63))

    @cached_property
    def null_idata(self) -> Any:
        if self._null_idata is not None or self._sampled is None:
            return self._null_idata
        problem = self.analysis.problem
        if not self._sampled.size:
            return None
        draws = problem.space.decode(problem.at_null(rows(self._sampled)))
        return traces.build(problem.space.graph, draws, len(self._sampled))

    def _null_draws(self) -> np.ndarray:
        evidence = self.analysis.evidence
        assert evidence
        for draws in (self._null_points, self._sampled):
            if draws is not None:
                return draws
        rng = np.random.default_rng(self.seed)
        return Posterior(evidence.null.density, evidence.main.null_draws(256, rng)[None]).first(
            TRACE, rng
        )

    def _log_integral(self, hypothesis: Hypothesis, phi: np.ndarray) -> np.ndarray:
        logs = []
        for box, ratio in zip(hypothesis.boxes, hypothesis.ratios):
            assert ratio.full.draws is not None
            fold, density = ratio.full.fold, replace(box, shear=None).restrict(hypothesis.density)
            if isinstance(ratio, DirectRatio) and box.size == 1 and not fold.modes:
                theta = np.unique(ratio.full.draws[..., 0])
                grid = np.r_[spread_out(theta, 128), np.linspace(theta[0], theta[-1], 64)]
                starts = prefixed(np.median(theta, keepdims=True), phi)
                logs.append(log_integral_on_grid(density, starts, grid))
                continue
            groups = fold.points_by_mode(256, np.random.default_rng(self.seed))
            groups = groups or [thinned(ratio.full.draws, 256)]
            for points, share in zip(groups, fold.shares(density) or [density]):
                theta = points[:, : box.size]
                starts = prefixed(np.median(theta, axis=0), phi)
                logs.append(log_integral(share, starts, theta.std(axis=0)))
        return np.logaddexp.reduce(logs, axis=0) - hypothesis.log_constant.value

    def _log_bf01(self, phi: np.ndarray) -> np.ndarray:
        """Formula (5), with M1's own prior on φ cancelling."""
        problem, evidence = self.analysis.problem, self.analysis.evidence
        assert evidence
        if evidence.interval:
            null = self._log_integral(evidence.interval, phi)
        else:
            null = pinned(problem.rest, problem.null).log(phi)
        with np.errstate(invalid="ignore"):
            return null - self._log_integral(evidence.full, phi)

    @cached_property
    def conditional(self) -> xr.Dataset:
        analysis, evidence = self.analysis, self.analysis.evidence
        if evidence is None:
            return xr.Dataset()
        size, calibration = analysis.problem.size, analysis.calibration
        box, ratio = evidence.full.boxes[0], evidence.full.ratios[0]
        rng = np.random.default_rng(self.seed)
        full = analysis.full.points if analysis.problem.question.plain else evidence.full_draws()

        def at(draws: np.ndarray, own: bool) -> np.ndarray:
            logs = []
            for z in chunks(draws):
                phi = counterpart = z[:, size:] if own else z
                if own and len(evidence.full.boxes) == 1:
                    # The unit information belongs at M0's values of φ, never at M1's.
                    counterpart = ratio.images(box.unconstrain(z), rng)
                logs.append(
                    self._log_bf01(phi)
                    + (calibration.log_inverse(counterpart) if calibration else 0)
                )
            return np.concatenate(logs).reshape(draws.shape[:2])

        with one_thread():
            variables = {
                "null": (("null_chain", "null_draw"), at(self._null_draws(), False)),
                "alt": (("chain", "draw"), at(full, True)),
            }
        return xr.Dataset(variables, attrs={"quantity": "log_ndc01" if calibration else "log_bf01"})


def reported(analysis: Analysis, *traces_and_points: Any) -> Result:
    """The result that a public call returns, with a warning if it is unreliable."""
    result = analysis.result(LiveDetails(analysis, *traces_and_points))
    if not result.reliable:
        message = f"No reliable result for {analysis.problem.question.label}: {analysis.failure}"
        warnings.warn(message, UnreliableWarning, stacklevel=3)
    return result


def analysis_of(result: Result) -> tuple[Analysis, int]:
    """What further questions about a result start from, and a seed for them."""
    if not isinstance(result, Result):
        raise WrongType(
            f"result must come from compare or hypothesis, not be a {type(result).__name__}."
        )
    if not isinstance(result.details, LiveDetails):
        raise Refused(
            "A saved or pickled result has no model. Run the test again with idata=result.idata, "
            "which samples little or nothing."
        )
    if not result.reliable or result.details.analysis.evidence is None:
        raise Refused(f"There is nothing to build on. {result.verdict}")
    return result.details.analysis, result.details.seed
