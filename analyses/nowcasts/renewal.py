"""R_t on renewal processes that are simulated case by case, beside Cori's estimate."""

import numpy as np
import pandas as pd
from scipy.stats import gamma

import bnode_stan as bnode

DAYS, BURN_IN = 120, 40
COURSES = {
    "Steps": ([0, 39, 40, 79, 80, DAYS], [1.25, 1.25, 0.75, 0.75, 1.2, 1.2]),
    "Ramps": ([0, 20, 60, 100, DAYS], [1.3, 1.3, 0.7, 1.25, 1.25]),
}
GENERATION, DELAYS = (5.0, 2.5), {"none": None, "7 days": (7.0, 3.5)}
WEEKDAYS = np.array([1, 1, 1, 1, 0.9, 0.6, 0.5])


def _gamma(mean: float, sd: float) -> gamma:
    return gamma((mean / sd) ** 2, scale=sd**2 / mean)


def simulated(course: str, delay: tuple[float, float] | None, seed: int) -> tuple[pd.Series, pd.Series]:
    """The daily reports, and the true R_t by date of infection."""
    rng, total = np.random.default_rng(seed), BURN_IN + DAYS
    truth = np.interp(np.arange(total) - BURN_IN, *COURSES[course])
    infectors, reports = np.zeros(total + 200), np.zeros(total + 200)
    infectors[:8] = rng.choice([8, 30])
    for day in range(total):
        infected = rng.poisson(truth[day] * infectors[day])
        gaps = _gamma(*GENERATION).rvs(infected, random_state=rng).round().clip(1)
        np.add.at(infectors, day + gaps.astype(int), 1)
        waits = _gamma(*delay).rvs(infected, random_state=rng).round() if delay else np.zeros(infected)
        np.add.at(reports, day + waits.astype(int), 1)
    days = pd.date_range("2024-01-01", periods=DAYS)
    counts = rng.binomial(reports[BURN_IN:total].astype(int), 0.8 * WEEKDAYS[days.day_of_week])
    return pd.Series(counts, days), pd.Series(truth[BURN_IN:], days)


def cori(counts: pd.Series) -> pd.Series:
    """The posterior mean over the week that ends on each day, with EpiEstim's usual prior."""
    weights = np.diff(_gamma(*GENERATION).cdf(np.append([0, 0], np.arange(1, 30) + 0.5)))
    pressure = pd.Series(np.convolve(counts, weights)[: len(counts)], counts.index)
    return (1 + counts.rolling(7).sum()) / (0.2 + pressure.rolling(7).sum())


def scored(course: str, delay_name: str, seed: int) -> dict:
    """From the day on which Cori's estimate has a full past, to the last for which its centred version exists."""
    delay = DELAYS[delay_name]
    counts, truth = simulated(course, delay, seed)
    frame = counts.rename("cases").rename_axis("time").reset_index()
    fit = bnode.fit(bnode.forecaster(), frame, cores=1, progress=False)
    rates = bnode.rt(fit, GENERATION, delay, cores=1, progress=False)
    ours = (
        rates.quantiles([0.025, 0.5, 0.975])
        .query("variable == 'rt'")
        .pivot_table("value", "time", "quantile")
    )
    usual, shift = cori(counts), 3 + round(delay[0] if delay else 0)
    medians = {"Ours": ours[0.5], "Cori": usual, "Cori, centred": usual.shift(-shift)}
    errors = {name: (x - truth)[truth.index[21:-shift]].abs().mean() for name, x in medians.items()}
    covered = truth.between(*(ours[level][truth.index] for level in (0.025, 0.975))).mean()
    return {
        "R_t": course,
        "Delay": delay_name,
        "Converged": rates.diagnostics.converged,
        "Covered": covered,
    } | errors
