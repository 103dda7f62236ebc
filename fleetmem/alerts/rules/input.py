"""All that the rules know of one host."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleetmem.alerts.finding import BlindSpot, Finding
from fleetmem.alerts.history import HostHistory
from fleetmem.alerts.write_times import Usual
from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.checks.verdict import Check
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.protocol.observation import Observation

RuleResult = Finding | BlindSpot
_TIME_OUT = 10.0


@dataclass(frozen=True, kw_only=True)
class RuleInput:
    seen: Observation
    managed: bool = True  # fleetmem runs a node there
    profiles_unseen: str | None = None
    checks: Sequence[Check]
    history: HostHistory
    usual: Usual
    limits: Thresholds
    asked_at: float
    now: float
    slot_after: Callable[[float], float]  # the digest schedule
    window_timeout: float
    paused: bool = False
    secret_problem: str | None = None  # why the controller could not supply a secret
    restart: str | None = None  # what came of the controller's starting a dead node again
    vault_is_down: bool = False
    digest_problem: str | None = None  # why its last scheduled window came to nothing
    deep_look_problem: str | None = None  # why its deep look is overdue

    @property
    def host(self) -> str:
        return self.seen.host

    @property
    def window_excuse(self) -> str | None:
        return "a window" if self.seen.report and self.seen.report.window else None

    @property
    def silent_since(self) -> float | None:
        """An observation that waited out a time-out is its own recheck. One that failed quickly is not."""
        return self.asked_at if self.seen.unreachable and self.now - self.asked_at >= _TIME_OUT else None

    def finding(
        self, name: AlertName, severity: Severity, summary: str, evidence: str, fix: str, **more: object
    ) -> Finding:
        texts = {"summary": summary, "evidence": evidence, "fix": fix}
        return Finding.model_validate(
            {"name": name, "severity": severity, "host": self.host, **texts, **more}
        )

    def warning(self, name: AlertName, summary: str, evidence: str, fix: str, **more: object) -> Finding:
        return self.finding(name, Severity.WARNING, summary, evidence, fix, **more)

    def critical(self, name: AlertName, summary: str, evidence: str, fix: str, **more: object) -> Finding:
        return self.finding(name, Severity.CRITICAL, summary, evidence, fix, **more)
