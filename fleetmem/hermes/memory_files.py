"""The checks `budget` and `archive`: how full Hermes's two memory files are, and whether evictions are kept."""

from dataclasses import dataclass

from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.checks.definition import CheckDefinition, OwnAlert
from fleetmem.checks.verdict import Check, Status, Verdicts
from fleetmem.hermes.comparison import ProfileComparison
from fleetmem.hermes.formats import ABSENT
from fleetmem.hermes.spec import CONFIG
from fleetmem.host.archive.rules import EntryState
from fleetmem.inventory.profile import ArchivePolicy

# For each file: the key that turns it off, the key of its limit, and Hermes's default.
_KEYS = {
    "MEMORY.md": ("memory_enabled", "memory_char_limit", 2200),
    "USER.md": ("user_profile_enabled", "user_char_limit", 1375),
}
_GRADUATION_TAKES = 3600.0


@dataclass(frozen=True)
class Budget:
    agent: str
    file: str
    used: int | None  # None if the file or its limit cannot be read
    limit: int | None

    @property
    def percent(self) -> int | None:
        return None if self.used is None or not self.limit else 100 * self.used // self.limit

    @property
    def fullness(self) -> str:
        return "unknown" if self.percent is None else f"{self.percent}% ({self.used:,}/{self.limit:,})"

    def __str__(self) -> str:
        return f"{self.file} {self.fullness}"


def budgets(seen: ProfileComparison) -> list[Budget]:
    """Of the files that Hermes puts in the prompt."""
    found = []
    for file, (switch, key, default) in _KEYS.items():
        limit = seen.effective.value(CONFIG, "memory", key)
        limit = default if limit is ABSENT else limit
        is_known = type(limit) is int and limit > 0 and CONFIG not in seen.effective.unusable
        if seen.effective.value(CONFIG, "memory", switch):
            found.append(Budget(seen.spec.agent, file, seen.facts.used[file], limit if is_known else None))
    return found


@CheckDefinition(
    "budget",
    lambda seen, percent: f"under {percent}%",
    raises=OwnAlert(
        AlertName.MEMORY_NEARLY_FULL, Status.WARN, Severity.WARNING, "It will soon evict memories: {}."
    ),
)
def check_budget(seen: ProfileComparison, verdicts: Verdicts, percent: int) -> Check:
    """It warns when `MEMORY.md` or `USER.md`, [counted as Hermes
    counts](archive.md#see-how-full-the-files-are), is `memory_files.percent` full, which is 80% by default. It
    never fails.
    Fix: Have the agent tidy up, or raise the limit."""
    found, evidence = budgets(seen), f"the characters in {seen.facts.home}/memories, as Hermes counts them"
    if full := [budget for budget in found if (budget.percent or 0) >= percent]:
        keys = " and ".join(_KEYS[budget.file][1] for budget in full)
        fix = f"Have the agent tidy it, or raise {keys} in its profile and run `{seen.apply}`."
        if seen.applied is None or seen.applied.spec.archive is ArchivePolicy.OFF:
            fix += " It has no archive, so what it removes is lost."
        return verdicts.warned(", ".join(map(str, full)), evidence, fix)
    if unknown := [budget.file for budget in found if budget.percent is None]:
        why = [*seen.facts.unreadable_memories, *seen.unusable, f"the limit of {unknown[0]} is not a number"]
        return verdicts.unknown(why[0])
    return verdicts.passed(", ".join(map(str, found)) or "both files are turned off", evidence)


@CheckDefinition("archive", "evicted entries are kept")
def check_archive(seen: ProfileComparison, verdicts: Verdicts, trouble: str | None = None) -> Check:
    """It fails when the host's [archive](archive.md) or the hook's folder cannot be used, and in `run` also
    when an entry cannot be sent. It warns of an entry that was promoted over an hour ago and has not arrived.
    Fix: Do what it prints."""
    # `trouble` is why the controller has just failed to tend it.
    archive, listing = seen.facts.archive, f"fleetmem archive list --agent {seen.spec.agent}"
    if problem := archive.error or trouble:
        return verdicts.failed("it is behind", problem, f"Mend that, then run `{listing}`.")
    if archive.hook_blocked_by:
        fix = "Make it a folder that the profile's owner can write in."
        return verdicts.failed("the hook cannot write its notes", archive.hook_blocked_by, fix)
    waiting, total = archive.counts.get(EntryState.WAITING, 0), sum(archive.counts.values())
    total -= archive.counts.get(EntryState.FORGOTTEN, 0)
    actual = f"{total} archived, {waiting} waiting for you"
    if seen.survey.at - (archive.oldest_promoted_at or seen.survey.at) > _GRADUATION_TAKES:
        evidence = f"{archive.counts[EntryState.PROMOTED]} promoted, one of them over an hour ago"
        return verdicts.warned("an entry has yet to reach long-term memory", evidence, listing)
    return verdicts.passed(actual, f"the host's archive; the policy is {seen.spec.archive}")
