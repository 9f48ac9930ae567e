"""The manual's examples run as they are written, in a folder that holds the files they name."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from hub import small_hub
from matplotlib import pyplot

import bnode_stan as bnode
from bnode_stan.cli import main
from bnode_stan.draws.summary import LEVELS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, languages):
    return re.findall(rf"```({languages})\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def write_users_files(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    counts = small_hub.final_counts()
    weeks = pd.MultiIndex.from_product(
        [["01", "US"], [0, 1], LEVELS], names=["location", "horizon", "output_type_id"]
    )
    submission = weeks.to_frame(index=False).assign(
        reference_date=small_hub.ROUND,
        target="wk inc flu hosp",
        target_end_date=lambda rows: small_hub.ROUND + rows["horizon"] * small_hub.WEEK,
        output_type="quantile",
        value=lambda rows: 500 * rows["output_type_id"],
    )
    tables = {
        "locations.csv": small_hub.LOCATIONS,
        "ILINet.csv": counts,
        "target-hospital-admissions.csv": counts,
        "model-output/TEAM-MODEL/2023-12-30-TEAM-MODEL.csv": submission,
        "model-output/FluSight-baseline/2023-12-30-FluSight-baseline.csv": submission,
        "out/forecast.csv": pd.DataFrame(
            {"time": 2, "variable": "cases", "quantile": LEVELS, "value": LEVELS}
        ),
        "cases.csv": pd.DataFrame({"time": [1, 2], "cases": [3, 1]}),
        "deaths.csv": pd.DataFrame(
            {"Country/Region": ["Austria", "Chad"], "3/30/20": 1, "3/31/20": 4, "4/1/20": 9}
        ),
    }
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / name, index=False)
    small_hub.vintages().to_parquet(folder / "vintages.parquet")
    small_hub.write_clone(folder / "FluSight-forecast-hub")
    (folder / "tasks.json").write_text(json.dumps(small_hub.tasks()))
    (folder / "model.stan").write_text("data { real y; } parameters { real x; } model { y ~ normal(x, 1); }")
    (folder / "data.json").write_text('{"y": 1}')


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh|python")], ids=lambda page: page.stem
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    write_users_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {}
    for language, text in blocks(page, "sh|python"):
        if language == "python":
            exec(text, names)
            pyplot.close("all")
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            assert (program, main(arguments)) == ("bnode", 0), line


@pytest.mark.parametrize("text", [text for _, text in blocks(ROOT / "docs" / "models.md", "toml")])
def test_the_manuals_models_simulate(text):
    keys = tomllib.loads(text)
    model = (
        bnode.Model.from_toml(ROOT / "examples" / "sir.toml").replace(**keys)
        if len(keys) == 1
        else bnode.Model(**keys)
    )
    table = model.simulate([1, 2], pd.DataFrame({"time": [0], "school_open": [1]}))
    assert table[[f"{column}_mean" for column in model.system.observations]].notna().all(axis=None)


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", *(ROOT / "analyses").rglob("*.md")],
    ids=lambda page: f"{page.parent.name}/{page.stem}",
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
