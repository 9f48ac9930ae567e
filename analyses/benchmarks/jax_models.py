"""The package's densities written by hand in JAX, in their plain parameters, and the textbook neural ODE.

Each takes the numbers of a problem, and gives a log density and a function for the trend and named parameters.
Positions are flat vectors in Stan's order, so that the densities can be checked against Stan's.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

jax.config.update("jax_enable_x64", True)
Given = dict[str, Any]
Model = tuple[Callable[..., Any], Callable[..., Any]]
INVERSES = {"none": lambda x: x, "positive": jnp.exp, "logit": jax.nn.sigmoid}


def squares(x: Any) -> Any:
    return -0.5 * jnp.sum(x * x)


def layers_of(flat: Any, shapes: Any) -> tuple[list[Any], Any]:
    layers = []
    for units, columns in shapes:
        layers.append(flat[: units * columns].reshape(columns, units).T)
        flat = flat[units * columns :]
    return layers, flat


def network(given: Given, layers: list[Any]) -> Callable[[Any], Any]:
    """Of inputs in columns. The logistic form of tanh is the faster in float64."""
    slope = 2 if given["activation"] == "tanh" else 1
    parts = [(layer[:, :-1] / (layer.shape[1] - 1) ** 0.5, layer[:, -1:]) for layer in layers]

    def apply(x: Any) -> Any:
        x = (x - given["centres"][:, None]) / given["spreads"][:, None]
        for weights, bias in parts[:-1]:
            x = slope * jax.nn.sigmoid(slope * (weights @ x + bias)) - (slope - 1)
        return given["gains"][:, None] * (parts[-1][0] @ x + parts[-1][1])

    return apply


def advance(field: Callable[[Any], Any], x: Any, span: float, steps: int) -> Any:
    h = span / steps
    for _ in range(steps):
        k1 = field(x)
        k2 = field(x + h / 2 * k1)
        k3 = field(x + h / 2 * k2)
        x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + field(x + h * k3))
    return x


def path_from(given: Given, field: Callable[[Any], Any], x: Any, length: int) -> Any:
    """(times, states)"""

    def step(x: Any, _: None) -> tuple[Any, Any]:
        x = advance(field, x, given["period"], given["substeps"])
        return x, x[:, 0]

    return jax.lax.scan(step, x, length=length)[1]


def neural(given: Given) -> Model:
    """On segments if positions hold knots, and otherwise exact."""
    inverse, start, y = INVERSES[given["constraint"]], given["start"][:, None], given["y"]

    def solved(position: Any) -> tuple[Any, Any, Any]:
        layers, knots = layers_of(position, given["shapes"])
        field, prior = network(given, layers), sum(map(squares, layers))
        if not len(knots):
            return field, path_from(given, field, start, y.shape[1]).T, prior
        path = given["state_centre"][:, None] + given["state_spread"][:, None] * knots.reshape(-1, len(y)).T
        ends = advance(field, jnp.hstack([start, path[:, :-1]]), given["period"], given["substeps"])
        return field, path, prior + squares((path - ends) / given["kick_sd"][:, None])

    def density(position: Any) -> Any:
        _, path, prior = solved(position)
        return prior + squares((y - inverse(path)) / given["noise"])

    def watched(position: Any) -> tuple[Any, Any]:
        field, path, _ = solved(position)
        return inverse(path_from(given, field, path[:, -1:], given["horizon"])), position[:0]

    return density, watched


def textbook(given: Given) -> Model:
    """Raw states, standard normal weights, and Diffrax's adaptive Tsit5."""
    import diffrax

    activation = jnp.tanh if given["activation"] == "tanh" else jax.nn.sigmoid
    start, seen = INVERSES[given["constraint"]](given["start"]), given["y"].shape[1]

    def field(_: Any, x: Any, layers: list[Any]) -> Any:
        for layer in layers[:-1]:
            x = activation(layer[:, :-1] @ x + layer[:, -1])
        return layers[-1][:, :-1] @ x + layers[-1][:, -1]

    def path(position: Any, length: int) -> Any:
        times = given["period"] * jnp.arange(1, length + 1)
        return diffrax.diffeqsolve(
            diffrax.ODETerm(field), diffrax.Tsit5(), 0, times[-1], given["period"], start,
            args=layers_of(position, given["shapes"])[0],
            saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=diffrax.PIDController(rtol=1e-6, atol=1e-6),
            max_steps=512,
            throw=False,
        ).ys  # fmt: skip

    return (
        lambda position: squares(position) + squares((given["y"].T - path(position, seen)) / given["noise"]),
        lambda position: (path(position, seen + given["horizon"])[seen:], position[:0]),
    )


def epidemic(given: Given) -> Model:
    """Weekly incidence with no population. The named parameters are R0, gamma, I0, phi, faulty and the noise's size."""
    y, keep = given["y"][0], jnp.exp(-1 / 4)
    logged = jnp.array([0, 1, 2, 3, 5])

    def means(position: Any, ahead: int) -> Any:
        r0, gamma, ill, _, size = jnp.exp(position[logged])
        layers, z = layers_of(position[6:], given["shapes"])
        net = network(given, layers)

        def week(carry: tuple[Any, Any], kick: Any) -> tuple[Any, Any]:
            ill, noise = carry[0], keep * carry[1] + kick

            def field(x: Any) -> Any:
                contact = net(jnp.log1p(x[0]).reshape(1, 1))[0, 0] - 0.2 * jnp.log1p(x[0] / given["most"])
                new = r0 * gamma * jnp.exp(contact + noise) * (x[0] + 0.05)
                return jnp.stack([new - gamma * x[0], new])

            ill, new = advance(field, jnp.stack([ill, 0.0]), given["period"], given["substeps"])
            return (ill, noise), new

        kicks = size * jnp.concatenate([z[:1], jnp.sqrt(1 - keep**2) * z[1:], jnp.zeros(ahead)])
        return jax.lax.scan(week, (ill, 0.0), kicks)[1]

    def density(position: Any) -> Any:
        mu, phi, share = means(position, 0), jnp.exp(position[3]), jax.nn.sigmoid(position[4])
        sound = (
            gammaln(y + phi)
            - gammaln(phi)
            - gammaln(y + 1)
            - phi * jnp.log1p(mu / phi)
            - y * jnp.log1p(phi / mu)
        )
        m = mu + 0.5
        faulty = jnp.log(2 * (m + y) + 1) + 2 * jnp.log(m / ((m + y) * (m + y + 1)))
        centre, spread = given["priors"].T
        prior = squares((position[logged] - centre[logged]) / spread[logged]) + squares(position[6:])
        prior += centre[4] * jnp.log(share) + spread[4] * jnp.log1p(-share)  # beta(a, b), with its Jacobian
        return prior + jnp.logaddexp(jnp.log1p(-share) + sound, jnp.log(share) + faulty).sum()

    def watched(position: Any) -> tuple[Any, Any]:
        named = jnp.exp(position[:6]).at[4].set(jax.nn.sigmoid(position[4]))
        return means(position, given["horizon"])[len(y) :, None], named

    return density, watched
