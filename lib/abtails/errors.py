"""The one error that means "the input is wrong", as opposed to a fault in abtails."""


class InputError(ValueError):
    """A mistake in the user's data, parameters or set-up. The message names the cause and the remedy."""
