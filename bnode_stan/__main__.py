"""`python -m bnode_stan` is `bnode`."""

from bnode_stan.cli import command_line

raise SystemExit(command_line())
