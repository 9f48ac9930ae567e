"""Chronos-2 on logs, as a script of its own that needs only the `benchmarks` extra.

python chronos_peer.py FILE.csv HORIZON OUT    forecasts and plots a file of dates and counts
python chronos_peer.py HISTORIES.npz HORIZON OUT.npy    gives (histories, horizon, levels) for logs
"""

import sys
from pathlib import Path

import numpy as np
import torch
from chronos import Chronos2Pipeline

LEVELS = [0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99]


def quantiles(histories: list[np.ndarray], horizon: int) -> np.ndarray:
    pipeline, found = Chronos2Pipeline.from_pretrained("amazon/chronos-2"), {}
    by_length = np.argsort([len(history) for history in histories])
    for batch in np.array_split(by_length, -(-len(histories) // 32)):
        inputs = [torch.tensor(histories[index][-4096:], dtype=torch.float32) for index in batch]
        predicted, _ = pipeline.predict_quantiles(inputs, prediction_length=horizon, quantile_levels=LEVELS)
        found |= {index: values[0].numpy() for index, values in zip(batch, predicted, strict=True)}
    return np.array([found[index] for index in range(len(histories))]).clip(0, 21)


def forecast_file(path: Path, horizon: int, out: Path) -> None:
    import pandas as pd
    from matplotlib.figure import Figure

    seen = pd.read_csv(path, index_col=0, parse_dates=True).iloc[:, 0]
    times = pd.date_range(seen.index[-1], periods=horizon + 1, freq=pd.infer_freq(seen.index))[1:]
    table = pd.DataFrame(np.expm1(quantiles([np.log1p(seen.to_numpy())], horizon)[0]), times, LEVELS)
    out.mkdir(parents=True, exist_ok=True)
    table.stack().to_csv(out / "forecast.csv")
    ax = Figure().subplots()
    ax.plot(seen[-100:], "k.", table[0.5], "C1")
    ax.fill_between(times, table[0.025], table[0.975], color="C1", alpha=0.3)
    ax.figure.savefig(out / "forecast.png")


if __name__ == "__main__":
    source, steps, target = Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
    if source.suffix == ".npz":
        np.save(target, quantiles(list(np.load(source).values()), steps))
    else:
        forecast_file(source, steps, target)
