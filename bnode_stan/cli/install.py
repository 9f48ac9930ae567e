"""`bnode install-cmdstan`."""


def install_cmdstan() -> None:
    """Install CmdStan and its compiler from conda-forge, unless one is found, for --engine cmdstan."""
    from bnode_stan.engines import install

    print(f"CmdStan is at {install.install_cmdstan()}")
