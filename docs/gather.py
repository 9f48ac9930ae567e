"""Gather the manual in out/manual for `make docs`, and fill in its two references.

The pages keep their places in the repository, so one relative link serves both there and on the site.
"""

import shutil
from pathlib import Path

import bnode_stan
from bnode_stan.cli import app

ROOT = Path(__file__).parents[1]
MANUAL = ROOT / "out" / "manual"
PUBLISHED = (
    "README.md",
    "CHANGELOG.md",
    "docs/**/*.md",
    "docs/**/*.png",
    "analyses/*.md",
    "analyses/*/*.md",
    "analyses/*/*.png",
    "analyses/*/*.py",
    "examples/*.*",
    "stan/*.*",
)


def append(page: str, text: str) -> None:
    with (MANUAL / page).open("a", encoding="utf-8") as file:
        file.write(f"\n{text}\n")


def gather() -> None:
    shutil.rmtree(MANUAL, ignore_errors=True)
    for pattern in PUBLISHED:
        for path in ROOT.glob(pattern):
            copy = MANUAL / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)

    # Pages link to the folder stan, which a site can show only as a page.
    programs = [f"- [{path.name}]({path.name})" for path in sorted(MANUAL.glob("stan/*"))]
    append("stan/index.md", "\n".join(["# Stan programs and scripts\n", *programs]))

    names = sorted(bnode_stan.__all__, key=str.lower)
    append("docs/reference/python.md", "\n\n".join(f"::: bnode_stan.{name}" for name in names))
    append("docs/reference/commands.md", app.generate_docs(heading_level=2))


if __name__ == "__main__":
    gather()
