"""One run of PINTS or pyPESTO. tempering.py calls it with the Python of an environment that has them.

The densities are compiled by Numba, with the fixed RK4 steps that bnode_stan takes. Chains start at a mode.
The clock starts after the imports and the compilation.
"""

import logging
import sys
import time

import numba
import numpy as np

CHAINS, RUNGS = 2, 8


@numba.njit(fastmath=True)
def nerve_field(x, y, p):
    c = abs(p[0])
    return c * (x - x**3 / 3 + y), -(x - 0.2 + 0.2 * y) / c


@numba.njit(fastmath=True)
def lynx_field(x, y, p):
    return (p[0] - p[1] * y) * x, (p[3] * x - p[2]) * y


def solver(field, step, steps_a_row):
    @numba.njit(fastmath=True)
    def solve(x, y, p, rows):
        path = np.empty((rows, 2))
        for row in range(rows):
            path[row, 0], path[row, 1] = x, y
            for _ in range(steps_a_row):
                a, b = field(x, y, p)
                c, d = field(x + step / 2 * a, y + step / 2 * b, p)
                e, f = field(x + step / 2 * c, y + step / 2 * d, p)
                g, h = field(x + step * e, y + step * f, p)
                x, y = x + step / 6 * (a + 2 * c + 2 * e + g), y + step / 6 * (b + 2 * d + 2 * f + h)
        return path

    return solve


solve_nerve, solve_lynx = solver(nerve_field, 0.05, 1), solver(lynx_field, 0.5, 2)


@numba.njit
def nerve(p, seen):
    if not 1e-9 < abs(p[0]) < 15:
        return -np.inf
    errors = solve_nerve(-1.0, 1.0, p, len(seen)) - seen
    value = -0.5 * (np.sum(errors[:, 0] ** 2) / 0.25 + np.sum(errors[:, 1] ** 2) / 0.16)
    return value if np.isfinite(value) else -np.inf


@numba.njit(error_model="numpy")
def lynx(logs, seen):
    p = np.exp(logs)
    errors = np.log(solve_lynx(p[4], p[5], p, len(seen)) / seen) / p[6:]
    value = -0.5 * np.sum(errors**2) - len(seen) * logs[6:].sum() + logs[:4].sum()
    value -= 2 * ((p[0] - 1) ** 2 + (p[2] - 1) ** 2) + 200 * ((p[1] - 0.05) ** 2 + (p[3] - 0.05) ** 2)
    value -= 0.5 * (np.sum((logs[4:6] - np.log(10)) ** 2) + np.sum((logs[6:] + 1) ** 2))
    return value if np.isfinite(value) else -np.inf


def with_pints(tempered):
    import pints

    def chain(density, start, iterations):
        # Asking and telling is faster than the controller, whose first 200 iterations do not adapt either.
        method = pints.PopulationMCMC if tempered else pints.HaarioBardenetACMC
        sampler, draws = method(start, np.full(len(start), 1e-3)), []
        if tempered:
            sampler.set_temperature_schedule(1 - np.geomspace(1, 1e-4, RUNGS))
        for iteration in range(iterations * (RUNGS if tempered else 1)):
            if iteration == 200:
                sampler.set_initial_phase(False)
            draws.append(sampler.tell(density(np.array(sampler.ask())))[0])
        return draws[:: RUNGS if tempered else 1]

    return chain


def with_pypesto(tempered):
    import pypesto
    from pypesto import sample

    def chain(density, start, iterations):
        edge = np.full(len(start), 15.0)
        problem = pypesto.Problem(pypesto.Objective(fun=lambda x: -density(x)), -edge, edge)
        quiet = {"show_progress": False}
        sampler = sample.AdaptiveMetropolisSampler(quiet | {"cov0": 1e-3 * np.eye(len(start))})
        if tempered:
            sampler = sample.AdaptiveParallelTemperingSampler(sampler, n_chains=RUNGS, options=quiet)
        sampler.initialize(problem, start)
        sampler.sample(iterations)
        return sampler.get_samples().trace_x[0]

    return chain


def main(case, package, method, iterations, seed, data, out):
    logging.disable(logging.WARNING)
    chain = {"pints": with_pints, "pypesto": with_pypesto}[package](method == "tempering")
    compiled, seen = {"two modes": nerve, "lynx-hare": lynx}[case], np.load(data)
    mode = np.log([0.55, 0.028, 0.8, 0.024, 34, 5.9, 0.25, 0.25])
    starts = [np.array([3.0]), np.array([-3.0])] if compiled is nerve else [mode] * CHAINS
    compiled(starts[0], seen)
    np.random.seed(int(seed))
    cpu, wall = time.process_time(), time.perf_counter()
    with np.errstate(all="ignore"):
        draws = np.array([chain(lambda x: compiled(x, seen), start, int(iterations)) for start in starts])
    spent = {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall}
    np.savez(out, draws=draws[:, draws.shape[1] // 10 :], **spent)


if __name__ == "__main__":
    main(*sys.argv[1:])
