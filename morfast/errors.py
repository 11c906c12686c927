"""Errors whose message is written for the user. The command line prints them with no traceback."""

from os import PathLike


class MorfastError(Exception):
    """An error that the user can correct.

    Args:
        cause: What is wrong, and how to correct it.
        file: The file in which it is wrong.
        location: Where in that file, such as "line 12", or the name of the structure concerned.
    """

    def __init__(self, cause: str, file: str | PathLike[str] | None = None, location: str | None = None) -> None:
        super().__init__(cause, file, location)
        self.cause = cause
        self.file = file
        self.location = location

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.file, self.location, self.cause) if part)


class InputError(MorfastError, ValueError):
    """A file, table or array is invalid. A retry does not help."""


class SettingsError(MorfastError, ValueError):
    """The fleet file or a command's options are invalid."""


class NoReadingsWarning(UserWarning):
    """Some frames have no reading at all, so that their result is the prior."""
