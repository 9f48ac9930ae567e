"""Fit one of the programs beside this file with cmdstanpy, and plot its forecast.

python fit.py epidemic [OUT] [DATA.json]
"""

import json
import sys
from pathlib import Path

import numpy as np
from cmdstanpy import CmdStanModel
from matplotlib.figure import Figure

here, name = Path(__file__).parent, sys.argv[1]
out = Path(sys.argv[2] if len(sys.argv) > 2 else "out")
own_data = len(sys.argv) > 3
data = json.loads((Path(sys.argv[3]) if own_data else here / f"{name}.data.json").read_text())

model = CmdStanModel(stan_file=here / f"{name}.stan")
# The example's inits have the example's sizes. Small random ones serve any data.
inits = 0.5 if own_data else str(here / f"{name}.inits.json")
metric = "dense_e" if name == "epidemic" else "diag_e"  # its few parameters are strongly correlated
draws_a_chain = 2000 if name == "epidemic" else 1000  # and their tails mix slowly


def step_error(fit):
    """The sd, over 12 draws, of what a quarter of the RK4 step changes in the log density."""
    finer, errors = data | {"n_substeps": 4 * data["n_substeps"]}, []
    drawn, names = fit.stan_variables(), model.src_info()["parameters"]
    for index in np.linspace(0, fit.chains * fit.num_draws_sampling - 1, 12).astype(int):
        draw = {key: drawn[key][index] if key in drawn else [] for key in names}
        errors.append(np.subtract(*(model.log_prob(draw, x, sig_figs=12)["lp__"][0] for x in (data, finer))))
    return np.std(errors)


# Halve the step until no posterior mean can be off by more than a fifth of its sd.
for _ in range(6):
    fit = model.sample(
        data,
        inits=inits,
        seed=1,
        iter_warmup=500,
        iter_sampling=draws_a_chain,
        adapt_delta=0.9,
        metric=metric,
    )
    if solved := "n_substeps" not in data or step_error(fit) <= 0.2:
        break
    print(f"n_substeps = {data['n_substeps']} is too few for these data.", file=sys.stderr)
    data["n_substeps"] *= 2

# Judge the trends and named quantities. Weights have symmetries, so their R-hat means nothing.
out.mkdir(parents=True, exist_ok=True)
summary = fit.summary().filter(regex=r"^(y_trend|y_mean|sigma|start|R0|gamma|phi|I0)\b", axis=0)
summary.to_csv(out / f"{name}.csv", index_label="variable")

y = np.where(data["seen"], data["y"], np.nan).reshape(data["n_times"], -1)
step = data.get("forecast_step", data.get("period"))
times = np.array(data.get("times", step * np.arange(len(y))))
future = times[-1] + step * np.arange(1, data["horizon"] + 1)
figure = Figure(figsize=(8, 1 + 2.5 * y.shape[1]), layout="constrained")
for state, ax in enumerate(figure.subplots(y.shape[1], squeeze=False)[:, 0]):
    for variable, when, colour in (("y_rep", times, "#0072B2"), ("y_forecast", future, "#E69F00")):
        if len(when):
            draws = fit.stan_variable(variable).reshape(-1, len(when), y.shape[1])[..., state]
            low, median, high = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
            ax.fill_between(when, low, high, color=colour, alpha=0.3, linewidth=0)
            ax.plot(when, median, color=colour)
    ax.plot(times, y[:, state], "k.")
    ax.set(xlabel="Time", ylabel=f"Column {state + 1}, with 90% bands")
figure.savefig(out / f"{name}.png")

r_hat, ess = summary["R_hat"].max(), summary[["ESS_bulk", "ESS_tail"]].min(axis=None)
print(
    f"Worst R-hat {r_hat:.3f}, least ESS {ess:.0f}, {sum(fit.divergences)} divergences. The results are in {out}."
)
divergent = sum(fit.divergences) / (fit.chains * fit.num_draws_sampling)
if not (solved and r_hat <= 1.02 and ess >= 400 and divergent <= 0.02):
    print("NOT CONVERGED", file=sys.stderr)
    sys.exit(3)
