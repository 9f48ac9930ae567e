"""The steps that the solver takes, and where each point lies among them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats, Integers, Mask, nearest
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import evaluate
from bnode_stan.model.system import TIME_NAME
from bnode_stan.problem.dataset import MAX_COUNT, Points
from bnode_stan.problem.forcing import MAX_STEPS
from bnode_stan.problem.problem import USUAL_TOLERANCE, Problem
from bnode_stan.program.observations import side_by_side
from bnode_stan.program.symbols import Symbols


@dataclass(frozen=True)
class Grid:
    """From `start` to the last point, every step ends at each point, period, knot, event and change of covariate.

    Steps are also cut to follow the problem's `forcing`, and an adaptive solver starts afresh at each such cut.
    """

    problem: Problem
    start: float
    points: Points
    knots: Floats  # the ends of the intervals of process noise
    segments: bool = False  # whether each of those is solved by itself
    resumed: bool = False  # whether the states at `start` already follow any event at that time

    def data(self, symbols: Symbols, prefix: str = "") -> dict[str, Any]:
        times, n_series, covariates = self._times(), self.problem.data.n_series, self.problem.data.covariates
        knots = nearest(times, np.append(self.start, self.knots))
        bounds = knots if self.segments else np.array([0, len(times) - 1])
        n_steps, n_runs = max(int(np.diff(bounds).max()), 1), len(bounds) - 1
        # Short runs are padded with steps of no length.
        node = np.minimum(bounds[:-1] + np.arange(n_steps + 1)[:, None], bounds[1:])
        series = np.arange(n_series)

        def slots(nodes: Integers) -> Integers:
            """For nodes of shape (..., series, n). A node that ends a run is found at the end of that run."""
            run = np.maximum(np.searchsorted(bounds, nodes) - 1, 0)
            return np.asarray((series[:, None] * n_runs + run) * (n_steps + 1) + nodes - bounds[run] + 1)

        at = nearest(times, self.points.numbers)
        slot = slots(at)
        data: dict[str, Any] = {}
        if self.segments:
            # A point on a knot reads the state after that knot's noise, which is stored behind the path.
            behind = (n_steps + 1) * n_runs * n_series + series[:, None] * n_runs
            slot = np.where(np.isin(at, knots[1:]), behind + np.searchsorted(knots, at), slot)
            previous = n_series + series[:, None] * n_runs + np.arange(n_runs)
            previous[:, 0] = series + 1
            data |= {"start_index": previous.ravel(), "end_slot": slots(knots[1:]).ravel()}
        event = np.zeros(n_steps, dtype=int)
        if len(self.knots) and not self.segments:
            acts = knots[1:] - 1 if self.problem.system.noisy_states else knots[:-1]
            event[np.maximum(acts, 0)] = np.arange(1, len(knots))
        clock = times[node]
        middle = (clock[1:] + clock[:-1]) / 2
        of, system = symbols.of, symbols.system

        def by_name(prefix: str, by_cell: dict[str, Floats]) -> dict[str, Any]:
            return {of(prefix, name): symbols.gathered(name, by_cell) for name in system.covariates}

        held = {
            name: np.hstack([covariate.at(s, middle) for s in range(n_series)])
            for name, covariate in covariates.items()
        }
        rows = self.points.numbers if self.points.covariate_times is None else self.points.covariate_times
        at_points = {
            name: np.concatenate([covariate.at(s, rows + self._tolerance) for s in range(n_series)])
            for name, covariate in covariates.items()
        }
        point_time = np.tile(self.points.numbers, n_series)
        data |= {
            "n_steps": n_steps,
            "n_columns": n_runs * n_series,
            "clock": np.tile(clock, n_series),
            "column_series": np.repeat(series + 1, n_runs),
            "n_intervals": len(self.knots),
            "span": np.diff(np.append(self.start, self.knots)),
            "event": event,
            "interval_slot": slots(knots[:-1]).ravel(),
            "n_points": slot.size,
            "slot": slot.ravel(),
            "last_slot": slot[:, -1],
            "point_series": np.repeat(series + 1, len(at)),
            "point_time": point_time,
            **by_name("steps", held),
            **by_name("points", at_points),
        }
        jumps = [nearest(times, when) for when in self._event_times]
        # A node counts where a step reaches it, not where it is repeated to begin or to pad a run.
        reached = np.vstack([(node[0] == 0) & (not self.resumed), np.diff(node, axis=0) > 0])
        reached[0, 1:] = False
        for number, nodes in enumerate(jumps, 1):
            data[f"due{number}"] = np.tile(np.isin(node, nodes) & reached, n_series).astype(int)
        if jumps:
            ticks = clock + self._tolerance
            data |= by_name(
                "ticks",
                {x: np.hstack([u.at(s, ticks) for s in range(n_series)]) for x, u in covariates.items()},
            )
        if self.problem.stepping.adaptive:
            cut = np.isin(np.tile(node, n_series), np.concatenate([nearest(times, self.edges), *jumps]))
            pieces = self._pieces(data["clock"], event, list(held.values()), cut[:-1])
            data |= {"n_pieces": len(pieces), "pieces": np.array(pieces, dtype=int)}
        interval = np.minimum(
            np.searchsorted(self.knots, self.points.numbers - self._tolerance), len(self.knots) - 1
        )
        data["point_interval"] = (series[:, None] * len(self.knots) + interval + 1).ravel()
        for column in filter(system.counts_incidence, system.observations):
            began = self.points.began
            first = nearest(times, next(began[cell] for cell in system.cells_of(column) if cell in began))
            steps = at - np.arange(max(int((at - first).max()), 1))[:, None, None]
            window = slots(np.where(steps > first, steps, 0))  # nothing has flowed at node 0
            data |= {
                of("longest", column): len(window),
                of("window", column): window.reshape(len(window), -1),
            }
        trials = self._trials(self.problem.known | at_points | {TIME_NAME: point_time})
        for column, seen in system.observations.items():
            if seen.has_trials:
                data[of("trials", column)] = side_by_side([trials[cell] for cell in system.cells_of(column)])
        return {prefix + name: value for name, value in data.items()}

    @property
    def _tolerance(self) -> float:
        """Times this close are the same time, rounded differently."""
        end = float(self.points.numbers[-1])
        return 1e-9 * (end - self.start) + 1e-13 * max(abs(end), abs(self.start))

    @property
    def _event_times(self) -> list[Floats]:
        """Of each event, those that fall on this grid."""
        first, last = self.start - self._tolerance, self.points.numbers[-1] + self._tolerance
        every = map(self.problem.data.clock.event_times, self.problem.system.events)
        return [times[(times >= first) & (times <= last)] for times in every]

    @property
    def edges(self) -> Floats:
        """The times that the solver cannot step over, even if nothing else ends a step."""
        if not self.problem.stepping.adaptive:
            return self._times()
        return self.problem.forcing.cut(np.unique([self.start, max(self.points.numbers[-1], self.start)]))

    def _times(self) -> Floats:
        end = self.points.numbers[-1]
        changes = [
            when for covariate in self.problem.data.covariates.values() for when, _ in covariate.changes
        ]
        changes += self._event_times
        began = [values.ravel() for values in self.points.began.values()]
        first = self.edges if self.problem.stepping.adaptive else [self.start]
        marks = np.unique(np.concatenate([first, self.points.numbers, self.knots, *began, *changes]))
        marks = marks[(marks >= self.start) & (marks <= max(end, self.start))]
        marks = marks[np.append(True, np.diff(marks) > self._tolerance)]
        counts = np.ones(len(marks) - 1)
        if not self.problem.stepping.adaptive:
            counts = np.maximum(np.ceil(np.diff(marks) / self.problem.stepping.step / 1.05), 1)
        if counts.sum() > MAX_STEPS:
            raise InputError(
                f"The solver would take {counts.sum():,.0f} steps from t0 = {self.start:g} to {end:g}; the "
                f"limit is {MAX_STEPS:,}. Check t0, shorten the span, or use a longer step or --solver rk45."
            )
        between = [
            np.linspace(a, b, int(n) + 1)[1:] for (a, b), n in zip(pairwise(marks), counts, strict=True)
        ]
        times = np.concatenate([marks[:1], *between])
        return times if self.problem.stepping.adaptive else self.problem.forcing.cut(times)

    def _pieces(
        self, clock: Floats, event: Integers, held: list[Floats], cut: Mask
    ) -> list[tuple[int, int, int]]:
        system, fresh = self.problem.system, cut.copy()
        fresh[0] = True
        # A difference of running totals loses digits, so a closer solve counts each step's flows from zero.
        fresh |= bool(system.counted_flows) and self.problem.stepping.tolerance < USUAL_TOLERANCE
        fresh[np.roll(event, 1 if system.noisy_states else 0) > 0] = True
        for values in held:
            fresh[1:] |= np.diff(values, axis=0) != 0
        pieces = []
        for column, length in enumerate((np.diff(clock, axis=0) > 0).sum(axis=0)):
            edges = [*np.flatnonzero(fresh[:length, column]), length]
            pieces += [(column + 1, int(a) + 1, int(b - a)) for a, b in pairwise(edges)]
        return pieces

    def _totals(self, cells: list[str]) -> Integers:
        """What the cells of a multinomial add up to at each point. Where the data are blank, the last total holds."""
        data = self.problem.data
        totals = pd.DataFrame(np.sum([data.values[cell] for cell in cells], axis=0))
        if (totals > MAX_COUNT).any(axis=None):
            raise InputError(f'"{cells[0]}" is part of a total above the limit of {MAX_COUNT:,} for counts.')
        held = totals.where(totals > 0).ffill(axis=1).bfill(axis=1).fillna(1)
        if self.points is data.points:
            return totals.fillna(held).to_numpy(dtype=int).ravel()
        return held.to_numpy(dtype=int)[:, -1].repeat(len(self.points.numbers))

    def _trials(self, known: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Integers] = {}
        grouped = self.problem.system.grouped
        for name, seen in grouped.observations.items():
            for cells in grouped.share_sets(name) if seen.is_shares else ():
                found |= dict.fromkeys(cells, self._totals(cells))
        for column, seen in self.problem.system.observations.items():
            if "n" in seen.arguments:
                n = np.broadcast_to(evaluate(seen.arguments["n"], known), known[TIME_NAME].shape)
                if not (np.isclose(n, np.round(n), rtol=1e-12) & (n >= 0) & (n <= MAX_COUNT)).all():
                    raise InputError(f'The binomial\'s n for "{column}" must be a whole number, 0 or more.')
                found[column] = np.round(n).astype(int)
        return found
