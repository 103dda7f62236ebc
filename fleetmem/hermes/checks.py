"""The checks `profile`, `isolation` and `secrets` of one agent, and the catalogue of a profile's checks."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from fleetmem.checks.definition import CheckDefinition, DefinedCheck
from fleetmem.checks.verdict import Check, Verdicts
from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.hermes.comparison import Mismatch, ProfileComparison
from fleetmem.hermes.compatibility import conflicts, mixed_memories
from fleetmem.hermes.formats import ABSENT
from fleetmem.hermes.memory_files import check_archive, check_budget
from fleetmem.hermes.saved import check_saved
from fleetmem.hermes.spec import CONFIG, ENV
from fleetmem.hermes.wanted import NAME_IN_HERMES
from fleetmem.inventory.profile import Provider
from fleetmem.protocol.wire import Wire

_LOOP, _SETTLED_AFTER = 3, 600.0


class Loaded(Wire):
    """What Hermes's own interpreter made of the profile."""

    provider: str = ""
    available: bool = False
    error: str | None = None


@dataclass(frozen=True)
class ProfileFault:
    what: str
    evidence: str
    fix: str
    warning: bool = False


@CheckDefinition("profile", lambda seen, loaded=None: seen.spec.provider)
def check_profile(seen: ProfileComparison, verdicts: Verdicts, loaded: Loaded | None = None) -> Check:
    """It judges what Hermes will load, after `.env` and the managed overlay; `--deep` also loads the provider
    in Hermes's interpreter. It fails when a setting, the hook, the plugin's link or a [wiki](wiki.md)'s job
    differs, a package or folder is missing, a memory file is unreadable, or Honcho does not answer. It warns of
    Hermes's gateway when it needs a restart or keeps restarting, and of jobs that do not run.
    Fix: Run `apply`, or do what it prints."""
    evidence = f"the files in {seen.facts.home}" + (", loaded by Hermes's own interpreter" if loaded else "")
    if untested := seen.facts.installation.untested:
        evidence += f". {untested}"
    faults = [*_wiring(seen), *_surroundings(seen), *_restarts(seen), *_wiki(seen), *_loading(seen, loaded)]
    return _verdict(verdicts, faults, str(seen.spec.provider), evidence)


@CheckDefinition("isolation", "a memory of its own")
def check_isolation(seen: ProfileComparison, verdicts: Verdicts) -> Check:
    """For a profile, it fails when two homes have one memory, as a clone and its original do, when two agents
    have one home, or when one gateway of Hermes serves several profiles whose provider cannot tell them apart.
    Fix: For a profile, run `apply`, or do what it prints."""
    if seen.unusable:
        return verdicts.unknown(seen.unusable[0])
    own = seen.effective.namespace or "only its own files"
    return _verdict(
        verdicts, _sharing(seen), own, f"the settings of {len(seen.homes)} Hermes homes on the host"
    )


@CheckDefinition("secrets", "its keys in memory, and in no file")
def check_secrets(seen: ProfileComparison, verdicts: Verdicts, trouble: FleetmemError | None = None) -> Check:
    """An agent's key also fails when `.env` shadows it, a file holds it, or its drop-in was edited.
    Fix: Run `apply`."""
    # `trouble` is why the controller could not read the keys, to compare them.
    faults = [*_keys_on_disk(seen), *_keys_in_memory(seen)]
    if trouble and not isinstance(trouble, CouldNotTellError):
        faults.append(ProfileFault("a key cannot be read at its source", str(trouble), "Restore the secret."))
    elif (trouble or seen.unusable) and all(fault.warning for fault in faults):
        return verdicts.unknown(str(trouble or seen.unusable[0]))
    actual = "in memory" if seen.spec.secrets else "it has none"
    return _verdict(verdicts, faults, actual, "the runtime folder, the drop-in and the profile's files")


# `controller.profiles.survey.judge` calls them, each with what it needs beside the profile.
PROFILE_CHECKS: tuple[DefinedCheck[ProfileComparison, ..., Check], ...] = (
    check_profile,
    check_isolation,
    check_secrets,
    check_saved,
    check_budget,
    check_archive,
)


def _verdict(verdicts: Verdicts, found: Iterable[ProfileFault], actual: str, evidence: str) -> Check:
    faults = sorted(found, key=lambda fault: fault.warning)
    if not faults:
        return verdicts.passed(actual, evidence)
    parts = (
        "; ".join(dict.fromkeys(getattr(f, part) for f in faults)) for part in ("what", "evidence", "fix")
    )
    return (verdicts.warned if faults[0].warning else verdicts.failed)(*parts)


def _wiring(seen: ProfileComparison) -> Iterator[ProfileFault]:
    facts = seen.facts
    if problem := facts.installation.problem:
        fix = "Install Hermes on the host, or give its path as the profile's `hermes`."
        yield ProfileFault("no Hermes", problem, fix)
        return
    yield from (ProfileFault(*conflict) for conflict in conflicts(seen))
    if seen.effective.home.files[CONFIG].text is None and not seen.unusable:
        yield ProfileFault("no profile", f"{facts.home} has no {CONFIG}", seen.apply)
        return
    for why in seen.unusable:
        what = "a file that Hermes cannot use, so it runs on defaults"
        yield ProfileFault(what, why, "Mend the file by hand.")
    for mismatch, folder, fix in _mismatches(seen):
        if not mismatch.is_secret:
            yield ProfileFault(str(mismatch), f"the files in {folder}", fix)
    for name in seen.changed_files:
        state = "is missing" if facts.files[name].text is None else "differs"
        yield ProfileFault(f"{name} {state}", f"the files in {facts.home}", seen.apply)
    for name in seen.wrong_links:
        link = facts.links[name]
        state = "is not Hermes's own copy" if link.loads else "dangles" if link.exists else "is missing"
        yield ProfileFault(f"the link {name} {state}", f"it leads to {link.target or 'nothing'}", seen.apply)
    for package in seen.missing_packages:
        yield ProfileFault(
            f"{package.needed_by} needs {package.requirement[-1]}",
            f"{facts.installation.python} cannot import {package.module}",
            seen.apply if package.installs else seen.install_command(package),
        )


def _mismatches(seen: ProfileComparison) -> Iterator[tuple[Mismatch, str, str]]:
    """Those that take effect, each with its folder and its fix."""
    if seen.unusable:
        return
    managed = seen.effective.home.managed_folder
    for mismatch in seen.overridden():
        yield mismatch, managed, f"Remove it from {managed}/{mismatch.setting.file}, which Hermes lets win."
    for mismatch in seen.own_mismatches():
        overlaid = seen.effective.overlaid(mismatch.setting.file, mismatch.setting.keys)
        if mismatch.is_secret or overlaid is ABSENT:
            yield mismatch, seen.facts.home, seen.apply


def _surroundings(seen: ProfileComparison) -> Iterator[ProfileFault]:
    facts, gateway = seen.facts, seen.effective.home.gateway
    for folder in facts.missing_folders:
        fix = "Create it, or take it out of the profile's skills."
        yield ProfileFault(f"the skill folder {folder} is missing", "Hermes skips it without a word", fix)
    for why in facts.unreadable_memories:
        fix = "Make it UTF-8 that the profile's owner can read, before the agent next saves a memory."
        yield ProfileFault("a memory file that Hermes would take for empty, and overwrite", why, fix)
    if facts.server_problem:
        evidence = f"{seen.spec.server}, from the host: {facts.server_problem}"
        yield ProfileFault("Honcho cannot be reached", evidence, "Start it, or correct honcho.base_url.")
    if seen.spec.provider is Provider.HY_MEMORY and _gate_is_proxied(seen):
        evidence = "its .env sets http_proxy, and no_proxy does not name 127.0.0.1"
        fix = f"Add 127.0.0.1 to no_proxy in {facts.home}/.env."
        yield ProfileFault("its conversations go to a proxy, and not to the gate", evidence, fix)
    if facts.home == facts.top and facts.active_profile not in ("", "default"):
        what = f"`hermes` without -p runs the profile {facts.active_profile}"
        yield ProfileFault(what, f"{facts.top}/active_profile", "hermes profile use default", warning=True)
    if gateway and gateway.started_at and gateway.started_at < seen.changed_at:
        evidence = f"pid {gateway.pid} holds gateway.lock, and started before the last change"
        yield ProfileFault("its gateway needs a restart", evidence, seen.restart, warning=True)


def _restarts(seen: ProfileComparison) -> Iterator[ProfileFault]:
    """Of its own gateway's unit. Where one gateway serves all, that may be the unit of any home beside it."""
    facts = seen.facts
    beside = (path for path in seen.homes if path == facts.top or path.startswith(f"{facts.top}/profiles/"))
    for path in beside if facts.installation.one_gateway else [facts.home]:
        if (state := seen.homes[path].home.unit_state) is None:
            continue
        unit = state.unit
        fix = f"See why: journalctl {'' if unit.system else '--user '}-u {unit.name}"
        if state.error:
            yield ProfileFault(f"the state of {unit.name} is not known", state.error, fix, warning=True)
        elif state.failed:
            yield ProfileFault(
                "its gateway has failed", f"systemd has given up on {unit.name}", fix, warning=True
            )
        elif state.restarts >= _LOOP and state.up_for is not None and state.up_for < _SETTLED_AFTER:
            evidence = (
                f"systemd has restarted {unit.name} {state.restarts} times, last in the past ten minutes"
            )
            yield ProfileFault("its gateway keeps restarting", evidence, fix, warning=True)


def _gate_is_proxied(seen: ProfileComparison) -> bool:
    """As urllib decides it, which the plugin uses: loopback is no exception, and lower case wins."""
    proxy, spared = (
        seen.effective.text(ENV, name) or seen.effective.text(ENV, name.upper())
        for name in ("http_proxy", "no_proxy")
    )
    names = {name.strip() for name in spared.split(",")}
    return bool(proxy) and spared != "*" and not names & {"127.0.0.1", f"127.0.0.1:{seen.spec.port}"}


def _wiki(seen: ProfileComparison) -> Iterator[ProfileFault]:
    wiki, found, jobs = seen.spec.wiki, seen.facts.wiki, f"{seen.facts.home}/cron/jobs.json"
    for surplus in seen.surplus_jobs:
        yield ProfileFault(f"the cron job {surplus.name} is left over", jobs, seen.apply)
    if wiki is None or found.jobs_error:
        return
    for path in found.missing:
        yield ProfileFault(f"{path} is missing", "the wiki's skeleton", seen.apply)
    for job in seen.wrong_jobs:
        yield ProfileFault(f"the cron job {job.name} is missing or differs", jobs, seen.apply)
    if not found.server_found:
        # A gateway's PATH may have what this login's has not.
        fix = "Install it (npx comes with Node.js), or give its whole path as wiki.server."
        what = f"the wiki's server, {wiki.server}, cannot be found"
        yield ProfileFault(what, "Hermes goes on without its tools", fix, warning="/" not in wiki.server)
    for idle in (job for job in found.jobs if job.paused or job.failed):
        what = f"the cron job {idle.name} {'is paused' if idle.paused else 'failed when it last ran'}"
        fix = f"fleetmem exec {seen.spec.agent} -- hermes cron list --all"
        yield ProfileFault(what, jobs, fix, warning=True)
    if wiki.jobs and seen.effective.home.gateway is None:
        fix = f"fleetmem exec {seen.spec.agent} -- hermes gateway install"
        what = "the wiki's cron jobs do not run"
        yield ProfileFault(what, "no gateway holds gateway.lock", fix, warning=True)


def _loading(seen: ProfileComparison, loaded: Loaded | None) -> Iterator[ProfileFault]:
    wanted = NAME_IN_HERMES[seen.spec.provider]
    fix = f"fleetmem exec {seen.spec.agent} -- hermes memory status"
    if loaded and (loaded.error or loaded.provider != wanted or (wanted and not loaded.available)):
        evidence = loaded.error or f"Hermes chose {loaded.provider or 'no provider'}, and it is not available"
        yield ProfileFault("the provider does not load in Hermes", evidence, fix)


def _sharing(seen: ProfileComparison) -> Iterator[ProfileFault]:
    facts, namespace = seen.facts, seen.effective.namespace
    for other in seen.home_sharers:
        fix = "Give each agent its own home."
        yield ProfileFault(f"{other} has the same home", f"both lead to {facts.home}", fix)
    homes_of_agents = {profile.home for profile in seen.survey.profiles.values()}
    for path in seen.namespace_sharers():
        fix = seen.apply if path in homes_of_agents else f"Give {path} ids of its own, or make it an agent."
        evidence = f"both use {namespace}, as a clone and its original do"
        yield ProfileFault(f"{path} has the same memory", evidence, fix)
    yield from (ProfileFault(*conflict) for conflict in mixed_memories(seen))
    if seen.spec.provider in (Provider.NONE, Provider.FLEETMEM) or facts.installation.one_gateway:
        return
    for home in (seen.homes[path] for path in dict.fromkeys((facts.top, facts.home)) if path in seen.homes):
        gateway = home.home.gateway
        if home.multiplexes or (gateway and len(gateway.served_profiles) > 1):
            yield ProfileFault(
                f"the gateway of {home.path} multiplexes profiles",
                "with gateway.multiplex_profiles one process serves them all, and the first profile to speak "
                "fixes the ids under which every other one searches and writes",
                "Use `provider: fleetmem`. Or turn gateway.multiplex_profiles off there, restart that gateway, "
                "and run one for each profile.",
            )


def _keys_on_disk(seen: ProfileComparison) -> Iterator[ProfileFault]:
    for mismatch, folder, fix in _mismatches(seen):
        if not mismatch.is_secret:
            continue
        if mismatch.wanted is ABSENT:
            what = "shadows the injected key"
        elif mismatch.found is ABSENT or str(mismatch.found).startswith("${"):
            what = "does not name the injected key"
        else:
            what = "holds a literal key"
        yield ProfileFault(f"{mismatch.setting.name} {what}", f"the files in {folder}", fix)
    in_env_files = {*seen.effective.own[ENV], *seen.effective.managed.get(ENV, {})}
    used = set(re.findall(r"\$\{(\w+)\}", str([setting.value for setting in seen.spec.settings])))
    for name in sorted(used - {*seen.spec.secrets, *in_env_files, "HOME", "USER"}):
        fix = "Name it under the profile's secrets."
        evidence = "Hermes would send that text as it is"
        yield ProfileFault(f"nothing supplies ${{{name}}}", evidence, fix, warning=True)
    if "HONCHO_API_KEY" in seen.spec.secrets and _is_private(seen.spec.server or ""):
        evidence = "to a loopback or private address, Hermes sends only a key that is written in honcho.json"
        fix = "Give Honcho's base_url as a host name, or use `api_key: none`."
        yield ProfileFault("Honcho is not sent its key", evidence, fix, warning=True)


def _keys_in_memory(seen: ProfileComparison) -> Iterator[ProfileFault]:
    keys, unit = seen.facts.keys, seen.facts.unit
    if missing := sorted({*seen.spec.secrets} - {*keys.held}):
        yield ProfileFault(f"it waits for {', '.join(missing)}", "the runtime folder lacks it", seen.apply)
    if keys.stale:
        what = f"{', '.join(keys.stale)} has changed at its source"
        yield ProfileFault(what, "the runtime folder differs", seen.apply)
    for path in keys.unreadable:
        evidence = "it is missing, empty or not this user's"
        yield ProfileFault(f"host-file:{path} cannot be read", evidence, "Restore it.")
    if unit and seen.facts.drop_in.text != seen.drop_in:
        state = "is missing" if seen.facts.drop_in.text is None else "is not as fleetmem writes it"
        yield ProfileFault(f"the gateway's drop-in {state}", unit.drop_in, seen.apply)


def _is_private(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host == "localhost"
