"""One check's verdict, and the ways to give it."""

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


@dataclass(frozen=True)
class Verdicts:
    """The ways in which one check can end."""

    host: str
    check: str
    expected: str
    agent: str | None = None

    def passed(self, actual: str, evidence: str) -> Check:
        return self._verdict(Status.PASS, actual, evidence, "")

    def warned(self, actual: str, evidence: str, fix: str) -> Check:
        return self._verdict(Status.WARN, actual, evidence, fix)

    def failed(self, actual: str, evidence: str, fix: str) -> Check:
        return self._verdict(Status.FAIL, actual, evidence, fix)

    def unknown(self, evidence: str, fix: str = "") -> Check:
        return self._verdict(Status.UNKNOWN, "unknown", evidence, fix)

    def _verdict(self, status: Status, actual: str, evidence: str, fix: str) -> Check:
        return Check(**vars(self), status=status, actual=actual, evidence=evidence, fix=fix)


def exit_code(checks: Iterable[Check]) -> ExitCode:
    codes = {Status.FAIL: ExitCode.FAILED, Status.UNKNOWN: ExitCode.UNKNOWN}
    return worst(*(codes.get(check.status, ExitCode.OK) for check in checks))
