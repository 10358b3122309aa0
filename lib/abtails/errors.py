"""The errors that the command line reports without a traceback."""


class InputError(ValueError):
    """A mistake in the user's data, parameters or set-up. The message names the cause and the remedy."""


class ReportError(RuntimeError):
    """A chapter or Quarto failed, through no known mistake of the user's."""
