"""Bayesian neural ODEs for epidemic forecasting, in Python on Stan."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

# Each name loads its module on first use, so that importing the package is instant.
_HOMES = {
    "Backtest": "fitting.backtesting",
    "Fit": "fitting.result",
    "Fits": "fitting.apart",
    "Forecast": "fitting.result",
    "HubFit": "hub.fit",
    "InputError": "errors",
    "Model": "fitting.model",
    "Scores": "results.scores",
    "Submission": "hub.forecasting",
    "backtest": "fitting.backtesting",
    "epidemic": "fitting.presets",
    "export": "fitting.exporting",
    "fit": "fitting.run",
    "fit_apart": "fitting.apart",
    "forecast_hub": "hub.forecasting",
    "install_cmdstan": "engines.toolchain",
    "load": "fitting.result",
    "load_hub_fit": "hub.fit",
    "neural_ode": "fitting.presets",
    "plot_scores": "plots.scores",
    "read_table": "data.table",
    "sample_stan": "fitting.stan_files",
    "score": "results.scores",
    "train_hub": "hub.training",
    "validate_hub": "hub.validation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bnode_stan' has no attribute {name!r}")
    return getattr(import_module(f"bnode_stan.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
