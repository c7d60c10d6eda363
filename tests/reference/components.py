"""Exact answers for variance components, with the effects integrated out by hand.

A model's linear predictor is `design @ root(h) @ e` plus an offset, for standard normal e and a few
scales h. Nothing here uses the package.
"""

from functools import reduce

import numpy as np
from scipy import linalg, special

from . import exact


def indicators(labels):
    return np.equal.outer(labels, np.unique(labels)).astype(float)


def axis(log_prior, low, high, count=24):
    """Nodes for a scale, evenly spaced in its root, and their log weights under its prior."""
    edges, step = np.linspace(low**0.5, high**0.5, count + 1, retstep=True)
    roots = edges[:-1] + step / 2
    return roots**2, log_prior(roots**2) + np.log(2 * roots * step)


ZERO = np.zeros(1), np.zeros(1)


def grid(*axes):
    nodes = np.stack(np.meshgrid(*(a[0] for a in axes), indexing="ij"), -1).reshape(-1, len(axes))
    return nodes, reduce(np.add.outer, [a[1] for a in axes]).ravel()


def normal(y, design, root, axes):
    """Nodes, and log weights that sum to the marginal likelihood. The first scale is the noise."""
    (nodes, log_w), gram, cross = grid(*axes), design.T @ design, design.T @ y

    def log_likelihood(h):
        t = np.array([root(x) for x in h]) / h[:, :1, None]
        precision, b = t.mT @ gram @ t + np.eye(t.shape[2]), cross @ t / h[:, :1]
        fit = (b * np.linalg.solve(precision, b[..., None])[..., 0]).sum(axis=1)
        squares = y @ y / h[:, 0] ** 2 - fit + np.linalg.slogdet(precision)[1]
        return -(squares + len(y) * np.log(2 * np.pi * h[:, 0] ** 2)) / 2

    pieces = np.array_split(nodes, 1 + len(nodes) // 500)
    return nodes, log_w + np.concatenate([log_likelihood(h) for h in pieces])


def unit_width(tested, others, counts, weights):
    """Of a spread whose standard effects have the columns `tested`, as the docs define it.

    `others` are the columns of all other standard effects, and `counts` the sizes of their
    variables. `weights` is each row's information on its linear predictor.
    """
    root = np.sqrt(weights * np.ones(len(tested)))[:, None]
    tested, others = root * tested, root * others
    absorbed = np.linalg.solve(others.T @ others + np.eye(len(counts)), others.T @ tested)
    of_data, of_priors = ((tested - others @ absorbed) ** 2).sum(), (absorbed**2).sum(axis=1)
    return (len(tested) * of_data + counts @ of_priors) ** 0.5 / (of_data + of_priors.sum())


def answers(null, full, log_height, width):
    """From each model's nodes and weights, the prior's log height at zero, and `width(h)`."""
    log_bf01 = special.logsumexp(null[1]) - special.logsumexp(full[1])
    shares = special.softmax(null[1])
    mean = sum(p * width(h) for h, p in zip(null[0], shares) if p > 1e-7)
    log_c = np.log(2 / np.sqrt(2 * np.pi) / mean) - log_height
    return {"log_bf01": log_bf01, "log_ndc01": log_bf01 - log_c}


def smooth_basis(x, count, c):
    """An HSGP's basis, and the roots of an ExpQuad kernel's spectral density as a function."""
    x = x - (x.max() + x.min()) / 2
    half = c * x.max()
    omega = np.pi * np.arange(1, count + 1) / (2 * half)

    def roots(length):
        return np.sqrt(np.sqrt(2 * np.pi) * length * np.exp(-((length * omega) ** 2) / 2))

    return np.sin(np.outer(x + half, omega)) / np.sqrt(half), roots


def logistic(y, design, sds, log_prior, start, draws=2000, nodes=5):
    """As `normal`, for independent effects with `sds(h)`, by Laplace's method and then weights."""
    rng, mode = np.random.default_rng(0), np.zeros(design.shape[1])

    def log_joint(e, columns):
        eta = e @ columns.T
        return eta @ y - np.logaddexp(0, eta).sum(axis=-1) - (e**2).sum(axis=-1) / 2

    def log_integral(log_h, count=0):
        columns = design * sds(np.exp(log_h))
        e = mode / sds(np.exp(log_h))
        for _ in range(50):
            p = special.expit(columns @ e)
            upper = linalg.cholesky(columns.T * (p * (1 - p)) @ columns + np.eye(len(e)))
            e = e + (step := linalg.cho_solve((upper, False), columns.T @ (y - p) - e))
            if np.abs(step).max() < 1e-9:
                break
        mode[:] = e * sds(np.exp(log_h))
        w = rng.normal(size=(count, len(e))) if count else np.zeros((1, len(e)))
        if count:
            # The mean is off the mode by the third derivatives, which makes weights uneven.
            white = linalg.solve_triangular(upper, columns.T, trans="T")
            skew = white @ (p * (1 - p) * (1 - 2 * p) * (white**2).sum(axis=0))
            e = e - linalg.solve_triangular(upper, skew) / 2
        logs = (
            log_joint(e + linalg.solve_triangular(upper, w.T).T, columns) + (w**2).sum(axis=1) / 2
        )
        return special.logsumexp(logs) - np.log(len(w)) - np.log(np.diag(upper)).sum()

    def laplace(points):
        return np.array([log_integral(x) + log_prior(np.exp(x)) + x.sum() for x in points])

    points, log_w = exact.weighted_nodes(laplace, np.log(start), nodes)
    return np.exp(points), log_w + [log_integral(x, draws) - log_integral(x) for x in points]
