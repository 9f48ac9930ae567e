"""Campbell and Steele's FitzHugh-Nagumo study: two modes, and a prior far from the truth."""

import time
from types import SimpleNamespace

import numpy as np
import pandas as pd

import bnode_stan
from analyses.fitzhugh_nagumo import figures, reference
from analyses.studies import Study

CHAINS = 4
SAMPLERS = ("pt", "sft1", "sft2")
RUNGS = {"pt": 5, "sft1": 5, "sft2": 4}
PUBLISHED = {"pt": 0.0356, "sft1": 0.0251, "sft2": 3.94}


def model(prior, gamma="abs(gamma)"):
    return bnode_stan.Model(
        solver="rk4",
        parameters={"gamma": prior},
        initial={"V": -1, "R": 1},
        equations={"V": f"{gamma} * (V - V**3 / 3 + R)", "R": f"-(V - 0.2 + 0.2 * R) / {gamma}"},
        observe={"V": "normal(V, 0.5)", "R": "normal(R, 0.4)"},
    )


def fitted(options, label, chosen, sampler, seed, figure=None, **settings):
    """What the study needs of one fit."""
    file = options.cache / f"{label}-{sampler}-{seed}.npz"
    if not file.exists():
        started = time.process_time()
        fit = bnode_stan.fit(chosen, reference.FRAME, sampler, seed=seed, cores=1, **settings)
        kept = {"gamma": fit.tree["posterior"]["gamma"], "cpu": time.process_time() - started}
        kept |= {"ess": fit.diagnostics.ess, "converged": fit.diagnostics.converged}
        if sampler == "sft2":
            smooths, ladder = fit.tree["smooths"], fit.tree["tempering"]
            kept |= {"knots": smooths["knot"], "spreads": smooths["spread"], "penalty": ladder["penalty"][0]}
        if figure:
            fit.figures()["rungs"].savefig(options.cache / figure, dpi=90)
        np.savez(file, **kept)
        print(f"{file.stem}: {kept['cpu']:.0f} s of CPU", flush=True)
    return dict(np.load(file))


def two_modes(options):
    runs = {sampler: [] for sampler in SAMPLERS}
    for seed in range(1, options.seeds + 1):
        for sampler in SAMPLERS if seed <= options.sft2_seeds else SAMPLERS[:2]:
            settings = {"draws": options.iterations // CHAINS, "rungs": RUNGS[sampler]}
            settings |= {"keep_rungs": True} if sampler == "pt" else {}
            figure = f"rungs-{sampler}.png" if seed == 1 else None
            label = f"modes{options.iterations}"
            runs[sampler].append(
                fitted(options, label, model("uniform(-15, 15)"), sampler, seed, figure, **settings)
            )
    return runs


def distances(runs):
    exact, rows, curves = reference.mode_density(reference.log_likelihood), [], {}
    for sampler, fits in runs.items():
        sampled = [reference.sampled_densities(fit["gamma"].ravel()) for fit in fits]
        against = {"exact posterior": [exact] * len(fits)}
        if sampler == "sft2":
            against["own profile"] = [own_profile(fit) for fit in fits]
        curves[sampler] = sampled[0], {name: densities[0] for name, densities in against.items()}
        for name, densities in against.items():
            found = list(map(reference.distance, sampled, densities))
            rows.append(
                {
                    "Sampler": sampler,
                    "Against": name,
                    "Median D": f"{np.median(found):.4f}",
                    "Published": PUBLISHED[sampler] if name == "exact posterior" else "",
                    "D of each seed": ", ".join(f"{d:.4f}" for d in found),
                    "Share above 0": ", ".join(f"{(fit['gamma'] > 0).mean():.3f}" for fit in fits),
                    "Median ESS": f"{np.median([fit['ess'] for fit in fits]):,.0f}",
                    "Median CPU (s)": f"{np.median([fit['cpu'] for fit in fits]):.0f}",
                }
            )
    return pd.DataFrame(rows), curves


def own_profile(fit):
    profile = reference.Profile(fit["knots"], fit["spreads"])
    return reference.mode_density(lambda gamma: profile(gamma, float(fit["penalty"])))


def bad_prior(options):
    """Short runs from starts drawn from N(14, 2). NUTS also runs from the package's default starts."""
    chosen, rows, traces = model("normal(14, 2)", "gamma"), [], {}
    cases = [("nuts", "prior", 100), ("pt", "prior", 200), ("sft1", "prior", 30), ("sft2", "prior", 30)]
    for sampler, start, warmup in [*cases, ("nuts", None, 100)]:
        settings = {"start": start, "chains": 1, "warmup": warmup, "draws": 100}
        label = f"bad-{start or 'default'}"
        fits = [
            fitted(options, label, chosen, sampler, seed, **settings) for seed in range(1, options.tries + 1)
        ]
        medians = np.array([np.median(fit["gamma"]) for fit in fits])
        name = f"{sampler}, {start or 'default'} starts"
        traces[name] = [fit["gamma"][0] for fit in fits]
        rows.append(
            {
                "Sampler": name,
                "Warm-up": warmup,
                "Found γ within 0.1 of 3": f"{(abs(medians - 3) < 0.1).sum()} of {len(fits)}",
                "Median γ of each seed": ", ".join(f"{median:.2f}" for median in medians),
                "Median CPU (s)": f"{np.median([fit['cpu'] for fit in fits]):.1f}",
            }
        )
    return pd.DataFrame(rows), traces


def parsed():
    study = Study.from_arguments(__file__, __doc__)
    seeds, tries, iterations = (1, 1, 2000) if study.quick else (5, 10, 50_000)
    return SimpleNamespace(
        study=study,
        cache=study.out / ".checkpoints",
        seeds=seeds,
        sft2_seeds=1,
        tries=tries,
        iterations=iterations,
    )


def main():
    options = parsed()
    out = options.study.out
    stuck, traces = bad_prior(options)
    runs = two_modes(options)
    table, curves = distances(runs)
    first = runs["sft2"][0]
    drawn = {
        "landscape": figures.landscape(reference.Profile(first["knots"], first["spreads"])),
        "densities": figures.densities(curves),
        "autocorrelation": figures.autocorrelations({name: fits[0]["gamma"] for name, fits in runs.items()}),
        "bad-prior": figures.traces(traces),
    }
    for name, figure in drawn.items():
        figure.savefig(out / f"{name}.png", dpi=90)
    for sampler in SAMPLERS:
        (out / f"rungs-{sampler}.png").write_bytes((options.cache / f"rungs-{sampler}.png").read_bytes())
    options.study.results({"Two modes": table, "A bad prior": stuck})


if __name__ == "__main__":
    main()
