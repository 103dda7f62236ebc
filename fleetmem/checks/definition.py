"""How a check is defined: its name, what it expects, its verdict, its alert and its reference text.

    @CheckDefinition("swap", "no swap in use")
    def check_swap(subject: Subject, verdicts: Verdicts) -> Check:
        '''It fails when the host swaps. Fix: Add memory.'''

The docstring is the check's row in docs/checks.md, and `make docs` puts it there. List a host's check in
`checks.host.HOST_CHECKS`, and a profile's in `hermes.checks.PROFILE_CHECKS`. A failure raises `drift`.
"""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Concatenate, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.checks.differences import Change, differences
from fleetmem.checks.verdict import Check, Status, Verdicts
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport, Obstacle
from fleetmem.protocol.spec import HostSpec


class Checkable(Protocol):
    def verdicts(self, check: str, expected: object) -> Verdicts: ...


S = TypeVar("S", bound=Checkable)
P = ParamSpec("P")
R = TypeVar("R", bound=Check | list[Check], covariant=True)


class Drift(Enum):
    ON_FAILURE = auto()  # unless one of the check's `alerts` was found
    ON_WARNING = auto()  # and on failure
    NEVER = auto()  # its `alerts` have thresholds in the policy, which drift must not undercut


class Need(Enum):
    """What a check is unknown without. While an alert tells of that lack, `cannot_check` stays quiet."""

    SECRETS = auto()
    GATEWAY = auto()
    BANK = auto()
    DEEP_LOOK = auto()


class OwnAlert(NamedTuple):
    """An alert that is raised straight from a verdict, with its evidence and its fix."""

    name: AlertName
    on: Status
    severity: Severity
    summary: str  # {} stands for what was found


@dataclass(frozen=True)
class CheckDefinition:
    name: str
    expected: str | Callable[..., object]  # a function gets the arguments that the check is called with
    _: KW_ONLY
    raises: OwnAlert | None = None
    alerts: Collection[AlertName] = ()  # those whose rules tell of the same fault on the host
    drift: Drift = Drift.ON_FAILURE
    needs: Collection[Need] = ()
    optional: bool = False  # it often has no verdict, so it is not listed as unknown where no node answers
    # When it fails for a reason that none of its `alerts` tells of.
    drifts_anyway: Callable[[NodeReport], object] = lambda report: False
    # When a fault with another alert hides whatever else it might have found.
    obscured: Callable[[Check, NodeReport], object] = lambda check, report: False
    # When it may fail at any moment, so that an `apply` is not rolled back for it.
    unsteady: Callable[[NodeReport], object] = lambda report: False

    def __call__(self, judge: Callable[Concatenate[S, Verdicts, P], R]) -> "DefinedCheck[S, P, R]":
        return DefinedCheck(self, judge)


@dataclass(frozen=True)
class DefinedCheck(Generic[S, P, R]):
    definition: CheckDefinition
    judge: Callable[Concatenate[S, Verdicts, P], R]

    @property
    def name(self) -> str:
        return self.definition.name

    def __call__(self, subject: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        expected = self.definition.expected
        expected_here = expected(subject, *args, **kwargs) if callable(expected) else expected
        return self.judge(subject, subject.verdicts(self.name, expected_here), *args, **kwargs)

    def about(self, host: str, expected: str | None = None, agent: str | None = None) -> Verdicts:
        """For a verdict without a subject, as on a host where no node answers."""
        wanted = expected or self.definition.expected
        return Verdicts(host, self.name, "as in the inventory" if callable(wanted) else wanted, agent)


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
    def recover(self) -> str:
        return f"fleetmem recover {self.host}"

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
