"""An independent solve by NumPy and SciPy, written from docs/maths.md."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import expit, logit

ACTIVATIONS = {
    "tanh": np.tanh,
    "sigmoid": expit,
    "relu": lambda x: np.maximum(x, 0),
    "softplus": lambda x: np.logaddexp(0, x),
}


def network(name, weights, scales, activation="tanh", scaled=True):
    def value(inputs):
        x = (np.asarray(inputs) - scales[f"centres({name})"]) / np.asarray(scales[f"spreads({name})"])
        for number, layer in enumerate(weights, 1):
            x = layer[:, :-1] @ x / (np.sqrt(len(x)) if scaled else 1) + layer[:, -1]
            if number < len(weights):
                x = ACTIVATIONS[activation](x)
        return x * scales[f"gains({name})"]

    return value


def solve(field, start, times):
    """The states at times[1:], from times[0], a column each."""
    return solve_ivp(field, (times[0], times[-1]), start, "LSODA", times[1:], rtol=1e-11, atol=1e-13).y


def neural_path(constraint, net, start, times, pace, noise=0.0):
    start = np.asarray(start, dtype=float)
    if constraint == "positive":
        return np.exp(solve(lambda _, u: net(u), np.log(start), times))
    if constraint == "logit":
        return expit(solve(lambda _, u: net(u), logit(start), times))
    if constraint == "zero_sum":
        return solve(lambda _, x: np.append(net(x[:-1]), -net(x[:-1]).sum()), start, times)
    if constraint == "simplex":
        return solve(lambda _, x: -np.diff([0, *(pace * np.exp(net(x) + noise) * x[:-1]), 0]), start, times)
    return solve(lambda _, x: net(x), start, times)
