"""The final test: forecasts to be made of the diseases, countries and years that training never saw."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analyses.pretraining.corpus import PERIODS, TEST_FROM, Record
from bnode_stan.pretrained.panel import DAY, WEEK, Panel, steps_in_block
from bnode_stan.pretrained.training.archive import summed

SPACING_NAMES = {period: name for name, period in PERIODS.items()}
_WITH_HINDSIGHT = "idobe_tycho"  # Its outbreaks were chosen by how they turned out.
_CUT_SHORT = 0.35  # of the tasks, which keep 8 to 80 weeks or months of their past


@dataclass(frozen=True)
class Task:
    """One or several series up to an origin, and what came after. The arrays are (times, series)."""

    source: str
    period: float
    kind: str
    ends: np.ndarray
    past: np.ndarray
    future: np.ndarray

    @property
    def spacing(self) -> str:
        return SPACING_NAMES[self.period]

    @property
    def unit(self) -> float:
        """Scores are on log(1 + value / unit). Values that are not counts take their smallest positive one."""
        if self.kind == "counts":
            return 1.0
        return float(self.past[self.past > 0].min()) / (1 if (self.past == 0).any() else 10)

    def frame(self) -> pd.DataFrame:
        """The past as a user's table. A month is dated by its last day."""
        times = pd.to_datetime(self.ends - (self.spacing == "month"), unit="D")
        if self.past.shape[1] == 1:
            return pd.DataFrame({"time": times, "value": self.past[:, 0]})
        wide = pd.DataFrame(self.past, times.rename("time")).rename(columns="place {:02}".format)
        return wide.rename_axis(columns="series").stack().rename("value").reset_index()


def _groups(records: list[Record]) -> dict[tuple[float, str], list[tuple[Record, np.ndarray]]]:
    """For each spacing and source, its records with the cells that may be origins."""
    weekly = [replace(x, panel=summed(x.panel, WEEK)) for x in records if x.source == "jhu_covid"]
    groups = defaultdict(list)
    for record in (x for x in records + weekly if x.source != _WITH_HINDSIGHT):
        panel, block = record.panel, steps_in_block(record.panel.period)
        table = pd.DataFrame(panel.values)
        seen = table.notna()
        active = table.rolling(8 * block, min_periods=1).mean() >= (1 if panel.counts else 1e-9)
        usable = (
            seen & (seen.cumsum() >= 5 * block) & active & (seen.rolling(4).sum().shift(-4) == 4)
        ).to_numpy()
        name = record.source + f", {record.signal}" * (record.source in ("jhu_covid", "us_hubs"))
        later = (panel.ends >= TEST_FROM)[:, None] & ~record.set_aside
        for label, cells in (name, usable & record.set_aside), (f"{name} (later year)", usable & later):
            if cells.any():
                groups[panel.period, label].append((record, cells))
    return groups


def _task(source: str, record: Record, time: int, series: np.ndarray, rng: np.random.Generator) -> Task:
    panel: Panel = record.panel
    horizon, kept = 28 if panel.period == DAY else 12, time + 1
    if rng.random() < _CUT_SHORT:
        shortest = 4 if panel.period == DAY else 8
        kept = int(steps_in_block(panel.period) * np.exp(rng.uniform(np.log(shortest), np.log(80))))
    seen = np.flatnonzero(np.isfinite(panel.values[: time + 1, series]).any(axis=1))
    past = slice(min(seen[seen > time - kept][0], seen[-3]), time + 1)
    future = np.full((horizon, len(series)), np.nan)
    after = panel.values[time + 1 : time + 1 + horizon, series]
    future[: len(after)] = after
    kind = "counts" if panel.counts else "percent" if "percent" in record.signal else "proportion"
    return Task(source, panel.period, kind, panel.ends[past], panel.values[past, series], future)


def _origins(
    records: list[Record], most: int, rng: np.random.Generator
) -> Iterator[tuple[str, Record, np.ndarray]]:
    for (_, source), parts in sorted(_groups(records).items()):
        sizes = np.array([cells.sum() for _, cells in parts])
        if sizes.sum() >= 150:
            for index in rng.choice(
                len(parts), min(most, sizes.sum() // 2), p=sizes**0.5 / (sizes**0.5).sum()
            ):
                yield source, *parts[index]


def single_tasks(records: list[Record], most: int) -> list[Task]:
    """Up to `most` for each spacing and source that has 150 origins or more."""
    rng, tasks = np.random.default_rng(0), []
    for source, record, cells in _origins(records, most, rng):
        time, series = rng.choice(np.argwhere(cells))
        tasks.append(_task(source, record, time, np.array([series]), rng))
    return tasks


def joint_tasks(records: list[Record], most: int) -> list[Task]:
    """Three to eight places of one source, whose counts can be added up."""
    rng, tasks = np.random.default_rng(1), []
    for source, record, cells in _origins(records, most, rng):
        times = np.flatnonzero(cells.sum(axis=1) >= 3)
        if record.panel.counts and len(times):
            time = rng.choice(times)
            tasks.append(_task(source, record, time, rng.permutation(np.flatnonzero(cells[time]))[:8], rng))
    return tasks
