"""A host under examination, and the wording of its verdicts."""

from dataclasses import dataclass

from fleetmem.checks.differences import Change, differences
from fleetmem.checks.verdict import Check, Status
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport, Obstacle
from fleetmem.protocol.spec import HostSpec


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


@dataclass(frozen=True)
class Subject:
    wanted: HostSpec
    seen: Observation
    report: NodeReport

    @property
    def host(self) -> str:
        return self.wanted.name

    @property
    def apply(self) -> str:
        return f"fleetmem apply --limit {self.host}"

    @property
    def restore(self) -> str:
        return f"fleetmem restore {self.host}"

    @property
    def no_runner(self) -> str:
        return self.report.runner_error or "no runner serves"

    def verdicts(self, check: str, expected: object, agent: str | None = None) -> Verdicts:
        return Verdicts(self.host, check, str(expected), agent)

    def unapplied(self, *prefixes: str) -> list[Change]:
        changes = differences(self.report.spec, self.wanted)
        return [change for change in changes if change.key.startswith(prefixes)]

    def obstacle(self, check: str) -> Obstacle | None:
        obstacle = self.report.obstacle
        return obstacle if obstacle and obstacle.check == check else None

    def age(self, at: float) -> str:
        """By the host's own clock, which may differ from the controller's."""
        seconds = max(self.report.at - at, 0)
        unit, size = next(
            (pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * pair[1]), ("s", 1)
        )
        return f"{seconds / size:.0f} {unit} ago"


def listed(changes: list[Change]) -> str:
    return "; ".join(f"{change.key} is {change.before}, not {change.after}" for change in changes)


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f} MiB"
