"""Forecast with forecaster.stan and its weights, which must be beside this file. It needs cmdstanpy and matplotlib.

    python forecast.py FILE.csv HORIZON OUT [CEILING]

The first column holds dates, such as 2024-01-31, and each of the others a series. CEILING is 100 for percentages.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cmdstanpy import CmdStanModel
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

HERE = Path(__file__).parent
HUB_LEVELS = [0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99]


def on_calendar(frame, horizon):
    """The values, with a row for every period up to the end of the forecast, and the period in days."""
    frame = frame.dropna(how="all").dropna(how="all", axis=1)
    reported = frame.iloc[:, 1:].notna().any(axis=1).to_numpy()
    if reported.sum() < 3:
        raise ValueError("Give at least 3 rows of a date and one or more values, with commas between them.")
    if horizon not in range(1, 53):
        raise ValueError("The horizon must be a whole number from 1 to 52.")
    written = frame.iloc[:, 0].astype(str).str.strip()
    given = pd.DatetimeIndex(pd.to_datetime(written, format="%Y-%m-%d", errors="coerce"))
    if given.hasnans:
        raise ValueError(
            f"'{written[given.isna()].iloc[0]}' in the first column is not a date like 2024-01-31."
        )
    if given.has_duplicates:
        raise ValueError(
            f"{written[given.duplicated()].iloc[0]} has two rows. Give each series a column of its own."
        )

    gap = given.sort_values().to_series().diff().mode()[0].days
    monthly = 28 <= gap <= 31 and given.is_month_start.all()
    if not monthly and gap not in (1, 7):
        raise ValueError("The dates must be a day or a week apart, or be the first days of months.")
    step = "MS" if monthly else f"{gap}D"
    past = pd.date_range(given[reported].min(), given[reported].max(), freq=step)
    if len(astray := given[reported].difference(past)):
        raise ValueError(f"{astray[0]:%Y-%m-%d} is not on the same weekday as {past[0]:%Y-%m-%d}.")
    dates = pd.date_range(past[0], periods=len(past) + horizon, freq=step)
    return frame.iloc[reported, 1:].set_axis(given[reported]).reindex(
        dates
    ), 365.2425 / 12 if monthly else gap


def forecaster_data(frame, horizon, ceiling=0):
    """The program's data, and the values by date, with empty rows for the forecast."""
    if not ceiling >= 0:
        raise ValueError("The ceiling must be a number, such as 100 for percentages.")
    cells, period = on_calendar(frame, horizon)
    values = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    for name, column in values.items():
        bad = cells[name].notna() & ~column.between(0, ceiling or sys.float_info.max)
        if bad.any():
            limit = " to the ceiling" if ceiling else ""
            raise ValueError(
                f"'{cells[name][bad].iloc[0]}' in column '{name}' is not a number from 0 up{limit}."
            )
    y = values[:-horizon].fillna(-1).to_numpy()
    ends = values.index + pd.offsets.MonthBegin() if period > 7 else values.index
    return json.loads((HERE / "forecaster.weights.json").read_text()) | {
        "n_times": len(y),
        "n_series": y.shape[1],
        "horizon": horizon,
        "period": period,
        "day": (ends - pd.Timestamp("1970-01-01")).days.to_numpy(),
        "y": y,
        "counts": int(not ceiling and (y == y.round()).all()),
        "ceiling": ceiling,
        "save_network": 0,
    }, values


def plot(past, quantiles):
    """A series' latest values, the median, and the 50% and 95% bands."""
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    ax = figure.subplots()
    ax.plot(past.tail(max(60, 3 * len(quantiles))), "k.")
    for low, high in ((0.025, 0.975), (0.25, 0.75)):
        ax.fill_between(quantiles.index, quantiles[low], quantiles[high], color="#E69F00", alpha=0.3)
    ax.plot(quantiles[0.5], ".-", color="#D55E00")
    ax.set_ylabel(past.name, parse_math=False)
    ax.set(xlabel="Date", title="Median, with 50% and 95% bands", ylim=(0, None))
    figure.autofmt_xdate()
    return figure


def main(file, horizon, out, ceiling="0"):
    horizon, out = int(horizon) if horizon.isdigit() else None, Path(out)
    if Path(file).resolve() == (out / "forecast.csv").resolve():
        raise ValueError(f"The forecast would replace {file}. Choose another folder for it.")
    frame = pd.read_csv(file, dtype=str, skipinitialspace=True, keep_default_na=False, na_values=["", "NA"])
    data, values = forecaster_data(frame, horizon, float(ceiling))
    model = CmdStanModel(stan_file=HERE / "forecaster.stan")
    fit = model.sample(data, seed=1, iter_warmup=500, iter_sampling=2000, show_progress=False, sig_figs=10)
    # Each quantile is one of the draws, so counts stay whole.
    levels = np.quantile(fit.stan_variable("y_forecast"), HUB_LEVELS, axis=0, method="inverted_cdf")
    names = {"series": values.columns, "time": values.index[-horizon:], "quantile": HUB_LEVELS}
    quantiles = pd.Series(
        levels.T.ravel(), pd.MultiIndex.from_product(names.values(), names=names), name="value"
    )
    out.mkdir(parents=True, exist_ok=True)
    table = quantiles.swaplevel("series", "time").reset_index()
    table["series"] = table["series"].str.replace(
        r"^([=+@-])", r"'\1", regex=True
    )  # or a spreadsheet would run it
    table.to_csv(out / "forecast.csv", index=False, float_format="%.10g")
    with PdfPages(out / "forecast.pdf") as pages:
        for name, column in values.items():
            pages.savefig(plot(column[:-horizon], quantiles[name].unstack()))
    print(f"The forecast is in {out}.")

    judged = fit.summary().filter(regex=r"^(standard|together)\b", axis=0)
    ess, divergent = judged[["ESS_bulk", "ESS_tail"]], fit.method_variables()["divergent__"].mean()
    if not ((judged["R_hat"] <= 1.02).all() and (ess >= 400).all(axis=None) and divergent <= 0.02):
        print("NOT CONVERGED: do not trust this forecast.", file=sys.stderr)
        sys.exit(3)


if __name__ == "__main__":
    try:
        if len(sys.argv) not in (4, 5):
            raise ValueError("Run it as: python forecast.py FILE.csv HORIZON OUT [CEILING]")
        main(*sys.argv[1:])
    except (ValueError, OSError, RuntimeError) as error:
        print("Error:", *str(error).splitlines()[:2], file=sys.stderr)  # cmdstanpy goes on at length
        sys.exit(2)
