"""One sidecar under audit, with all that its checks judge it by."""

from dataclasses import dataclass
from functools import cached_property

from fleetmem.audit.effective import SidecarSettings, effective_settings
from fleetmem.audit.survey import FoundCollection, HermesProfile, Namespace, Sidecar
from fleetmem.checks.subject import Verdicts
from fleetmem.protocol.spec import SidecarSpec

_HOUR = 3600
RECENT = 48 * _HOUR  # A nightly digest may miss one night.
TAKE_OVER = "let fleetmem run it (begin with `fleetmem adopt`, on the host that you audited)"


@dataclass(frozen=True)
class AuditedSidecar:
    """`wanted` and `agents` come from an inventory, and are None without one."""

    host: str
    now: float
    sidecar: Sidecar
    profiles: tuple[HermesProfile, ...] = ()
    wanted: SidecarSpec | None = None
    agents: frozenset[tuple[str, str]] | None = None

    @cached_property
    def settings(self) -> SidecarSettings:
        return effective_settings(self.sidecar)

    @property
    def blindness(self) -> str | None:
        """Why the stored memories cannot be counted."""
        if self.settings.vector_store != "chroma":
            return f"the memories are in {self.settings.vector_store}, which fleetmem cannot see into"
        if self.settings.chroma_collection is None:
            return "the collection in use is not known"
        return self.sidecar.census.error

    @property
    def collection(self) -> FoundCollection | None:
        name = self.settings.chroma_collection
        return next((each for each in self.sidecar.census.collections if each.name == name), None)

    @property
    def namespaces(self) -> list[Namespace]:
        return [
            each
            for each in (self.collection.namespaces if self.collection else ())
            if each.memories + each.raw
        ]

    @property
    def readers(self) -> set[tuple[str, str]]:
        """The namespaces in which some known agent looks."""
        return {(p.user_id, p.agent_id) for p in self.profiles if p.user_id} | (self.agents or set())

    def is_recent(self, moment: float | None) -> bool:
        return moment is not None and self.now - moment <= RECENT

    def ago(self, moment: float) -> str:
        seconds = max(self.now - moment, 0)
        if seconds < 2 * _HOUR:
            return f"{seconds / 60:.0f} min ago"
        return (
            f"{seconds / _HOUR:.0f} h ago" if seconds <= RECENT else f"{seconds / (24 * _HOUR):.0f} days ago"
        )

    def about(self, check: str, expected: str, agent: str | None = None) -> Verdicts:
        return Verdicts(self.host, check, expected, agent)
