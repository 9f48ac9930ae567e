"""Bayesian neural ODEs for epidemic forecasting, in Python on Stan."""

from typing import TYPE_CHECKING, Any

from bnode_stan.imports import imported

if TYPE_CHECKING:
    from bnode_stan.data.table import read_table as read_table
    from bnode_stan.engines.toolchain import install_cmdstan as install_cmdstan
    from bnode_stan.errors import InputError as InputError
    from bnode_stan.fitting.apart import Fits as Fits
    from bnode_stan.fitting.apart import fit_apart as fit_apart
    from bnode_stan.fitting.backtesting import Backtest as Backtest
    from bnode_stan.fitting.backtesting import backtest as backtest
    from bnode_stan.fitting.exporting import export as export
    from bnode_stan.fitting.model import Model as Model
    from bnode_stan.fitting.presets import epidemic as epidemic
    from bnode_stan.fitting.presets import neural_ode as neural_ode
    from bnode_stan.fitting.result import Fit as Fit
    from bnode_stan.fitting.result import Forecast as Forecast
    from bnode_stan.fitting.result import load as load
    from bnode_stan.fitting.run import fit as fit
    from bnode_stan.fitting.stan_files import sample_stan as sample_stan
    from bnode_stan.hub.fit import HubFit as HubFit
    from bnode_stan.hub.fit import load_hub_fit as load_hub_fit
    from bnode_stan.hub.forecasting import Submission as Submission
    from bnode_stan.hub.forecasting import forecast_hub as forecast_hub
    from bnode_stan.hub.training import train_hub as train_hub
    from bnode_stan.hub.validation import validate_hub as validate_hub
    from bnode_stan.plots.scores import plot_scores as plot_scores
    from bnode_stan.results.scores import Scores as Scores
    from bnode_stan.results.scores import score as score
    from bnode_stan.results.verdict import Verdict as Verdict
    from bnode_stan.workflow.calibrating import Calibration as Calibration
    from bnode_stan.workflow.calibrating import calibrate as calibrate
    from bnode_stan.workflow.comparing import compare as compare
    from bnode_stan.workflow.curves import derive as derive
    from bnode_stan.workflow.formulas import formula as formula
    from bnode_stan.workflow.inside import learned as learned
    from bnode_stan.workflow.inside import phase_portrait as phase_portrait
    from bnode_stan.workflow.outlook import outlook as outlook
    from bnode_stan.workflow.predictive import posterior_check as posterior_check
    from bnode_stan.workflow.predictive import prior_check as prior_check
    from bnode_stan.workflow.reporting import report as report
    from bnode_stan.workflow.scenarios import Scenario as Scenario
    from bnode_stan.workflow.scenarios import scenarios as scenarios
    from bnode_stan.workflow.updating import prior_vs_posterior as prior_vs_posterior

# Each name loads its module on first use, so that importing the package is instant.
_HOMES = {
    "Backtest": "fitting.backtesting",
    "Calibration": "workflow.calibrating",
    "Fit": "fitting.result",
    "Fits": "fitting.apart",
    "Forecast": "fitting.result",
    "HubFit": "hub.fit",
    "InputError": "errors",
    "Model": "fitting.model",
    "Scenario": "workflow.scenarios",
    "Scores": "results.scores",
    "Submission": "hub.forecasting",
    "Verdict": "results.verdict",
    "backtest": "fitting.backtesting",
    "calibrate": "workflow.calibrating",
    "compare": "workflow.comparing",
    "derive": "workflow.curves",
    "epidemic": "fitting.presets",
    "export": "fitting.exporting",
    "fit": "fitting.run",
    "fit_apart": "fitting.apart",
    "forecast_hub": "hub.forecasting",
    "formula": "workflow.formulas",
    "install_cmdstan": "engines.toolchain",
    "learned": "workflow.inside",
    "load": "fitting.result",
    "load_hub_fit": "hub.fit",
    "neural_ode": "fitting.presets",
    "outlook": "workflow.outlook",
    "phase_portrait": "workflow.inside",
    "plot_scores": "plots.scores",
    "posterior_check": "workflow.predictive",
    "prior_check": "workflow.predictive",
    "prior_vs_posterior": "workflow.updating",
    "read_table": "data.table",
    "report": "workflow.reporting",
    "sample_stan": "fitting.stan_files",
    "scenarios": "workflow.scenarios",
    "score": "results.scores",
    "train_hub": "hub.training",
    "validate_hub": "hub.validation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bnode_stan' has no attribute {name!r}")
    return getattr(imported(f"bnode_stan.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
