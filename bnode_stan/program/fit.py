"""The Stan program that fits a system."""

import re

from bnode_stan.model.priors import Prior
from bnode_stan.model.system import Flow
from bnode_stan.program.blocks import braced, program_text
from bnode_stan.program.expressions import Dialect
from bnode_stan.program.networks import weight_priors
from bnode_stan.program.observations import state_reader
from bnode_stan.program.parts import FUTURE, Parts
from bnode_stan.program.whitening import last_layer

_HEADING = """Written by bnode_stan. Prefixes mark the model's own names:
p_ parameters, c_ constants, s_ scales, x_ states, u_ covariates, w_ weights, y_ observations."""


def fit_text(parts: Parts) -> str:
    return program_text(
        _HEADING,
        {
            "functions": parts.functions(),
            "data": _data(parts),
            "parameters": _parameters(parts),
            **({"transformed parameters": body} if (body := _whitened(parts)) else {}),
            "model": _model(parts),
            "generated quantities": _generated(parts),
        },
    )


def _data(parts: Parts) -> list[str]:
    lines = [*parts.shared_data(), "", *parts.grid_data("")]
    lines.append("array[n_series] int last_slot;")
    if parts.system.segmented:
        n = len(parts.system.states)
        lines += [
            f"vector[{n}] state_centre;",
            f"vector<lower=0>[{n}] state_spread;",
            "array[n_columns] int start_index;  // where each segment starts, among the initial states and knots",
            "array[n_columns] int end_slot;",
        ]
    if parts.whitened and parts.projected:
        lines += [
            "int<lower=1> n_basis;",
            "matrix[n_columns, n_basis] basis;  // on which the last layer is whitened",
        ]
    if parts.centring.flows:
        lines.append("array[n_columns * n_intervals] int interval_slot;")
    if parts.centring.column:
        lines.append(
            "matrix<lower=0, upper=1>[n_intervals, n_series] pinned;  // 1 where the counts fix the flow"
        )
    return [
        *lines,
        *(line for column in parts.columns for line in column.declarations()),
        "",
        *parts.grid_data(FUTURE),
        "",
        "real log_prior_mass;  // what the priors' bounds leave, so that the density is normalised",
        "real<lower=0> power;  // on the likelihood: 1 / temperature, or 0 for the prior alone",
        "int<lower=0, upper=1> free_power;  // 1 makes the power a last parameter, for tempering",
        "int<lower=0, upper=1> jacobians;  // 0 leaves out those of our changes of variables, to find a mode",
        "int<lower=0, upper=1> generate;  // paths, replicates and log_lik",
        "int<lower=0, upper=generate> forecast;",
        *["int<lower=0, upper=1> report_likelihood;  // the total, without derivatives"]
        * (parts.method != "rk4"),
    ]


def _bounds(parts: Parts, prior: Prior) -> str:
    sides = {"lower": prior.lower, "upper": prior.upper}
    given = [f"{side}=({parts.by_series.text(tree)})" for side, tree in sides.items() if tree]
    return re.sub(r"=\(([\w.]+)\)", r"=\1", f"<{', '.join(given)}>") if given else ""


def _parameters(parts: Parts) -> list[str]:
    system, of = parts.system, parts.symbols.of
    lines = [parts.declare(name, _bounds(parts, prior)) for name, prior in system.parameters.items()]
    whitened = parts.whitened
    for network in system.networks:
        for layer, (units, columns) in zip(network.layer_names, network.shapes, strict=True):
            if network == whitened and layer == network.layer_names[-1]:
                lines.append(
                    f"matrix[{units}, {columns}] {of('residual', network.name)};  // sets the last layer"
                )
            else:
                lines.append(f"matrix[{units}, {columns}] {of('w', layer)};  // biases last")
    if system.segmented:
        lines.append(f"matrix[{len(system.states)}, n_columns] knots;  // scaled states after each segment")
    for flow in system.noisy_flows:
        counted = parts.centring.column
        centred = "the log amount or share where pinned" if counted else "the log hazard in each interval"
        note = centred if flow in parts.centring.flows else "standardised process noise"
        lines.append(f"matrix[n_intervals, n_series] {of('z', flow.name)};  // {note}")
    return [*lines, "vector[free_power] beta;"]


def _segment_ends(parts: Parts) -> list[str]:
    n = len(parts.system.states)
    return [
        *parts.initial(),
        f"matrix[{n}, n_columns] finish = rep_matrix(state_centre, n_columns)"
        " + rep_matrix(state_spread, n_columns) .* knots;",
        f"matrix[{n}, n_columns] start = append_col(initial, finish)[:, start_index];",
        f"vector[{n}] kick_sd = {parts.noise_size(parts.system.states[0])} * state_unit;  // per root time",
    ]


def _whitened(parts: Parts) -> list[str]:
    network = parts.whitened
    if network is None:
        return []
    symbols = parts.symbols
    body = last_layer(symbols, network, Dialect(symbols, "n_columns"), parts.projected)
    for name in symbols.per_series & {*parts.system.parameters, *parts.known}:
        body = [re.sub(rf"\b{symbols.value(name)}\b", r"\g<0>[column_series]", line) for line in body]
    units, columns = network.shapes[-1]
    return [
        f"matrix[{units}, {columns}] {symbols.of('w', network.layer_names[-1])};",
        "real log_jacobian = 0;",
        "// Given the knots, the last layer is nearly a linear regression. Sampling its residual is exact.",
        *braced("", [*parts.layers(network.name), *_segment_ends(parts), *body]),
    ]


def _path(parts: Parts) -> list[str]:
    """Declare `path`, and the process noise that it took."""
    system, of, solve = parts.system, parts.symbols.of, parts.solve
    slots, lines = solve.slots, parts.layers()
    if system.segmented:
        none = ["rep_matrix(0, 1, n_columns)"] * len(system.states)
        solved = f"append_col({solve.call('', 'start', none)}, finish)"
        return [*lines, *_segment_ends(parts), f"matrix[{solve.rows}, {slots} + n_columns] path = {solved};"]
    lines += parts.initial()
    kind = "matrix[n_intervals, n_series]"
    for flow in _uncentred(parts):
        value = parts.autoregression(flow.name, "", of("z", flow.name), "rep_row_vector(0, n_series)", "1")
        lines.append(f"{kind} {of('noise', flow.name)} = {value};")
    centred = [flow.name for flow in solve.centred]
    noises = [of("z" if name in centred else "noise", name) for name in solve.noisy]
    lines.append(f"matrix[{solve.rows}, {slots}] path = {solve.call('', 'initial', noises, centred=True)};")
    for flow in solve.centred:
        taken = f"to_matrix(path[{solve.noise_row(flow)}, interval_slot], n_intervals, n_series)"
        lines.append(f"{kind} {of('noise', flow.name)} = {taken};")
    return lines


def _uncentred(parts: Parts) -> list[Flow]:
    return [flow for flow in parts.system.noisy_flows if flow not in parts.centring.flows]


def _log_priors(parts: Parts) -> list[str]:
    """Of each named parameter whose prior is not flat."""
    terms = []
    for name, prior in parts.system.parameters.items():
        if prior.name != "flat":
            density = "double_exponential" if prior.name == "laplace" else prior.name
            arguments = ", ".join(map(parts.by_series.text, prior.arguments))
            terms.append(f"{density}_lpdf({parts.symbols.value(name)} | {arguments})")
    return terms


def _priors(parts: Parts) -> list[str]:
    system, symbols = parts.system, parts.symbols
    lines = [f"target += {term};" for term in ("-log_prior_mass", *_log_priors(parts))]
    lines += [line for network in system.networks for line in weight_priors(symbols, network)]
    lines += ["target += jacobians * log_jacobian;"] * bool(parts.whitened)
    free = _uncentred(parts)
    return lines + [f"target += std_normal_lpdf(to_vector({symbols.of('z', flow.name)}));" for flow in free]


def _path_priors(parts: Parts) -> list[str]:
    """The process noise whose density needs the path."""
    if parts.system.segmented:
        return [
            "target += normal_lpdf(to_vector(finish - path[:, end_slot]) | 0,"
            " to_vector(kick_sd * sqrt(clock[n_steps + 1] - clock[1])));",
            "target += n_columns * sum(log(state_spread));",
        ]
    lines = []
    for flow in parts.centring.flows:
        noise, size = parts.symbols.of("noise", flow.name), parts.noise_size(flow.name)
        keep = parts.scalar.text(parts.keep)
        lines.append(f"target += autoregression_log_density(n_intervals, {noise}, {size}, {keep});")
    if parts.centring.column:
        lines.append(f"target += jacobians * sum(path[{parts.solve.rows}, interval_slot]);")
    return lines


def _overdrawn(parts: Parts) -> list[str]:
    system = parts.system
    lowest = [
        f"min({'initial' if state in system.never_negative else 'path'}[{row}])"
        for row, state in enumerate(system.states, 1)
        if state in system.compartments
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


def _model(parts: Parts) -> list[str]:
    path_priors = _path_priors(parts)
    fitted = [*_path(parts), *path_priors, *_likelihood(parts)]
    fitted.append("target += (free_power ? beta[1] : power) * likelihood;")
    return [*_priors(parts), *(fitted if path_priors else braced("if (free_power || power > 0)", fitted))]


def _generated(parts: Parts) -> list[str]:
    system, width, priors = parts.system, "generate * n_points", _log_priors(parts)
    noisy = [] if system.segmented else parts.solve.noisy
    declared = [
        f"matrix[{len(system.reported)}, {width}] states;  // the model's states, then its derived quantities",
        *parts.noise_declarations("", width),
        f"matrix[{len(system.states)}, generate * n_series] last_state;",
        *[f"matrix[{len(noisy)}, generate * n_series] last_noise;"] * bool(noisy),
        f"vector[generate * ({' + '.join(column.n_terms for column in parts.columns)})] log_lik;",
        f"vector[generate * {len(priors)}] log_prior;  // of each named parameter, before any truncation",
    ]
    body = [
        *_path(parts),
        f"states = {state_reader(parts.symbols).call('path')};",
        *parts.noise_at_points("", "noise"),
        f"last_state = path[1:{len(system.states)}, last_slot];",
        *(f"last_noise[{i}] = {parts.symbols.of('noise', x)}[n_intervals];" for i, x in enumerate(noisy, 1)),
        *(f"log_prior[{i}] = {term};" for i, term in enumerate(priors, 1)),
    ]
    offset = ""
    for column in parts.columns:
        declared += [f"row_vector[{width}] {column.of(prefix)};" for prefix in ("mean", "replicate")]
        if column.seen.allows_faults:
            declared.append(
                f"vector[generate * {column.of('nseen')}] {column.of('faulty')};  // each report's chance"
            )
        body += column.fill("path", "", "mean", "replicate") + column.pointwise(offset)
        offset += f"{column.n_terms} + "
    declared += parts.future_declarations(f"forecast * {FUTURE}n_points")
    body += braced("if (forecast)", parts.future("last_state", "last_noise", "0"))
    if parts.method == "rk4":
        return [*declared, *braced("if (generate)", body)]
    total = braced(
        "if (report_likelihood)", [*_path(parts), *_likelihood(parts), "likelihoods[1] = likelihood;"]
    )
    return [*declared, "vector[report_likelihood] likelihoods;", *braced("if (generate)", body), *total]
