"""Naming checkpoints, and clearing old ones away."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

_FORMAT = 3  # raise it with any change to what a sampler stores or draws
_OTHERS_KEPT = 2  # so that one mistyped command does not cost a long run


def checkpoint_file(folder: Path | None, *decisive: object) -> Path | None:
    """A run's file, named after all that decides its draws."""
    if folder is None:
        return None
    digest = hashlib.sha256(str(_FORMAT).encode())
    for item in decisive:
        digest.update(b"\0" + (item.tobytes() if isinstance(item, np.ndarray) else repr(item).encode()))
    return folder / f"checkpoint-{digest.hexdigest()[:16]}.npz"


def prune(folder: Path, own: list[Path]) -> None:
    """Keep a fit's own files and the newest few of other fits'. Files that a kill cut short count too."""
    others = []
    for path in (*folder.glob("checkpoint-*.npz"), *folder.glob(".checkpoint-*.npz")):
        with suppress(FileNotFoundError):  # another fit may be pruning too
            others += [(path.stat().st_mtime_ns, path)] * (path not in own)
    for _, path in sorted(others, reverse=True)[_OTHERS_KEPT:]:
        path.unlink(missing_ok=True)
