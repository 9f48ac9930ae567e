"""What a JAX peer is given: the numbers of our problem, and our starts in the plain parameters."""

from typing import Any

import numpy as np

from analyses.benchmarks import jax_models
from analyses.benchmarks.cases import Case
from bnode_stan.engines.stanli import InProcess
from bnode_stan.fitting.noise_size import with_noise_measured
from bnode_stan.fitting.starts import find_solver_and_starts
from bnode_stan.model.expressions import evaluate
from bnode_stan.problem.bind import bind
from bnode_stan.problem.problem import Problem
from bnode_stan.program.fit import fit_program
from bnode_stan.program.variables import ParameterLayout
from bnode_stan.samplers.threads import Workers


def plain_problem(case: Case, seed: int, step: float) -> tuple[Problem, np.ndarray]:
    """With no change of variables, at the step that our fit ended on."""
    rng = np.random.default_rng([seed, 0])
    problem, starts = find_solver_and_starts(
        with_noise_measured(bind(case.model, case.seen)), 4, rng, Workers(2)
    )
    problem = problem.stepped(step=step)
    drawn = InProcess(fit_program(problem, generate=True)).generate(starts, 1)
    plain = problem.plain()
    for flow in problem.system.noisy_flows:
        noise, keep = drawn["noises"][:, 0], np.exp(-1 / 4)
        innovations = np.hstack([noise[:, :1], (noise[:, 1:] - keep * noise[:, :-1]) / np.sqrt(1 - keep**2)])
        size = drawn[ParameterLayout(problem).symbols.value(problem.system.noise.sizes[flow.name].text)]
        drawn[ParameterLayout(problem).symbols.of("z", flow.name)] = (innovations / size[:, None])[..., None]
    program = fit_program(plain)
    values = [
        {name: drawn[name][chain] if name in drawn else [] for name in program.parameter_names()}
        for chain in range(4)
    ]
    return plain, np.array([InProcess(program).unconstrain(each) for each in values])


def numbers(case: Case, problem: Problem) -> dict[str, Any]:
    system, known, (network,) = problem.system, problem.known, problem.system.networks
    period, data = problem.data.clock.spacing.length, fit_program(problem).data
    given = {kind: np.array(known[f"{kind}({network.name})"]) for kind in ("centres", "spreads", "gains")} | {
        "y": np.vstack(list(problem.data.values.values())),
        "shapes": network.shapes,
        "activation": network.layers.activation,
        "period": period,
        "substeps": round(period / problem.stepping.step),
        "horizon": case.horizon,
    }
    if section := case.model.neural_ode:
        start = np.array([evaluate(tree, known) for tree in system.initial.values()])
        given |= {"constraint": section.constraint, "noise": section.noise, "start": start}
    else:
        priors = [[evaluate(tree, known) for tree in prior.arguments] for prior in system.parameters.values()]
        given |= {"priors": np.array(priors), "most": (known["peak(cases)"] + 5) * 0.6}
    if system.noisy_states:
        size = evaluate(system.noise.sizes[system.states[0]], known)
        given |= {name: np.array(data[name]) for name in ("state_centre", "state_spread")}
        given["kick_sd"] = size * np.array(data["state_unit"]) * np.sqrt(period)
    return given


def checked(case: Case, seed: int, step: float, kind: str) -> dict[str, Any]:
    """The peer's inputs, once its gradient is seen to be Stan's."""
    problem, starts = plain_problem(case, seed, step)
    given = numbers(case, problem) | {"starts": starts, "seed": seed}
    near = starts[0] + 1e-3 * np.random.default_rng(0).standard_normal(starts.shape[1])
    theirs = jax_models.jax.grad(getattr(jax_models, kind)(given)[0])(near)
    ours = InProcess(fit_program(problem)).log_density_gradient(near)[1]
    np.testing.assert_allclose(theirs, ours, rtol=1e-5, atol=1e-6 * np.abs(ours).max())
    return given
