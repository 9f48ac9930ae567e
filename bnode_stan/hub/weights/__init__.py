"""The forecaster's weights for hubs. A file is named after its diseases, and the day that its data end before."""

from functools import cache
from pathlib import Path

import pandas as pd

from bnode_stan.pretrained.network import Prior, load_prior

FOLDER = Path(__file__).parent


def weights_for(target: str | None, day: pd.Timestamp) -> tuple[Prior, pd.Timestamp]:
    """The newest weights that saw nothing from this day on, or else the oldest; and the last day that they saw."""
    diseases = "covid" if "covid" in (target or "").lower() else "seasonal"
    files = {pd.Timestamp(file.stem.split("_")[1]): file for file in FOLDER.glob(f"{diseases}_*.nc")}
    chosen = max((end for end in files if end <= day), default=min(files))
    return _read(files[chosen]), chosen - pd.Timedelta(days=1)


@cache
def _read(file: Path) -> Prior:
    return load_prior(file)
