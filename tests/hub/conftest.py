import json

import pytest
from hub import small_hub

from bnode_stan.hub.submission import forecast_hub
from bnode_stan.hub.training import train_hub


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("hub")
    small_hub.vintages().to_parquet(path / "vintages.parquet")
    small_hub.LOCATIONS.to_csv(path / "locations.csv", index=False)
    (path / "tasks.json").write_text(json.dumps(small_hub.tasks()))
    return path


@pytest.fixture
def clone(tmp_path):
    return small_hub.write_clone(tmp_path / "clone")


@pytest.fixture(scope="session")
def fit(folder):
    data, locations = folder / "vintages.parquet", folder / "locations.csv"
    return train_hub(data, locations=locations, as_of="2023-12-02", windows=400, cores=1)


@pytest.fixture(scope="session")
def forecast(folder):
    def run(data=folder / "vintages.parquet", **changes):
        options = {
            "locations": small_hub.LOCATIONS,
            "tasks": folder / "tasks.json",
            "reference_date": small_hub.ROUND,
            "paths": 400,
        }
        return forecast_hub(data, **options | changes)

    return run


@pytest.fixture(scope="session")
def submission(forecast):
    return forecast()
