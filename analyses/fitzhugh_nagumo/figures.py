"""The study's figures."""

import numpy as np
from matplotlib.figure import Figure

from analyses.fitzhugh_nagumo import reference
from analyses.studies import BLUE, GREEN, GREY, ORANGE

COLOURS = {"pt": BLUE, "sft1": ORANGE, "sft2": GREEN}


def panels(count, **shared):
    figure = Figure(figsize=(max(2.6 * count, 10), 3.4), layout="constrained")
    return figure, figure.subplots(1, count, **shared)


def landscape(profile):
    """Why the bad prior traps a solver's sampler, and not a smoother's."""
    figure, (likelihood, posterior) = panels(2)
    fine, coarse = np.linspace(0.3, 16, 300), np.append(np.linspace(0.5, 4.5, 17), np.arange(5.0, 17))
    curves = [("Exact", "black", fine, [reference.log_likelihood(gamma) for gamma in fine])]
    for penalty, colour in zip((0.03, 1, 30), (GREEN, ORANGE, BLUE), strict=True):
        curves.append((f"λ = {penalty}", colour, coarse, [profile(gamma, penalty) for gamma in coarse]))
    for name, colour, gammas, logs in curves:
        for ax, prior in (likelihood, 0), (posterior, -0.5 * ((gammas - 14) / 2) ** 2):
            heights = np.array(logs) + prior
            ax.plot(gammas, heights - heights.max(), color=colour, label=name)
    likelihood.set(xlabel="|γ|", ylabel="Log density below its peak", title="Under a flat prior")
    posterior.set(xlabel="γ", title="Under N(14, 2)", yscale="symlog")
    likelihood.legend(frameon=False, loc="upper right", bbox_to_anchor=(1, 0.9))
    return figure


def densities(curves):
    figure, axes = panels(len(curves), sharex=True, sharey=True)
    for ax, (sampler, (sampled, references)) in zip(axes, curves.items(), strict=True):
        for (name, density), style in zip(references.items(), ("-", ":"), strict=False):
            ax.plot(reference.NEAR_MODE, density, style, color=GREY, linewidth=3, label=name)
        for side, density, colour in zip(("γ < 0", "γ > 0"), sampled, (BLUE, ORANGE), strict=True):
            ax.plot(reference.NEAR_MODE, density, color=colour, linewidth=1, label=f"draws, {side}")
        ax.set(title=sampler, xlabel="|γ|", xlim=(2.86, 3.12))
    axes[0].set_ylabel("Density")
    axes[-1].legend(frameon=False, fontsize="small", loc="upper left")
    return figure


def autocorrelations(draws):
    figure, axes = panels(2, sharey=True)
    for ax, title, transform in zip(axes, ("γ", "|γ|"), (np.positive, np.abs), strict=True):
        for sampler, gamma in draws.items():
            centred = transform(gamma) - transform(gamma).mean()
            lagged = [np.mean(centred[:, lag:] * centred[:, : centred.shape[1] - lag]) for lag in range(16)]
            ax.plot(np.array(lagged) / lagged[0], "o-", color=COLOURS[sampler], markersize=3, label=sampler)
        ax.set(title=title, xlabel="Lag, in iterations")
    axes[0].set_ylabel("Autocorrelation")
    axes[0].legend(frameon=False)
    return figure


def traces(runs):
    figure, axes = panels(len(runs), sharey=True)
    for ax, (name, seeds) in zip(axes, runs.items(), strict=True):
        ax.plot(np.transpose(seeds), color=BLUE, alpha=0.5, linewidth=1)
        ax.set(title=name, xlabel="Draw", ylim=(0, 18))
    axes[0].set_ylabel("γ, a line for each seed")
    return figure
