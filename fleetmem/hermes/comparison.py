"""One profile as it should be and as it is, and where the two differ. `plan` and `verify` both start here."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fleetmem.checks.verdict import Verdicts
from fleetmem.hermes.effective import HermesSettings, wanted_namespace
from fleetmem.hermes.fitted import awaiting_keys, fitted
from fleetmem.hermes.formats import ABSENT, same, value_at
from fleetmem.hermes.spec import AppliedProfile, CronJob, Package, ProfileSpec, Setting
from fleetmem.hermes.survey import CronJobFacts, ProfileFacts, ProfileSurvey
from fleetmem.host.system import systemd
from fleetmem.inventory.problems import looks_like_secret
from fleetmem.inventory.profile import names_a_secret
from fleetmem.packaged import UNITS


@dataclass(frozen=True)
class Mismatch:
    setting: Setting
    found: Any
    wanted: Any

    @property
    def is_secret(self) -> bool:
        return self.setting.is_secret or names_a_secret(self.setting.keys[-1])

    def __str__(self) -> str:
        if self.setting.item_mark:
            return f"{self.setting.name} lacks fleetmem's entry"
        return f"{self.setting.name} is {self.shown(self.found)}, not {self.shown(self.wanted)}"

    @property
    def change(self) -> str:
        if self.setting.item_mark:
            return f"{self.setting.name}: add fleetmem's entry"
        return f"{self.setting.name}: {self.shown(self.found)} -> {self.shown(self.wanted)}"

    def shown(self, value: Any) -> str:
        """What is found in a file may be a key, or hold one in a URL or among a command's arguments."""
        if value is ABSENT or value == "":
            return "unset"
        # The inventory's, with no key. Never ask this of a list that is shared with the user.
        if value is self.wanted:
            return str(value)
        if self.is_secret or isinstance(value, list | dict) or looks_like_secret(str(value)):
            return "another value"
        return "another URL" if "://" in str(value) else str(value)[:80]


@dataclass(frozen=True)
class ProfileComparison:
    host: str
    spec: ProfileSpec
    survey: ProfileSurvey
    homes: dict[str, HermesSettings]

    @property
    def facts(self) -> ProfileFacts:
        return self.survey.profiles[self.spec.agent]

    @property
    def applied(self) -> AppliedProfile | None:
        return self.survey.records.get(self.spec.agent)

    @property
    def changed_at(self) -> float:
        """When its settings or its keys were last written."""
        return max(self.applied.changed_at if self.applied else 0.0, self.facts.keys.written_at or 0.0)

    @property
    def effective(self) -> HermesSettings:
        return self.homes[self.facts.home]

    @property
    def namespace(self) -> str | None:
        return wanted_namespace(self.spec, self.survey.user_home)

    @property
    def apply(self) -> str:
        return f"fleetmem apply --limit {self.host}"

    def verdicts(self, check: str, expected: object) -> Verdicts:
        return Verdicts(self.host, check, str(expected), self.spec.agent)

    @property
    def unusable(self) -> list[str]:
        owned = {setting.file for setting in self.spec.settings}
        errors = [file.error for file in self.facts.files.values() if file.error]
        errors += filter(None, [self.facts.wiki.jobs_error] if self.spec.wiki else [])
        return [why for file, why in self.effective.unusable.items() if file in owned] + errors

    def own_mismatches(self) -> list[Mismatch]:
        return list(self._mismatches(self.effective.own, overlay=False))

    def overridden(self) -> list[Mismatch]:
        """By the managed overlay, which is an administrator's and which fleetmem never changes."""
        return list(self._mismatches(self.effective.managed, overlay=True))

    @property
    def changed_files(self) -> list[str]:
        return [name for name, text in self.spec.files.items() if self.facts.files[name].text != text]

    @property
    def missing_packages(self) -> list[Package]:
        present = self.facts.installation.packages
        return [package for package in self.spec.packages if package.module not in present]

    @property
    def wrong_links(self) -> dict[str, str | None]:
        """Where each should lead; None while its package is missing."""
        packages = self.facts.installation.packages
        targets = {name: packages.get(module) for name, module in self.spec.links.items()}
        return {name: to for name, to in targets.items() if to is None or self.facts.links[name].target != to}

    @property
    def wrong_jobs(self) -> list[CronJob]:
        """The wanted ones that are missing or differ. Where the inventory names no model, a job may name any."""
        return [
            job
            for job in (self.spec.wiki.jobs if self.spec.wiki else ())
            if not any(
                (found.name, found.schedule, found.prompt) == (job.name, job.schedule, job.prompt)
                and job.model in (None, found.model)
                for found in self.facts.wiki.jobs
                if found not in self.surplus_jobs
            )
        ]

    @property
    def surplus_jobs(self) -> list[CronJobFacts]:
        wanted = {job.name for job in self.spec.wiki.jobs} if self.spec.wiki else set()
        first = {job.name: job.id for job in reversed(self.facts.wiki.jobs)}
        return [job for job in self.facts.wiki.jobs if job.name not in wanted or job.id != first[job.name]]

    @property
    def drop_in(self) -> str | None:
        """The systemd drop-in that gives a Hermes gateway its keys."""
        spec, facts = self.spec, self.facts
        if not facts.unit or not spec.variables or facts.keys.file is None:
            return None
        words = awaiting_keys(spec, facts.home, facts.keys.file, self.survey.user_home)
        blanks = {"KEYS": facts.keys.file, "ARGUMENTS": " ".join(map(systemd.word, words))}
        template = (UNITS / "hermes-gateway.conf").read_text()
        return systemd.render(template, blanks, system=False)

    @property
    def home_sharers(self) -> list[str]:
        at_home = (agent for agent, facts in self.survey.profiles.items() if facts.home == self.facts.home)
        return [agent for agent in at_home if agent != self.spec.agent]

    def namespace_sharers(self) -> list[str]:
        own = self.effective.namespace
        alike = (path for path, home in self.homes.items() if own and home.namespace == own)
        return [path for path in alike if path != self.facts.home]

    @property
    def restart(self) -> str:
        gateway = self.effective.home.gateway
        unit = gateway.unit if gateway else self.facts.unit  # another profile may have launched it
        if unit and unit.installed:
            return f"systemctl {'' if unit.system else '--user '}restart {unit.name}"
        if gateway and gateway.home != self.facts.home:
            return f"stop pid {gateway.pid}, and start the gateway of {gateway.home} again"
        return f"stop it, then: fleetmem exec {self.spec.agent} -- hermes gateway run"

    def install_command(self, package: Package) -> str:
        if self.facts.installation.launcher:  # it builds its own environments
            return f"hermes pm install --extra {package.module}"
        python = self.facts.installation.python
        return shlex.join(["uv", "pip", "install", "--python", python, *package.requirement])

    def _mismatches(self, layer: dict[str, dict[str, Any]], *, overlay: bool) -> Iterator[Mismatch]:
        for setting in self.spec.settings:
            found = value_at(layer.get(setting.file), setting.keys)
            wanted = ABSENT if setting.absent else setting.wanted_over(found, self.survey.user_home)
            # Hermes leaves out what is empty when it writes its config.
            both_empty = wanted in ("", []) and found in (ABSENT, None)
            if not (same(found, wanted) or both_empty or (overlay and found is ABSENT)):
                yield Mismatch(setting, found, wanted)


def compare_profiles(
    host: str, specs: Iterable[ProfileSpec], survey: ProfileSurvey
) -> list[ProfileComparison]:
    homes = {path: HermesSettings.of(path, home, survey.user_home) for path, home in survey.homes.items()}
    return [
        ProfileComparison(host, fitted(spec, survey.profiles[spec.agent], survey.user_home), survey, homes)
        for spec in specs
    ]
