"""One check's verdict."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from fleetmem.errors import ExitCode, worst


class Status(StrEnum):
    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class Check:
    host: str
    agent: str | None = None
    check: str
    status: Status
    expected: str
    actual: str
    evidence: str
    fix: str = ""


def exit_code(checks: Iterable[Check]) -> ExitCode:
    codes = {Status.FAIL: ExitCode.FAILED, Status.UNKNOWN: ExitCode.UNKNOWN}
    return worst(*(codes.get(check.status, ExitCode.OK) for check in checks))
