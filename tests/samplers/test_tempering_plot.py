import numpy as np
from matplotlib.figure import Figure

from bnode_stan.plots.tempering import plot_barrier, plot_round_trips, plot_swap_rates, plot_tempering
from bnode_stan.results.tempering_groups import ladder_groups
from bnode_stan.samplers.tempering.report import TemperingReport

REPORT = TemperingReport(
    levels=np.array([1, 0.1, 0]),
    swap_rates=np.array([0.5, 0.25]),
    acceptance_rates=np.array([0.4, 0.4, 0.4]),
    round_trips=np.array([[0.0, 1, 2], [0, 0, 1]]),
    log_evidence=-2.27,
    log_evidence_error=0.03,
)
LADDER = ladder_groups(REPORT, {})["tempering"]


def test_each_panel_draws_the_report_on_the_axes_given():
    rates, barrier, trips = Figure().subplots(1, 3)
    assert plot_swap_rates(LADDER, ax=rates).lines[0].get_ydata().tolist() == [0.5, 0.25]
    assert plot_barrier(LADDER, ax=barrier).lines[0].get_ydata().tolist() == [1.25, 0.75, 0]
    assert [line.get_ydata()[-1] for line in plot_round_trips(LADDER, ax=trips).lines] == [3, 1]


def test_the_figure_states_the_evidence():
    assert "-2.27 ± 0.03" in plot_tempering(LADDER).get_suptitle()
