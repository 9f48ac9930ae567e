"""The error that users can mend."""


class InputError(ValueError):
    """A bad model, file or option. The message names the cause and the remedy."""
