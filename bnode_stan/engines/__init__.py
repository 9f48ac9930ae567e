"""The two ways to run a Stan program: stanli in process, and CmdStan compiled."""
