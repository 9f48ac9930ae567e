"""`python -m bnode_stan` is `bnode`."""

from bnode_stan.cli import main

raise SystemExit(main())
