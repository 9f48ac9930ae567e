"""A sparse formula for what a network learned, fitted to each draw along its own path."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from bnode_stan.arrays import Floats
from bnode_stan.checks import check_whole
from bnode_stan.errors import InputError
from bnode_stan.model.expressions import ONE, Expression, Name
from bnode_stan.model.structure import change
from bnode_stan.results.fit import Fit
from bnode_stan.workflow.evaluate import fitted_values, read_expressions, user_states

_DRAWS = 200
_MOST_TERMS = 40
# Two draws differ by a mean square of 2 posterior variances, so a formula as near as that is as good as a draw.
_TOLERANCE = 2.0


@dataclass(frozen=True)
class Formulas:
    """`table` has a row for each quantity and candidate term.

    `share` is that of the draws that keep the term. The formula takes those that most draws keep, and `q5`, `q50`
    and `q95` are its coefficients over all draws. `misfit` is its root mean square error in posterior sds: well
    above 1, the terms cannot express what was learned.
    """

    table: pd.DataFrame

    def __str__(self) -> str:
        lines = []
        for name, rows in self.table.groupby("quantity", sort=False):
            kept = rows.dropna(subset="q50")
            terms = [
                f"{x:.3g} * {term}".removesuffix(" * 1")
                for term, x in zip(kept["term"], kept["q50"], strict=True)
            ]
            lines.append(f"{name} = {' + '.join(terms).replace('+ -', '- ') or 0}")
        return "\n".join(lines)


def formula(
    fit: Fit, expression: str | None = None, *, terms: Sequence[str] | None = None, degree: int = 2
) -> Formulas:
    """Find the fewest terms that express a quantity as well as the posterior knows it.

    Parameters
    ----------
    fit
        The result of `fit`. Of series fitted apart, pass one, such as `fits.series["north"]`.
    expression
        The quantity. By default each state's derivative in a neural ODE, or else each network's output.
    terms, degree
        The candidate terms, as expressions. By default, all products of up to `degree` states.

    Returns
    -------
    `Formulas`, which print as equations and have their coefficients in `table`.
    """
    check_whole("degree", degree, 1)
    along, system = fitted_values(fit, most=_DRAWS), fit.model.system
    targets: dict[str, Expression] = {
        name: Name(name) for net in system.networks for name in net.output_names
    }
    if expression is not None:
        targets = read_expressions(fit, {expression: expression})
    elif fit.model.neural_ode:
        targets = {f"change({state})": change(system, state) for state in user_states(fit)}
    if not targets or along.shape[0] < 2:
        raise InputError("A formula needs a sampled fit, and a network or an expression to be fitted to.")
    library = (
        _products(fit, degree) if terms is None else read_expressions(fit, {text: text for text in terms})
    )
    if not 0 < len(library) <= min(_MOST_TERMS, along.shape[1] * along.shape[2]):
        raise InputError(f"A formula takes from 1 to {_MOST_TERMS} terms, and no more than there are times.")
    design = np.stack([along(tree).reshape(along.shape[0], -1) for tree in library.values()], axis=-1)
    tables = []
    for name, tree in targets.items():
        values = along(tree).reshape(along.shape[0], -1)
        if not (np.isfinite(values).all() and np.isfinite(design).all()):
            raise InputError(
                f"{name} or one of its terms is not finite along the fitted path. Use other terms."
            )
        tables.append(_sparse(design, values).assign(quantity=name, term=list(library)))
    return Formulas(
        pd.concat(tables, ignore_index=True)[["quantity", "term", "share", "q5", "q50", "q95", "misfit"]]
    )


def _products(fit: Fit, degree: int) -> dict[str, Expression]:
    library: dict[str, Expression] = {"1": ONE}
    for size in range(1, degree + 1):
        for states in combinations_with_replacement(user_states(fit), size):
            label = " * ".join(f"{x}**{power}" if power > 1 else x for x, power in Counter(states).items())
            library[label] = ONE
            for state in states:
                library[label] *= fit.model.system.reported[state]
            if len(library) > _MOST_TERMS:
                return library
    return library


def _least_squares(design: Floats, values: Floats) -> tuple[Floats, float]:
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    weights = np.linalg.lstsq(design / sizes, values)[0] / sizes
    return weights, float(np.mean(np.square(values - design @ weights)))


def _kept(design: Floats, values: Floats) -> list[int]:
    """Terms are dropped, the least useful first, and the shortest list within the tolerance is kept."""
    chosen = list(range(design.shape[1]))
    most = _least_squares(design, values)[1] + _TOLERANCE
    while chosen:
        fewer = [[term for term in chosen if term != dropped] for dropped in chosen]
        error, best = min((_least_squares(design[:, terms], values)[1], terms) for terms in fewer)
        if error > most:
            break
        chosen = best
    return chosen


def _sparse(design: Floats, values: Floats) -> pd.DataFrame:
    """From (draws, points, terms) and (draws, points)."""
    sd = values.std(axis=0)
    sd = np.maximum(sd, 0.1 * np.median(sd) + 1e-9 * np.abs(values).max() + 1e-300)
    draws = list(zip(design / sd[:, None], values / sd, strict=True))
    share = np.bincount([term for x, y in draws for term in _kept(x, y)], minlength=design.shape[-1]) / len(
        draws
    )
    weights, errors = zip(*(_least_squares(x[:, share > 0.5], y) for x, y in draws), strict=True)
    table = pd.DataFrame(np.nan, index=range(len(share)), columns=["q5", "q50", "q95"])
    if (share > 0.5).any():
        table.loc[share > 0.5] = np.quantile(weights, [0.05, 0.5, 0.95], axis=0).T
    return table.assign(share=share, misfit=np.sqrt(np.mean(errors)))
