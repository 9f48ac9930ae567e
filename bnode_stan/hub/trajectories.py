"""Joint paths of every location, for each of a hub's weekly targets, from what was known on a reference date."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bnode_stan.arrays import Floats
from bnode_stan.data.frame import SERIES, TIME
from bnode_stan.data.vintages import WEEK, Reports
from bnode_stan.draws.verdict import Verdict
from bnode_stan.errors import InputError
from bnode_stan.fitting.methods import sampling_for
from bnode_stan.fitting.plan import Plan
from bnode_stan.fitting.update import fit_signals
from bnode_stan.hub.fit import HubFit
from bnode_stan.hub.signals import VALUE, Known, known_on
from bnode_stan.hub.weights import weights_for
from bnode_stan.results.forecaster_fit import AHEAD, ForecasterFit, check_reach, paths
from bnode_stan.wording import quoted

_PAST_WEEKS = 5
_RATIO_WEEKS = 6
_LIKE_THE_WHOLE = (0.8, 1.25)


@dataclass(frozen=True)
class Trajectories:
    """`values` are (paths, weeks, locations). The first weeks are past, with the revisions to come."""

    values: Floats
    weeks: pd.DatetimeIndex
    locations: pd.DataFrame
    reported: pd.DataFrame
    counts: bool
    verdict: Verdict
    notes: tuple[str, ...]

    def at(self, weeks: pd.DatetimeIndex) -> Floats:
        """The values in these weeks. Before the paths begin they are as reported, or else 0."""
        values = np.tile(self.reported.reindex(weeks).fillna(0).to_numpy(), (len(self.values), 1, 1))
        drawn = weeks >= self.weeks[0]
        values[:, drawn] = self.values[:, self.weeks.searchsorted(weeks[drawn])]
        return values


def simulate_paths(
    targets: Mapping[str, Reports],
    until: Mapping[str, pd.Timestamp],
    places: pd.DataFrame,
    day: pd.Timestamp,
    *,
    count: int,
    plan: Plan,
    fit: HubFit | None = None,
    backfill: bool = True,
) -> tuple[dict[str, Trajectories], list[str]]:
    """`count` paths of each target in `until`, as far as its week there, and notes on the round as a whole.

    The first two targets read each other. One that has no recent data is left out, if another can be forecast.
    """
    prior, seen = (fit.prior, fit.seen_through) if fit else weights_for(next(iter(targets)), day)
    notes = [f"The weights saw data up to {seen:%Y-%m-%d}, so this is no true forecast."] * (seen >= day)
    known, refusals = {}, {}
    for name, reports in targets.items():
        try:
            known[name] = known_on(day, reports, places, prior)
        except InputError as error:
            refusals[name] = error
    if not set(until) & set(known):
        raise refusals[next(iter(until))]
    notes += [f"Left out {quoted(name)}. {error}" for name, error in refusals.items() if name in until]
    signals = []
    for name, one in known.items():
        vintages = one.signal.vintages or (fit.vintages_for(name, one.signal.laid) if fit else None)
        signals.append(replace(one.signal, vintages=vintages if backfill else None))
    sampling, settings = sampling_for("nuts", {})
    with threadpool_limits(1):
        fits = dict(zip(known, fit_signals(signals, sampling(settings, plan, lambda _: None)), strict=True))
        drawn = {
            name: _drawn(fits[name], known[name], places, until[name], count)
            for name in known
            if name in until
        }
    return drawn, notes


def _drawn(
    fit: ForecasterFit, known: Known, places: pd.DataFrame, until: pd.Timestamp, count: int
) -> Trajectories:
    reported, rng = known.reported, np.random.default_rng([fit.seed, 3])
    steps = max((until - reported.index[-1]) // WEEK, 1)
    check_reach(steps)
    in_order = {SERIES: list(reported)}
    posterior = fit.tree["posterior"].to_dataset().stack(path=["chain", "draw"], create_index=False)
    posterior = posterior.isel(path=np.resize(rng.permutation(posterior.sizes["path"]), count))
    posterior = posterior.drop_vars(["chain", "draw"]).rename(path="draw").expand_dims("chain")
    projected = fit.tree["projection"].to_dataset().isel({AHEAD: slice(steps)})
    future = paths(fit.model, projected, posterior.transpose("chain", "draw", ...), rng).sel(in_order)

    # Each path goes on from one version of the latest weeks' final values, and the paths take the versions in turn.
    past = fit.seen_per_period()[VALUE].isel({TIME: slice(-_PAST_WEEKS, None)}).expand_dims("weights")
    if "nowcast" in fit.tree.children:
        past = fit.tree["nowcast"].to_dataset()["versions"].combine_first(past.squeeze("weights"))
    past = past.sel(in_order).transpose("weights", TIME, SERIES)
    values = np.concatenate([past.to_numpy()[np.arange(count) % len(past)], future.to_numpy()[0]], axis=1)
    # A week that is still missing takes the path's next value.
    for week in range(past.sizes[TIME] - 1, -1, -1):
        values[:, week] = np.where(np.isnan(values[:, week]), values[:, week + 1], values[:, week])

    counts, places = fit.model.kind == "counts", places.loc[list(reported)]
    population = places["population"].to_numpy()
    values = _with_nation(values, reported, population, counts)
    values = np.minimum(values.round(), np.ceil(population) - 1) if counts else values.clip(max=1)
    weeks = pd.date_range(past[TIME].to_numpy()[0], periods=values.shape[1], freq=WEEK)
    return Trajectories(values, weeks, places, reported, counts, fit.verdict, known.notes)


def _with_nation(values: Floats, reported: pd.DataFrame, population: Floats, counts: bool) -> Floats:
    """If the largest location is made up of the others, its paths become their sum, or their mean by population.

    That is scaled by the recent ratio of the two, which allows for any places that are left out.
    """
    whole, (low, high) = int(population.argmax()), _LIKE_THE_WHOLE
    shares = np.where(np.arange(len(population)) == whole, 0, 1 if counts else population / population[whole])
    if len(population) < 3 or not low < population[whole] / (population.sum() - population[whole]) < high:
        return values
    recent = reported.interpolate(limit_direction="both").to_numpy()[-_RATIO_WEEKS:]
    # In a week that some place did not report, the whole lacks it too.
    weights = (
        0.5 ** np.arange(len(recent))[::-1] * 0.01 ** reported.isna().any(axis=1).to_numpy()[-len(recent) :]
    )
    ratio = (weights @ recent[:, whole] + 1e-12) / (weights @ recent @ shares + 1e-12)
    if not low < ratio < high:
        return values
    values[..., whole] = ratio * (values @ shares)
    return values
