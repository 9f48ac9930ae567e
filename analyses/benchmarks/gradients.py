"""The cost of one gradient of a 2-50-2 network on Lotka-Volterra data, at weights that fit them."""

import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from analyses.benchmarks import jax_models
from analyses.benchmarks.cases import case
from analyses.benchmarks.handover import numbers, plain_problem
from bnode_stan.engines.stanli import InProcess
from bnode_stan.program.fit import fit_program


def microseconds(call: Callable[[], Any]) -> float:
    count = timeit.Timer(call).autorange()[0]
    return 1e6 * min(timeit.repeat(call, number=count, repeat=3)) / count


def diffrax_path(given: dict[str, Any], tolerance: float, position: Any) -> Any:
    net = jax_models.network(given, jax_models.layers_of(position, given["shapes"])[0])
    times = given["period"] * jnp.arange(1, given["y"].shape[1] + 1)
    term, control = (
        diffrax.ODETerm(lambda t, x, _: net(x[:, None])[:, 0]),
        diffrax.PIDController(tolerance, tolerance),
    )
    saved = diffrax.SaveAt(ts=times)
    solved = diffrax.diffeqsolve(
        term,
        diffrax.Tsit5(),
        0,
        times[-1],
        0.1,
        given["start"],
        saveat=saved,
        stepsize_controller=control,
        max_steps=256,
        adjoint=diffrax.RecursiveCheckpointAdjoint(checkpoints=256),  # so that nothing is recomputed
    )
    return jnp.exp(solved.ys.T)


def measure(seed: int) -> list[dict[str, Any]]:
    """Each adaptive solver gets the loosest tolerance, of the powers of ten, whose path is as accurate as RK4's."""
    chosen = case("lotka_volterra", seed)
    segments, (start, *_) = plain_problem(chosen, seed, 0.1)
    exact, given = plain_problem(case("exact", seed), seed, 0.1)[0], numbers(chosen, segments)
    weights = start[:252]

    def stan_path(**stepping: Any) -> np.ndarray:
        return InProcess(fit_program(exact.stepped(**stepping), generate=True)).generate(weights, 1)["states"]

    truth = stan_path(method="rk45", tolerance=1e-12)
    allowed = np.abs(stan_path() - truth).max()
    tolerances = 10.0 ** -np.arange(2, 10)
    for_stan = next(
        x for x in tolerances if np.abs(stan_path(method="rk45", tolerance=x) - truth).max() <= allowed
    )
    for_diffrax = next(
        x for x in tolerances if np.abs(diffrax_path(given, x, weights) - truth).max() <= allowed
    )

    def diffrax_density(position: Any) -> Any:
        misses = given["y"] - diffrax_path(given, for_diffrax, position)
        return jax_models.squares(position) + jax_models.squares(misses / given["noise"])

    def in_jax(density: Any, position: np.ndarray) -> Callable[[], Any]:
        compiled, held = jax.jit(jax.value_and_grad(density)), jnp.asarray(position)
        compiled(held)
        return lambda: jax.block_until_ready(compiled(held))

    def in_stan(problem: Any, position: np.ndarray, without: str = "") -> Callable[[], Any]:
        program = fit_program(problem)
        engine = InProcess(replace(program, code=program.code.replace(without, "")))
        assert np.isfinite(engine.log_density_gradient(position)[0])
        return partial(engine.log_density_gradient, position)

    calls = {
        "Our segments, without whitening": in_stan(segments, start),
        "Their matrix products alone, with no activation": in_stan(segments, start, "inv_logit"),
        "ode_rk45": in_stan(exact.stepped(method="rk45", tolerance=for_stan), weights),
        "Diffrax, Tsit5": in_jax(diffrax_density, weights),
        "The same segments by hand in JAX": in_jax(jax_models.neural(given)[0], start),
    }
    return [
        {"seed": seed, "gradient": name, "microseconds": microseconds(call)} for name, call in calls.items()
    ]
