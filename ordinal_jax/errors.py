"""The two failures that a command reports in one message, without a traceback."""


class InputError(ValueError):
    """A user's mistake. The message names the file, column or flag, and the remedy."""


class TrainingError(RuntimeError):
    """Training cannot go on, for instance because the loss is no longer finite."""
