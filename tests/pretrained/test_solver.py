"""The forecaster's few fixed steps agree with Stan's adaptive solver."""

import numpy as np
import pytest

from bnode_stan.engines.protocol import StanProgram
from bnode_stan.engines.stanli import InProcess
from bnode_stan.pretrained.library import MISSING, stan, stan_file
from bnode_stan.pretrained.network import load_prior
from bnode_stan.pretrained.panel import DAY, MONTH, MOST_STEPS, WEEK, steps_in_block
from bnode_stan.pretrained.training.simulated import endemic

AHEAD = np.arange(1, MOST_STEPS + 1)
FLOW = """
vector flow(real s, vector state, matrix inner, matrix outer) {
  return field(to_matrix(state), inner, outer, 1)[:, 1];
}
"""
ADAPTIVE = """
data {
  array[6] int shape;
  array[52] real clock;
  matrix[shape[4], shape[3] + 1] inner;
  matrix[shape[3], shape[4] + 1] outer;
}
parameters {
  vector[shape[3]] start;
}
generated quantities {
  array[52] vector[shape[3]] states = ode_rk45(flow, start, 0, clock, inner, outer);
}
"""


def predicted_by_rk45(inputs, times, weights, shape):
    """`predicted`, with `ode_rk45` in place of `solved`."""
    network = {"weights": weights, "shape": shape.sizes}
    data = {"inner": stan("layer", **network, number=4), "outer": stan("layer", **network, number=5)}
    code = "functions {\n" + stan_file("network") + FLOW + "}" + ADAPTIVE
    engine = InProcess(StanProgram(code, data | {"shape": shape.sizes, "clock": np.log1p(times)}))
    starts = stan("encoded", inputs=inputs[:, 2 : shape.inputs + 2].T, bend=1.0, **network)
    states = engine.generate(starts.T, seed=0)["states"].T.reshape(shape.states, -1)
    calendar = inputs[:, shape.inputs + 2 :].T.reshape(shape.calendar, -1)
    return stan("observed", states=states, calendar=calendar, bend=1.0, **network)


def windows(panel, origins):
    """The network's inputs for a panel's first series."""
    y = panel.unbounded[:, :1]
    alone = dict.fromkeys(("others", "companion"), np.full(y.shape, MISSING)) | {"n_others": 0}
    about = {"ends": panel.ends, "period": panel.period, "dated": 1, "counts": int(panel.counts)}
    return stan("panel_inputs", y=y, origins=origins, ahead=AHEAD, **alone, **about)


def gaps(inputs, period):
    """How far the solvers' quantiles lie apart, as a share of the 95% band's width, for each draw of the weights."""
    prior, times = load_prior(), AHEAD / steps_in_block(period)
    exact = np.array([predicted_by_rk45(inputs, times, weights, prior.shape) for weights in prior.draws])
    return np.abs(prior.predicted(inputs, times) - exact)[:, :9] / (exact[:, 7:8] - exact[:, 1:2])


@pytest.mark.parametrize("period", [DAY, WEEK, MONTH])
def test_the_fixed_steps_agree_with_rk45(period):
    rng = np.random.default_rng(0)
    panels = [endemic(rng, period) for _ in range(8)]
    found = gaps(np.vstack([windows(x, np.array([10, 60, len(x.ends)])) for x in panels]), period)
    assert 0 < np.median(found) < 0.005
    assert found.max() < 0.05
