"""The failures that a command reports as a sentence, each with its exit code."""

from enum import IntEnum
from typing import Self


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    UNKNOWN = 3


class FleetmemError(Exception):
    """An operation failed. The message says where, what and what to do next, and holds no secret."""

    exit_code = ExitCode.FAILED

    def reworded(self, message: str) -> Self:
        """Of the same kind, and so with the same exit code. A kind's constructor may take no message."""
        error = type(self).__new__(type(self), message)
        vars(error).update(vars(self))
        return error


class BadInputError(FleetmemError):
    """Bad usage or a bad file."""

    exit_code = ExitCode.BAD_INPUT


class CouldNotTellError(FleetmemError):
    """Something that had to answer did not: a host, or Vault."""

    exit_code = ExitCode.UNKNOWN


def worst(*codes: ExitCode) -> ExitCode:
    """The exit code for several results: a known failure outranks not knowing."""
    ranked = (ExitCode.BAD_INPUT, ExitCode.FAILED, ExitCode.UNKNOWN)
    return next((code for code in ranked if code in codes), ExitCode.OK)
