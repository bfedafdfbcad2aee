"""What can go wrong that is the user's to mend. Each message gives the cause and the remedy."""

from collections.abc import Collection
from numbers import Integral
from os import PathLike


class GpufpError(Exception):
    """The base of every error that the commands print without a traceback."""


class UsageError(GpufpError, ValueError):
    """An option, an array or a set of labels cannot be used."""


class DeviceError(GpufpError, RuntimeError):
    """The requested device, or a library that it needs, is missing."""


class FileError(GpufpError, ValueError):
    """A capture, labels file, model or table cannot be read or written."""

    def __init__(self, path: str | PathLike[str], problem: str) -> None:
        super().__init__(path, problem)
        self.path, self.problem = path, problem

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}"


class GpufpWarning(UserWarning):
    """The result stands, but the user should know something about it."""


class GpufpNotice(GpufpWarning):
    """A choice that was made for the user, with nothing wrong."""


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} is {value!r}; choose one of {', '.join(choices)}")


def check_whole(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise UsageError(f"{name} is {value!r}; give a whole number from {least:,} to {most:,}")
