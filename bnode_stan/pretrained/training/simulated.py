"""Simulated series. They teach what real archives hold too little of, and cannot be learned by heart."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from bnode_stan.arrays import Floats
from bnode_stan.pretrained.library import stan
from bnode_stan.pretrained.panel import DAY, Panel, steps_in_block, window_length
from bnode_stan.pretrained.training.reporting import counted, log_uniform, wandering

_PLACES = 6
_YEAR = 365.2425


def _partly_shared(
    rng: Generator, n_times: int, shared: float, memory: float, smoothing: float = 0
) -> Floats:
    """Noise for each place, of whose variance the places share a part."""
    noise = wandering(rng, (n_times, _PLACES + 1), memory, smoothing)
    return np.asarray(np.sqrt(shared) * noise[:, :1] + np.sqrt(1 - shared) * noise[:, 1:])


def _ends(rng: Generator, n_times: int, period: float) -> Floats:
    return np.arange(n_times) * period + rng.integers(1000, 18000)


def _drivers(rng: Generator, days: int) -> tuple[Floats, Floats, Floats, Floats]:
    """The arguments of `simulated_onsets` for one disease in a few places, and their populations."""
    generation, people = (
        log_uniform(rng, 2.5, 16),
        log_uniform(rng, 1e4, 1e8) * log_uniform(rng, 0.2, 5, _PLACES),
    )
    day = np.arange(days)[:, None]
    season = rng.uniform(0, 0.35) * (rng.random() < 0.7) * np.cos(2 * np.pi * (day / _YEAR + rng.random()))
    drift = log_uniform(rng, 0.03, 0.3) * _partly_shared(rng, days, rng.random(), rng.uniform(10, 120))
    arrived = day >= rng.integers(0, 150, _PLACES) * (rng.random() < 0.6)
    contact = (1 + log_uniform(rng, 0.15, 2.5)) * np.exp(season + drift) * arrived
    escape = (rng.random((days, 1)) < rng.choice([0, 1 / 250])) * rng.uniform(0, 0.6, (days, 1))
    rates = np.broadcast_arrays(
        1 - np.exp(-2 / generation),
        1 / log_uniform(rng, 150, 3000),
        log_uniform(rng, 0.003, 1) / people,
        log_uniform(rng, 1, 3000) * generation * (rng.random() < 0.7),
        1 / log_uniform(rng, 7, 90),
        log_uniform(rng, 1, 100, _PLACES) / people,
    )
    return contact, escape.repeat(_PLACES, axis=1), np.array(rates), people


def epidemics(rng: Generator, count: int, days: int) -> list[Panel]:
    """Daily cases of `count` diseases in a few places each, and a later, smaller signal such as deaths."""
    contact, escape, rates, people = map(
        np.hstack, zip(*(_drivers(rng, days) for _ in range(count)), strict=True)
    )
    onsets = stan("simulated_onsets", contact=contact, escape=escape, rates=rates) * people
    panels = []
    for ill in np.hsplit(onsets, count):
        means = ill * log_uniform(rng, 0.002, 0.5)
        means += rng.integers(2) * log_uniform(rng, 1e-3, 0.1) * means.mean(axis=0)
        testing = log_uniform(rng, 0.02, 0.25) * _partly_shared(rng, days, rng.random(), rng.uniform(2, 15))
        lag = int(rng.integers(22))
        later = gaussian_filter1d(np.pad(means, ((lag, 0), (0, 0)))[:days], 1 + lag / 4, axis=0)
        severity = log_uniform(rng, 0.01, 0.5) * np.exp(0.2 * wandering(rng, later.shape, 60))
        cases, outcomes = counted(rng, means * np.exp(testing), True), counted(rng, later * severity, True)
        first = Panel(cases, _ends(rng, days, DAY), DAY, companion=outcomes)
        panels += [first, replace(first, values=outcomes, companion=cases)]
    return panels


def _steady_growth(rng: Generator, n_times: int, week: float) -> Floats:
    """Log counts that rise and fall in turn, each time exponentially, for months on end."""
    heights = (-1.0) ** np.arange(n_times) * rng.uniform(1, 6, n_times)
    turns = (
        np.cumsum(np.append(0, np.abs(np.diff(heights)) / log_uniform(rng, 0.08, 1.1, n_times - 1))) * week
    )
    return np.asarray(gaussian_filter1d(np.interp(np.arange(n_times), turns, heights), 1.5 * week))


def endemic(rng: Generator, period: float) -> Panel:
    """A few places whose log counts are a cycle, most often yearly, that varies in timing and size, plus drift."""
    n_times = int(window_length(period) * rng.uniform(0.6, 1.6)) + 60
    year, week, shared, time = _YEAR / period, 7 / period, rng.random(), np.arange(n_times)[:, None]

    def noise(low: float, high: float, memory: float, smoothing: float = 0) -> Floats:
        return log_uniform(rng, low, high) * _partly_shared(rng, n_times, shared, memory, smoothing)

    cycle = year * (1 if rng.random() < 0.75 else float(log_uniform(rng, 0.3, 4)))
    phase = 2 * np.pi * (time / cycle + rng.random() + noise(0.005, 0.12, cycle / 2, cycle / 8))
    wave = np.sum(
        [
            rng.normal() * np.cos(k * phase + rng.uniform(0, 2 * np.pi)) / k ** rng.uniform(1, 2.5)
            for k in range(1, 6)
        ],
        axis=0,
    )
    logs = log_uniform(rng, 0.08, 1.8) * (rng.random() < 0.8) * wave / wave.std()
    logs *= np.exp(noise(0.05, 0.5, year, year / 6))
    logs += noise(0.05, 1, week * rng.uniform(4, 40), week * float(log_uniform(rng, 1, 8)))
    logs += noise(0.02, 0.3, week * float(log_uniform(rng, 1, 20))) + noise(
        0.05, 1, week * rng.uniform(100, 1000)
    )
    logs += 0.08 * rng.normal() * time / year
    kind = rng.random()
    if kind < 0.12:  # a steady rate, seen through counting noise alone
        logs *= log_uniform(rng, 0.002, 0.1)
    elif kind < 0.42:
        logs = 0.1 * logs + _steady_growth(rng, n_times, week)[:, None]
    means = (
        np.exp((logs - logs.mean()).clip(-9, 6)) * log_uniform(rng, 0.3, 3, _PLACES) / steps_in_block(period)
    )
    means = log_uniform(rng, 0.5, 20_000) * (
        means + rng.integers(2) * log_uniform(rng, 0.01, 0.3) * means.mean(axis=0)
    )
    return Panel(counted(rng, means, period == DAY), _ends(rng, n_times, period), period)
