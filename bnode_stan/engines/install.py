"""Finding CmdStan, or installing it with its compiler from conda-forge."""

import asyncio
import os
import shutil
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from bnode_stan.errors import InputError

_SPECIFICATION = "cmdstan >=2.36,<3"


def cache_folder() -> Path:
    return Path(os.environ.get("BNODE_CACHE") or user_cache_path("bnode_stan"))


def find_cmdstan() -> Path | None:
    """The user's own CmdStan if there is one, else the one that `install_cmdstan` made."""
    import cmdstanpy

    try:
        return Path(cmdstanpy.cmdstan_path())
    except ValueError:
        prefix = cache_folder() / "cmdstan"
        return _cmdstan_in(prefix) if (prefix / "installed").exists() else None


def _cmdstan_in(prefix: Path) -> Path:
    """On Windows, conda keeps all that is not Python under Library."""
    on_windows = prefix / "Library" / "bin" / "cmdstan"
    return on_windows if on_windows.is_dir() else prefix / "bin" / "cmdstan"


def install_cmdstan() -> Path:
    """Install CmdStan unless one is found, and return its folder."""
    return find_cmdstan() or _cmdstan_in(install_from_conda_forge("cmdstan", [_SPECIFICATION]))


def install_from_conda_forge(name: str, specifications: list[str]) -> Path:
    """A conda prefix in the cache that holds the packages."""
    import rattler

    prefix = cache_folder() / name
    if " " in str(prefix):
        raise InputError(
            f"CmdStan cannot build under {prefix}, which has a space. Set BNODE_CACHE elsewhere."
        )

    async def install() -> None:
        found = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specifications, virtual_packages=found)
        await rattler.install(records, prefix, show_progress=False)

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        if not (prefix / "installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted installation left
            asyncio.run(install())
            (prefix / "installed").touch()
    return prefix


def build_environment(cmdstan: Path) -> dict[str, str]:
    """Variables for a build. A CmdStan from conda-forge links only with the compiler that came with it."""
    programs = cmdstan.parent
    if programs.parent.name == "Library":  # Windows, where the folders are those that `conda activate` adds
        folders = [programs.parent / part / "bin" for part in ("ucrt64", "mingw-w64", "usr", "")]
        compilers = sorted(programs.glob("*-w64-mingw32-g++.exe"))
    else:
        folders, compilers = [programs], sorted(programs.glob("*-conda-*-c++"))
        if not compilers:
            return {}
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    return {"PATH": path} | ({"CXX": compilers[0].as_posix()} if compilers else {})
