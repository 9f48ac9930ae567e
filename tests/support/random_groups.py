"""Seeded random models with groups, stages and events, each beside its own solve by NumPy and SciPy.

Here every value is an array with an axis for each of GROUPS, which has length 1 if the value lacks that group.
"""

import itertools
from itertools import pairwise

import numpy as np
import oracle
import pandas as pd

import bnode_stan as bnode

GROUPS = ("age", "strain", "place")
TIMES = np.arange(1.0, 7)
SWITCH = 3.0  # when the covariates change
EVENTS = 2.5, 4.0


def _key(name, shape):
    return f"{name}[{', '.join(shape)}]" if shape else name


def _total(x, groups):
    return x.sum(axis=tuple(map(GROUPS.index, groups)), keepdims=True)


class RandomModel:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.groups = GROUPS[: 1 + seed % 3]
        self.labels = {x: [f"{x[0]}{i}" for i in range(rng.integers(2, 4))] for x in self.groups}
        self.values, self.shapes, self.constants, self.matrices = {}, {}, {}, {}
        for group in self.groups:
            size = len(self.labels[group])
            self.matrices[group] = rng.dirichlet(np.ones(size), size)
            self.constants[f"C{group}[{group}, {group}]"] = self.matrices[group].tolist()
        for name in ("k1", "k2", "N", "p1", "p2", "u"):
            self.shapes[name] = self._some(self.groups) if name != "p1" else ()
            self.values[name] = rng.uniform(0.5, 1.5, self._sizes(self.shapes[name]))
        self.constants |= {_key(x, self.shapes[x]): self._listed(x).tolist() for x in ("k1", "k2", "N")}
        self.later_u = rng.uniform(0.5, 1.5, self.values["u"].shape)

        everyone = self._some(self.groups, self.groups)
        well = self._some(everyone, ("age", *self.shapes["N"]))
        self.shapes |= {"S": well, "E": everyone, "I": self._some(everyone, everyone), "R": well[::-1]}
        self.stages = {"S": 1, "E": int(rng.integers(1, 4)), "I": int(rng.integers(1, 3)), "R": 1}
        self.hazards = {
            (source, target): self._factor({*self.shapes[source], *self.shapes[target]}, 3)
            for source, target in pairwise("SEIRS")
        }
        self.ageing, self.aged = self._factor(set(well), 1), "SEIR"[rng.integers(4)]
        self.shapes["cases"] = self._some(everyone)
        self.seen = self._factor(set(self.shapes["cases"]), 1)

    def _some(self, groups, needed=()):
        return tuple(str(x) for x in self.rng.permutation(groups) if x in needed or self.rng.random() < 0.6)

    def _sizes(self, shape):
        return tuple(len(self.labels[x]) if x in shape else 1 for x in GROUPS)

    def _listed(self, name, value=None):
        """With just the name's own axes, in its order."""
        shape, value = self.shapes[name], self.values[name] if value is None else value
        whole = np.broadcast_to(value, self._sizes(shape))
        return np.einsum(f"asp->{''.join(x[0] for x in shape)}", whole)

    def _term(self, depth):
        """The text of an expression whose values are near 1, a function that computes it, and its groups."""
        rng, kind = self.rng, self.rng.integers(8) if depth else -1
        if kind < 0:
            name = ["k1", "k2", "p1", "p2", "u", "I", "E", "t"][rng.integers(8)]
            if name in "IEt":
                return f"(0.5 + {name} / 50)", lambda v: 0.5 + v[name] / 50, set(self.shapes.get(name, ()))
            return name, lambda v: v[name], set(self.shapes[name])
        text, f, groups = self._term(depth - 1)
        if kind < 4 or not groups:
            other, g, more = self._term(depth - 1)
            form, join = [
                ("({} * {})", np.multiply),
                ("({} / {})", np.divide),
                ("(({} + {}) / 2)", lambda a, b: (a + b) / 2),
                ("({} ** -tanh({}))", lambda a, b: a ** -np.tanh(b)),
            ][kind % 4]
            return form.format(text, other), lambda v: join(f(v), g(v)), groups | more
        group = sorted(groups)[rng.integers(len(groups))]
        if kind < 6:
            return self._without(group, text, f, groups, pick=kind == 4)
        matrix, axis = self.matrices[group], GROUPS.index(group)
        text, matrix = (f"(C{group} @ {text})", matrix) if kind == 6 else (f"({text} @ C{group})", matrix.T)
        return text, lambda v: np.moveaxis(np.tensordot(matrix, f(v), (1, axis)), 0, axis), groups

    def _without(self, group, text, f, groups, pick):
        if pick:
            label = self.labels[group][-1]
            return f'{text}["{label}"]', lambda v: f(v).take([-1], GROUPS.index(group)), groups - {group}
        return f"(total({text}, {group}) / 2)", lambda v: _total(f(v), [group]) / 2, groups - {group}

    def _factor(self, allowed, depth):
        text, f, groups = self._term(depth)
        for group in sorted(groups - allowed):
            text, f, groups = self._without(group, text, f, groups, pick=self.rng.random() < 0.5)
        return f"tanh({text}) / 4", lambda v: np.tanh(f(v)) / 4

    def model(self, **keys):
        shapes, aged = self.shapes, self.aged
        flows = {f"{a} -> {b}": f"{text} * {a}" for (a, b), (text, _) in self.hazards.items()}
        flows[f"{aged}[age] -> {aged}[age + 1]"] = f"{aged} * ({self.ageing[0]})"
        flows["S[a0] -> R[a1]"] = "0.05 * S"
        rest = [x for x in shapes["E"] if x not in shapes["cases"]]
        counted = f"total(incidence(E, I), {', '.join(rest)})" if rest else "incidence(E, I)"
        return bnode.Model(
            t0=0,
            groups=self.labels,
            constants=self.constants,
            covariates=[_key("u", shapes["u"])],
            parameters={_key(x, shapes[x]): "flat" for x in ("p1", "p2")},
            stages={x: self.stages[x] for x in "EI"},
            initial={
                _key(x, shapes[x]): start for x, start in zip("SEIR", ["100 * N", "p1", 3, 0], strict=True)
            },
            flows=flows,
            events=[
                {"at": EVENTS[0], "set": {"S": "0.7 * S", "R": "R + 0.3 * S"}},
                {"at": EVENTS[1], "set": {"I[a1]": "I + 5 * u", "E": "E / 2"}},
            ],
            observe={_key("cases", shapes["cases"]): f"normal({counted} * ({self.seen[0]}), 2)"},
            **keys,
        )

    def by_cell(self, name, value=None):
        labels = itertools.product(*(self.labels[x] for x in self.shapes[name]))
        return dict(zip((_key(name, at) for at in labels), self._listed(name, value).ravel(), strict=True))

    def table(self, name, values):
        """A long table of the name, from its values under their times."""
        shape = self.shapes[name]
        labels = list(itertools.product(*(self.labels[x] for x in shape)))
        rows = [
            (time, *at, x)
            for time, value in values.items()
            for at, x in zip(labels, self._listed(name, value).ravel(), strict=True)
        ]
        return pd.DataFrame(rows, columns=["time", *shape, name])

    def covariates(self):
        return self.table("u", {0.0: self.values["u"], SWITCH: self.later_u})

    def solved(self, **changes):
        """Under each time: the states, and the mean of the cases."""
        known = self.values | changes
        sizes = {x: (self.stages[x], *self._sizes(self.shapes[x])) for x in "SEIR"}
        sizes["count"] = (1, *self._sizes(self.shapes["E"]))
        ends = np.cumsum([np.prod(size) for size in sizes.values()])

        def parts(y):
            return {x: own.reshape(sizes[x]) for x, own in zip(sizes, np.split(y, ends), strict=False)}

        def values(t, x, since):
            u = known["u"] if since < SWITCH else self.later_u
            return known | {name: own.sum(axis=0) for name, own in x.items()} | {"t": t, "u": u}

        def onto(state, amount):
            return _total(amount, [x for x in GROUPS if x not in self.shapes[state]])

        def field(t, y, since):
            dy = np.zeros_like(y)
            x, d = parts(y), parts(dy)
            v = values(t, x, since)
            for (source, target), (_, hazard) in self.hazards.items():
                both = self._sizes({*self.shapes[source], *self.shapes[target]})
                for stage, members in enumerate(x[source], 1):
                    amount = np.broadcast_to(len(x[source]) * hazard(v) * members, both)
                    d[source][stage - 1] -= onto(source, amount)
                    onward, place = (source, stage) if stage < len(x[source]) else (target, 0)
                    d[onward][place] += onto(onward, amount)
                d["count"] += amount if source == "E" else 0
            older = (self.ageing[1](v) * x[self.aged])[:, :-1]
            d[self.aged][:, :-1] -= older
            d[self.aged][:, 1:] += older
            d["S"][:, 0] -= 0.05 * x["S"][:, 0]
            d["R"][:, 1] += 0.05 * x["S"][:, 0]
            return dy

        y, found = np.zeros(ends[-1]), {}
        for state, start in zip("SEI", [100 * known["N"], known["p1"], 3], strict=True):
            parts(y)[state][0] = start
        for a, b in pairwise(sorted({0, *TIMES, *EVENTS})):
            y = oracle.solve(lambda t, y, a=a: field(t, y, a), y, [a, b])[:, 0].copy()
            x = parts(y)
            if b == EVENTS[0]:
                x["R"] += 0.3 * x["S"]
                x["S"] *= 0.7
            if b == EVENTS[1]:
                x["I"][0, 1] += np.broadcast_to(5 * self.later_u, sizes["I"][1:])[1]
                x["E"] /= 2
            if b in TIMES:
                v = values(b, x, b)
                found[b] = {name: v[name] for name in "SEIR"}
                found[b]["cases"] = onto("cases", v["count"]) * self.seen[1](v)
                x["count"][:] = 0
        return found
