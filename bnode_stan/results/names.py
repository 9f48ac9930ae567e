"""Users' names as variables of a DataTree."""

import re


def tree_name(name: str) -> str:
    """A slash would part the name into groups, so it becomes the division slash; control characters go."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", name).replace("/", "\u2215")
