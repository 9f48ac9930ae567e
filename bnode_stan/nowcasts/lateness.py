"""What is known of late reports, from vintages or from the user's word, and the final values that follow from it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.special import gammainc

from bnode_stan.arrays import Floats
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.nowcasts.ladder import Triangle
from bnode_stan.nowcasts.library import functions, stan_file
from bnode_stan.pretrained.network import Prior
from bnode_stan.pretrained.panel import MOST_STEPS, Panel, steps_in_block
from bnode_stan.pretrained.paths import Adjustments, Scale, draw_paths
from bnode_stan.pretrained.projection import Reader
from bnode_stan.pretrained.tables import LEAST_VALUES

ERROR_PARAMETERS = (
    "delay_error",
    "delay_error_power",
    "count_noise",
    "delay_bias",
    "holiday_bias",
    "holiday_error",
)
_SETTLED = 0.002  # the open share below which a value counts as final
TELLING = 0.02  # the least share of a value that says anything about the whole
_MOST_ERRORS, _ERRORS_WORTH = 1500, 150  # that are fitted, and as how many independent ones they count
_MISHAPS, _MISHAP_SIZE = 0.03, 1.5  # their share of the first reports, and their mean error in logs
WIDEST = 1.0  # the largest standard deviation of a log error


@dataclass(frozen=True)
class Lateness:
    """For the latest periods, oldest first, and each series: the `share` of the final value that is in, and the share
    that is still `open` to change, up or down.
    """

    share: Floats
    open: Floats
    rising: np.ndarray
    """Where hardly any of the change to come is downwards."""
    holiday: float = 0.0
    """How far the latest reports were upset by one, from 0 to 1."""

    @classmethod
    def by_age(cls, share: Floats, open_: Floats, panel: Panel) -> "Lateness":
        """From rows that start with the latest period. Periods that have settled are left out."""
        count = min(np.flatnonzero((open_ > _SETTLED).any(axis=1)).max(initial=-1) + 1, len(panel.ends))
        shape = count, panel.values.shape[1]
        share, open_ = (np.broadcast_to(x[:count][::-1], shape) for x in (share, open_))
        return cls(share, open_, share <= 1 - 0.9 * open_)

    @classmethod
    def unknown(cls, periods: int, panel: Panel) -> "Lateness":
        """The last periods are still filling up, and nothing says how fast."""
        return cls.by_age(np.zeros((periods, 1)), np.ones((periods, 1)), panel)

    @classmethod
    def from_delay(cls, mean: float, sd: float, period: float, panel: Panel) -> "Lateness":
        """For a gamma delay, with reports up to the end of the last period. Events fall evenly over a period."""
        waited = period * (np.arange(MOST_STEPS)[:, None] + (np.arange(14) + 0.5) / 14)
        share = gamma_cdf(waited, mean, sd).mean(axis=1, keepdims=True)
        late = cls.by_age(share, 1 - share, panel)
        # A small share depends much on the delay's exact shape, so the doubt about it goes on growing.
        return replace(late, open=-np.log(late.share.clip(TELLING, 1)))


def gamma_cdf(x: np.ndarray, mean: float, sd: float) -> Floats:
    shape = (mean / max(sd, 1e-3 * mean)) ** 2
    return np.asarray(gammainc(shape, np.maximum(x, 0) * shape / mean))


def least_values(panel: Panel) -> Floats:
    """For each series, half of one count. Other values are taken to be as precise as a count of 500."""
    return (
        np.full(panel.values.shape[1], 0.5)
        if panel.counts
        else np.nanmean(panel.values, axis=0) / 1000 + 1e-100
    )


def errors_program(triangle: Triangle | None) -> StanProgram:
    """The posterior of the ladder's errors, from its earlier ones. With none, it is their prior."""
    data: dict[str, np.ndarray] = dict.fromkeys(
        ["error", "open", "share", "size", "holiday", "resolved"], np.ones(1)
    ) | {"weight": np.zeros(1)}
    past = triangle.past_errors() if triangle else None
    if triangle and past is not None and len(past):
        past = past.query(f"resolved > 0.5 and open > {_SETTLED} and share > {TELLING} and size >= 0")
        weight = 0.5 ** (past["ago"] / (30 if triangle.daily else 15)) * np.sqrt(past["open"])
        if len(past):
            # Systematic sampling in proportion to the weights keeps the gradient cheap.
            places = np.searchsorted(
                weight.cumsum(), (np.arange(_MOST_ERRORS) + 0.5) / _MOST_ERRORS * weight.sum()
            )
            rows, times = np.unique(places, return_counts=True)
            worth = min(_ERRORS_WORTH, weight.sum()) / _MOST_ERRORS
            data = {name: past[name].to_numpy()[rows] for name in data if name != "weight"} | {
                "weight": worth * times
            }
    return StanProgram(stan_file("errors"), data | {"n": len(data["weight"])})


def final_values(
    panel: Panel, late: Lateness, raw: Floats, prior: Prior, rng: Generator
) -> tuple[Floats, Floats, Floats]:
    """(draws, periods, series) of the final values; and (periods, series) of the doubt about the logs of the shares,
    and of the bias by which those logs are too high, as after a holiday.

    `raw` has draws of the parameters of errors.stan. Older periods follow the ladder. The latest ones, of which least
    is in, also follow the network's forecast of them from those before.
    """
    count, least = len(late.share), least_values(panel)
    reported, ceiling = panel.values[-count:], panel.ceiling or np.inf
    telling = (late.share > TELLING) & ~np.isnan(reported)
    ladder = np.where(telling, reported / late.share.clip(TELLING), np.nan).clip(0, ceiling)
    young = max(steps_in_block(panel.period), 2, count - int((late.share > 0.3).all(axis=1).cumprod().sum()))
    young = min(young, count, MOST_STEPS, len(panel.ends) - LEAST_VALUES)
    expected = (
        _expected(panel, ladder, young, len(raw), prior, rng)
        if young > 0
        else np.empty((len(raw), 0, len(least)))
    )

    size = np.nan_to_num(ladder) + least
    size[count - young :] = np.sqrt(size[count - young :] * (np.median(expected, axis=0) + least))
    arguments = {"open": late.open, "share": late.share.clip(TELLING), "size": size / (2 * least)}
    arguments["holiday"] = np.full(size.shape, late.holiday)
    sizes = functions("errors").call(
        "error_sizes", raw=raw, **{name: x.ravel() for name, x in arguments.items()}
    )
    bias, drift, noise = np.reshape(sizes, (3, len(raw), *reported.shape))
    # Half of the drift's variance is shared by all periods and series. A random scale gives the tails of t.
    shared, own, counted = rng.standard_normal((len(raw), 1, 1)), *rng.standard_normal((2, *bias.shape))
    errors = drift.clip(max=WIDEST) * (shared + own) / np.sqrt(2) + noise.clip(max=WIDEST) * counted
    tails = np.sqrt(3 / rng.chisquare(3, (len(raw), 1, len(least)))).clip(max=6)
    logs = np.log(ladder + least) + bias + tails * errors

    for series in range(len(least) if young > 0 else 0):
        paths, known = np.log(expected[:, :, series] + least[series]), telling[count - young :, series]
        logs[:, count - young :, series] = _conditioned(
            paths, logs[:, count - young :, series][:, known], known, rng
        )
    values = (np.exp(logs) - least).clip(0, ceiling)
    floor = np.where(late.rising, reported, np.nan)
    values = np.where(values < floor, floor, values)
    return values.round() if panel.counts else values, np.median(drift, axis=0), np.median(bias, axis=0)


def _expected(panel: Panel, ladder: Floats, young: int, draws: int, prior: Prior, rng: Generator) -> Floats:
    """The network's paths through the `young` latest periods, which it does not see."""
    values = np.concatenate([panel.values[: -len(ladder)], ladder])
    earlier = replace(panel, values=values[:-young], ends=panel.ends[:-young], companion=None)
    none = np.zeros((draws, values.shape[1]))
    scale = Scale(panel.counts, panel.ceiling, np.diff(panel.ends)[-young:] / panel.period)
    times = np.arange(1, young + 1) / steps_in_block(panel.period)
    return draw_paths(
        Reader(earlier, prior).ahead().first(young), Adjustments(none, none, none + 1), times, scale, rng
    )


def _conditioned(paths: Floats, measured: Floats, known: np.ndarray, rng: Generator) -> Floats:
    """Move each path towards its own draw of the measurements, as far as their variances say (Matheron's rule).

    A measurement far from every path may be a mishap, such as a batch of reports that was lost or sent twice. Each
    path ignores it with the chance that it is one.
    """
    if not known.any():
        return paths
    spread = np.atleast_2d(np.cov(paths.T)) + 1e-3 * np.eye(len(known))
    joint = spread[np.ix_(known, known)] + np.cov(measured.T)
    width, miss = np.sqrt(np.diag(joint)), np.median(measured - paths[:, known], axis=0)
    ordinary = (1 - _MISHAPS) * np.exp(-2.5 * np.log1p((miss / width) ** 2 / 2)) * 0.53 / width
    mishap = _MISHAPS * np.exp(-np.abs(miss) / _MISHAP_SIZE) / (2 * _MISHAP_SIZE)
    ignored = rng.random(measured.shape) * (ordinary + mishap) < mishap
    each = joint + 1e6 * ignored[:, None] * np.eye(len(joint))
    return np.asarray(
        paths + np.linalg.solve(each, (measured - paths[:, known])[..., None])[..., 0] @ spread[known]
    )
