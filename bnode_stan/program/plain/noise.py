"""Process noise in a plain program: its parameters are standard normals on flows, or else the noisy states."""

from dataclasses import dataclass

from bnode_stan.engines.blocks import Declaration, braced
from bnode_stan.model.expressions import Expression, evaluate
from bnode_stan.model.process_noise import NOISE_STEP, memory
from bnode_stan.model.system import PACE, scale
from bnode_stan.program.plain.scope import Scope, indexed
from bnode_stan.program.plain.timeline import Data, Timeline


@dataclass(frozen=True)
class NoNoise:
    """Its hooks add nothing."""

    timeline: Timeline

    def trees(self) -> list[Expression]:
        return []

    def data(self) -> Data:
        return []

    def parameters(self) -> list[Declaration]:
        return []

    def declared(self) -> list[str]:
        """Transformed parameters."""
        return []

    def solved(self) -> list[str]:
        return self.timeline.solved({}, [])

    def priors(self) -> list[str]:
        """For one series."""
        return []

    def continued(self) -> list[str]:
        return self.timeline.continued({}, [])

    def _size(self, name: str) -> str:
        noise = self.timeline.system.noise
        assert noise is not None
        return Scope(self.timeline.names).text(noise.sizes[name], 2)

    def _own(self, name: str, *indices: str) -> str:
        return indexed(name, self.timeline.series, *indices)


class OnFlows(NoNoise):
    def trees(self) -> list[Expression]:
        noise = self.timeline.system.noise
        assert noise is not None
        return [memory(noise), NOISE_STEP, *noise.sizes.values()]

    def parameters(self) -> list[Declaration]:
        timeline, note = self.timeline, "standardised shocks to the flow's log rate"
        return [
            Declaration("vector", timeline.names.of(flow.noise, "raw"), ("n_intervals",), note=note).within(
                timeline.by_series
            )
            for flow in timeline.system.noisy_flows
        ]

    def declared(self) -> list[str]:
        timeline = self.timeline
        kept = Scope(timeline.names).text(self.trees()[0])
        note = "on the flow's log rate, in each interval"
        return [
            f"real noise_kept = {kept};  // from one interval to the next",
            *(
                str(
                    Declaration("vector", timeline.names.of(flow.noise), ("n_intervals",), note=note).within(
                        timeline.by_series
                    )
                )
                for flow in timeline.system.noisy_flows
            ),
        ]

    def _onward(self, flow: str, noise: str, first: str, shock: str) -> list[str]:
        fresh = f"sqrt(1 - square(noise_kept)) * {self._size(flow)} * {shock}"
        step = f"{noise}[step] = noise_kept * {noise}[step - 1] + {fresh};"
        return braced(f"for (step in {first}:rows({noise}))", [step])

    def solved(self) -> list[str]:
        of, lines, noises = self.timeline.names.of, [], {}
        for flow in self.timeline.system.noisy_flows:
            noise, raw = self._own(of(flow.noise)), self._own(of(flow.noise, "raw"))
            lines += [
                f"{noise}[1] = {self._size(flow.name)} * {raw}[1];",
                *self._onward(flow.name, noise, "2", f"{raw}[step]"),
            ]
            noises[flow.noise] = noise
        return lines + self.timeline.solved(noises, [])

    def priors(self) -> list[str]:
        return [f"{self._own(item.name)} ~ std_normal();" for item in self.parameters()]

    def continued(self) -> list[str]:
        of, lines, noises = self.timeline.names.of, [], {}
        for flow in self.timeline.system.noisy_flows:
            noise = noises[flow.noise] = of(flow.noise, "whole")
            lines += [
                f"vector[n_intervals + n_future_intervals] {noise};",
                f"{noise}[1:n_intervals] = {self._own(of(flow.noise))};",
            ]
            lines += self._onward(flow.name, noise, "n_intervals + 1", "normal_rng(0, 1)")
        return lines + self.timeline.continued(noises, [])


class OnStates(NoNoise):
    def trees(self) -> list[Expression]:
        noise = self.timeline.system.noise
        assert noise is not None
        return [NOISE_STEP, *noise.sizes.values()]

    def _states(self, name: str, note: str) -> Declaration:
        timeline = self.timeline
        return Declaration("vector", name, (timeline.width,), note=note).within(
            (*timeline.by_series, "n_intervals")
        )

    def data(self) -> Data:
        timeline = self.timeline
        units = [
            float(evaluate(scale("rate", x) / PACE, timeline.problem.scales)) for x in timeline.system.states
        ]
        note = "about each state's spread, in which its process noise is measured"
        return [(Declaration("vector", "noise_unit", (timeline.width,), 0, note=note), units)]

    def parameters(self) -> list[Declaration]:
        return [self._states("noisy_states", "the states at the end of each interval, after its noise")]

    def declared(self) -> list[str]:
        size = self._size(self.timeline.system.states[0])
        return [
            f"vector[{self.timeline.width}] noise_sd = {size} * noise_unit;  // per root unit of time",
            str(self._states("arrived", "where the ODE leads in each interval, before its noise")),
        ]

    def solved(self) -> list[str]:
        state, ended = self._own("path", "step"), "interval[step - 1]"
        kick = [f"{self._own('arrived', ended)} = {state};", f"{state} = {self._own('noisy_states', ended)};"]
        return self.timeline.solved({}, kick)

    def priors(self) -> list[str]:
        sd = "noise_sd * sqrt(edges[step + 1] - edges[step])"
        term = f"{self._own('noisy_states', 'step')} ~ normal({self._own('arrived', 'step')}, {sd});"
        return braced("for (step in 1:n_intervals)", [term])

    def continued(self) -> list[str]:
        state, sd = self._own("whole", "step"), "noise_sd * sqrt(grid[step] - edges[interval[step - 1]])"
        return self.timeline.continued({}, [f"{state} = to_vector(normal_rng({state}, {sd}));"])


def noise_of(timeline: Timeline) -> NoNoise:
    system = timeline.system
    return (OnStates if system.noisy_states else OnFlows if system.noise else NoNoise)(timeline)
