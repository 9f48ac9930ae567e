"""The data, and densities of γ by quadrature. This file uses SciPy alone, so that it checks the samplers."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.integrate import odeint
from scipy.interpolate import BSpline, CubicSpline
from scipy.sparse.linalg import spsolve
from scipy.stats import gaussian_kde

TIMES = np.linspace(0, 20, 401)
NOISE = np.array([0.5, 0.4])
NEAR_MODE = np.linspace(2.75, 3.25, 1201)


def field(v, r, gamma):
    return gamma * (v - v**3 / 3 + r), -(v - 0.2 + 0.2 * r) / gamma


def path(gamma):
    return odeint(lambda x, _: field(*x, gamma), [-1, 1], TIMES, rtol=1e-9, atol=1e-9)


OBSERVED = path(3.0) + NOISE * np.random.default_rng(0).normal(size=(2, len(TIMES))).T
FRAME = pd.DataFrame({"time": TIMES, "V": OBSERVED[:, 0], "R": OBSERVED[:, 1]})


def log_likelihood(gamma):
    return -0.5 * np.square((OBSERVED - path(gamma)) / NOISE).sum()


class Profile:
    """−min J over a cubic spline with a free start, on a fit's knots and in its spreads, by Gauss-Newton."""

    def __init__(self, knots, spreads):
        breaks = np.unique(knots)
        sites = (
            breaks[:-1, None] + np.diff(breaks)[:, None] * (0.5 + np.array([-0.5, 0.5]) / 3**0.5)
        ).ravel()
        basis = BSpline(knots, np.eye(len(knots) - 4), 3)
        self.seen, self.values, self.slopes = map(
            sparse.csr_array, (basis(TIMES), basis(sites), basis(sites, 1))
        )
        self.weights = np.concatenate([np.sqrt(np.repeat(np.diff(breaks) / 2, 2)) / s for s in spreads])
        self.first = np.linalg.lstsq(basis(TIMES), path(3.0))[0].T

    def __call__(self, gamma, penalty):
        root, c = np.sqrt(2 * penalty) * self.weights, self.first

        def residuals(c):
            gaps = np.concatenate((self.slopes @ c.T).T - field(*(self.values @ c.T).T, gamma))
            return np.concatenate([((self.seen @ c.T - OBSERVED) / NOISE).T.ravel(), root * gaps])

        for _ in range(50):
            v, here = self.values @ c[0], residuals(c)
            gaps = [
                [self.slopes - sparse.diags_array(gamma * (1 - v**2)) @ self.values, -gamma * self.values],
                [self.values / gamma, self.slopes + 0.2 / gamma * self.values],
            ]
            scatter = sparse.block_diag([self.seen / sd for sd in NOISE])
            jacobian = sparse.vstack([scatter, sparse.diags_array(root) @ sparse.block_array(gaps)])
            step = spsolve((jacobian.T @ jacobian).tocsc(), -jacobian.T @ here).reshape(c.shape)
            while (gain := here @ here - np.square(residuals(c + step)).sum()) < -1e-9:
                step /= 2
            c = c + step
            if gain < 1e-4:
                break
        return -0.5 * np.square(residuals(c)).sum()


def mode_density(log_density):
    """On NEAR_MODE, the positive half of a density that is even in γ and has no mass elsewhere."""
    coarse = NEAR_MODE[::40]
    logs = CubicSpline(coarse, [log_density(gamma) for gamma in coarse])(NEAR_MODE)
    density = np.exp(logs - logs.max())
    return density / np.trapezoid(density, NEAR_MODE) / 2


def sampled_densities(draws):
    """For each sign, Scott's kernel estimate of |γ| on NEAR_MODE, weighted by that mode's share."""
    modes = [np.abs(draws[side]) for side in (draws < 0, draws > 0)]
    return [
        gaussian_kde(mode)(NEAR_MODE) * len(mode) / draws.size if len(set(mode)) > 1 else 0 * NEAR_MODE
        for mode in modes
    ]


def distance(densities, reference):
    """D = ∫ (numeric − sampled)² dγ."""
    return sum(np.trapezoid(np.square(density - reference), NEAR_MODE) for density in densities)
