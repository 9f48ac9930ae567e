"""The Stan program that fits a system."""

from dataclasses import replace
from functools import partial
from typing import Any

from bnode_stan.engines.blocks import Declaration, StanBlocks, braced
from bnode_stan.engines.protocol import StanProgram
from bnode_stan.model.expressions import Expression, Name, call
from bnode_stan.problem.problem import Problem
from bnode_stan.program.data import fit_data
from bnode_stan.program.library import linked
from bnode_stan.program.networks import weight_priors
from bnode_stan.program.observations import state_reader
from bnode_stan.program.parts import Parts
from bnode_stan.program.paths.exact import FUTURE, Solved

SLOTS = "(n_steps + 1) * n_columns"  # how many columns `solve` returns on the fit's grid
_HEADING = """Written by bnode_stan. Prefixes mark the model's own names:
p_ parameters, c_ constants, s_ scales, x_ states, u_ covariates, w_ weights, y_ observations."""
_SWITCHES = [
    Declaration(
        "real", "log_prior_mass", note="what the priors' bounds leave, so that the density is normalised"
    ),
    Declaration(
        "real", "power", lower=0, note="on the likelihood: 1 / temperature, or 0 for the prior alone"
    ),
    Declaration("int", "free_power", (), 0, 1, "1 makes the power a last parameter, for tempering"),
    Declaration(
        "int", "jacobians", (), 0, 1, "0 leaves out those of our changes of variables, to find a mode"
    ),
    Declaration("int", "generate", (), 0, 1, "paths, replicates and log_lik"),
    Declaration("int", "forecast", (), 0, "generate"),
]
_REPORT = Declaration("int", "report_likelihood", (), 0, 1, "the total, without derivatives")


def fit_program(
    problem: Problem, *, generate: bool = False, horizon: int = 0, jacobians: bool = True
) -> StanProgram:
    """With `generate` it gives paths and replicates, and with a `horizon` a forecast too."""
    parts = Parts.of(problem)
    switches = {
        "generate": int(generate),
        "forecast": int(generate and horizon > 0),
        "jacobians": int(jacobians),
    }
    return StanProgram.of(fit_blocks(parts), fit_data(problem, parts, horizon or 1) | switches)


def fit_blocks(
    parts: Parts, solved: Solved | None = None, slots: str = SLOTS, **additions: Any
) -> StanBlocks:
    """A variant shares the priors and the likelihood, has its path `solved` otherwise, and adds to some blocks."""
    path = parts.path.path(solved or partial(parts.solve.call, ""), slots)
    weight_data, weight_terms = weight_priors(parts.symbols)
    priors = [f"target += {term};" for term in ("-log_prior_mass", *_log_priors(parts))]
    fitted = [*path, *parts.path.path_priors(), *_likelihood(parts)]
    fitted.append("target += (free_power ? tempering_power[1] : power) * likelihood;")
    if not parts.path.path_priors():  # then the prior alone needs no solve
        fitted = braced("if (free_power || power > 0)", fitted)
    data = [
        *parts.shared_data(),
        *weight_data,
        *parts.grid_data(""),
        Declaration("int", "last_slot", ("n_series",)),
        *parts.path.data(fitting=True),
        *(item for column in parts.columns for item in column.declarations()),
        *parts.grid_data(FUTURE),
        *_SWITCHES,
        *[_REPORT] * parts.solve.adaptive,
    ]
    model = [*priors, *weight_terms, *parts.path.priors(), *fitted]
    transformed, generated = parts.path.transformed(), _generated(parts, path)
    blocks = StanBlocks(_HEADING, parts.functions(), data, parameters(parts), transformed, model, generated)
    return linked(blocks.extended(**additions))


def parameters(parts: Parts) -> list[Declaration]:
    named = []
    for name, prior in parts.system.parameters.items():
        lower, upper = (
            parts.path.by_series.like(tree, name).bound() if tree else None
            for tree in (prior.lower, prior.upper)
        )
        named.append(replace(parts.declare(name), lower=lower, upper=upper))
    power = Declaration("vector", "tempering_power", ("free_power",), note="empty, unless tempering")
    return [*named, *parts.path.parameters(), power]


def _log_priors(parts: Parts) -> list[str]:
    """Of each named parameter whose prior is not flat."""

    def text(tree: Expression, name: str) -> str:
        value = parts.path.by_series.like(tree, name)
        return (
            f"to_vector({value.text})" if value.shape and parts.declare(name).kind == "matrix" else value.text
        )

    terms = []
    for name, prior in parts.system.parameters.items():
        value = text(Name(name), name)
        if prior.name == "loguniform":
            ends = ", ".join(text(call("log", end), name) for end in prior.arguments)
            jacobian = f"log({value})" if parts.declare(name).kind == "real" else f"sum(log({value}))"
            terms.append(f"uniform_lpdf(log({value}) | {ends}) - {jacobian}")
        elif prior.name != "flat":
            density = "double_exponential" if prior.name == "laplace" else prior.name
            arguments = ", ".join(text(tree, name) for tree in prior.arguments)
            terms.append(f"{density}_lpdf({value} | {arguments})")
    return terms


def _overdrawn(parts: Parts) -> list[str]:
    system = parts.system
    lowest = [
        f"min({'initial' if state in system.never_negative else 'path'}[{row}])"
        for state, row in parts.symbols.rows(system.states).items()
        if state in system.flowing
    ]
    if not lowest:
        return []
    return [
        f"real lowest = min([{', '.join(lowest)}]);",
        *braced("if (lowest < 0)", ['reject("a compartment is negative");']),
    ]


def _likelihood(parts: Parts) -> list[str]:
    terms = [line for column in parts.columns for line in column.likelihood()]
    return [*_overdrawn(parts), "real likelihood = 0;", *terms]


def _generated(parts: Parts, path: list[str]) -> list[str]:
    system, width, priors = parts.system, "generate * n_points", _log_priors(parts)
    n_states = system.count(system.states)
    noisy = parts.path.noisy if system.noisy_flows else []
    declared = [
        f"matrix[{system.count(system.recorded)}, {width}] states;  // the model's states, then its derived quantities",
        *parts.noise_declarations("", width),
        f"matrix[{n_states}, generate * n_series] last_state;",
        *[f"matrix[{len(noisy)}, generate * n_series] last_noise;"] * bool(noisy),
        f"vector[generate * ({' + '.join(column.n_terms for column in parts.columns)})] log_lik;",
        f"vector[generate * {len(priors)}] log_prior;  // of each named parameter, before any truncation",
    ]
    body = [
        *path,
        f"states = {state_reader(parts.symbols).call('path')};",
        *parts.noise_at_points("", "noise"),
        f"last_state = path[1:{n_states}, last_slot];",
        *(f"last_noise[{i}] = {parts.symbols.of('noise', x)}[n_intervals];" for i, x in enumerate(noisy, 1)),
        *(f"log_prior[{i}] = {term};" for i, term in enumerate(priors, 1)),
    ]
    offset = ""
    for column in parts.columns:
        declared += [f"row_vector[{column.width(width)}] {column.of(x)};" for x in ("mean", "replicate")]
        if column.seen.allows_faults:
            declared.append(
                f"vector[generate * {column.of('nseen')}] {column.of('faulty')};  // each report's chance"
            )
        body += column.fill("path", "", "mean", "replicate") + column.pointwise(offset)
        offset += f"{column.n_terms} + "
    declared += parts.future_declarations(f"forecast * {FUTURE}n_points")
    body += braced("if (forecast)", parts.future("last_state", "last_noise", "0"))
    if not parts.solve.adaptive:
        return [*declared, *braced("if (generate)", body)]
    total = braced("if (report_likelihood)", [*path, *_likelihood(parts), "likelihoods[1] = likelihood;"])
    return [*declared, "vector[report_likelihood] likelihoods;", *braced("if (generate)", body), *total]
