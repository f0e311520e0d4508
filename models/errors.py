"""What the trainer raises, and warns of, when the cause lies in its input."""


class TrainerError(ValueError):
    """Bad input. The message is written for the user and needs no traceback."""


class FileInUse(TrainerError):
    """A file cannot be replaced for now."""


class TrainerWarning(UserWarning):
    """The work goes on, but the user should know how."""


class PromptWarning(TrainerWarning):
    """Part of a prompt means nothing to the model."""
