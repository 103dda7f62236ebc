"""What a profile cannot have on the Hermes that its host runs. `plan` refuses these, and `verify` fails."""

from collections.abc import Iterator
from typing import NamedTuple

from fleetmem.hermes.comparison import ProfileComparison
from fleetmem.hermes.fitted import SECRETS_COMMAND, is_foreign_command
from fleetmem.hermes.spec import CONFIG
from fleetmem.host.hermes.keys import TOKEN
from fleetmem.inventory.profile import Provider

_SWITCH = "Set `provider: fleetmem` in its profile, which keeps the same memories."
_READ_THE_ENVIRONMENT = (Provider.HY_MEMORY, Provider.RUNTIME_MEMORY)


class Conflict(NamedTuple):
    what: str
    why: str
    fix: str


def mixed_memories(seen: ProfileComparison) -> Iterator[Conflict]:
    """On a Hermes whose one gateway serves every profile, a provider must go by its home."""
    facts, provider = seen.facts, seen.spec.provider
    if not facts.installation.one_gateway or provider not in _READ_THE_ENVIRONMENT:
        return
    standalone = seen.spec.value_of(CONFIG, "gateway", "standalone")
    if standalone is None:
        standalone = seen.effective.value(CONFIG, "gateway", "standalone")
    # A named profile has the default one beside it, and the default one cannot stand alone.
    is_named = facts.home != facts.top
    neighbours = (path for path in seen.homes if path.startswith(f"{facts.top}/profiles/"))
    if standalone is not True if is_named else any(neighbours):
        alone = "Set `gateway: {standalone: true}` in the `config` of every named profile."
        yield Conflict(
            "its memory would be mixed with another profile's",
            f"one gateway serves all profiles, and {provider} takes its ids from the one that launched it",
            _SWITCH if provider is Provider.HY_MEMORY else alone,
        )


def conflicts(seen: ProfileComparison) -> Iterator[Conflict]:
    spec, facts, hermes = seen.spec, seen.facts, seen.facts.installation
    fix = _SWITCH if spec.provider is Provider.HY_MEMORY else "Choose another provider."
    if hermes.launcher and (spec.links or any(package.installs for package in seen.missing_packages)):
        why = "this Hermes rebuilds its environments, so nothing that is installed in one lasts"
        yield Conflict(f"the provider {spec.provider} cannot be installed", why, fix)
    if hermes.one_gateway and spec.provider is Provider.HY_MEMORY and spec.wiki and spec.wiki.jobs:
        why = "this Hermes gives cron runs the provider, and the plugin does not tell them from the user"
        yield Conflict("the wiki's cron jobs would be stored as the user's words", why, fix)
    if spec.provider is Provider.HONCHO and not (hermes.bundles_honcho or facts.has_honcho_plugin):
        install = f"Run there: HERMES_HOME={facts.home} hermes plugins install honcho"
        yield Conflict("Honcho's plugin is missing", "this Hermes does not come with it", install)
    if facts.is_another_users and (TOKEN in spec.secrets or (spec.variables and hermes.secrets_command)):
        why = f"{facts.home} is another user's, who may not enter this login's runtime folder"
        yield Conflict(
            "it could not read its secrets", why, "Have fleetmem log in as the user who runs Hermes."
        )
    if spec.variables and hermes.secrets_command:
        yield from _of_the_secrets_command(seen)


def _of_the_secrets_command(seen: ProfileComparison) -> Iterator[Conflict]:
    commands = (seen.spec.value_of(CONFIG, *SECRETS_COMMAND), seen.effective.value(CONFIG, *SECRETS_COMMAND))
    if any(map(is_foreign_command, commands)):
        why = "this Hermes gets its keys through secrets.command, and the profile has one of its own"
        yield Conflict("its keys cannot be handed over", why, "Remove it, and name its keys under `secrets`.")
    for name in seen.facts.keys.multiline:
        why = "this Hermes reads one line for each key"
        yield Conflict(f"{name} has several lines", why, "Store it on one line, for example in base64.")
