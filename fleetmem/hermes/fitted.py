"""Adds to a profile's spec what depends on its host: paths in the runtime folder, and the kind of Hermes."""

from fleetmem.hermes.spec import FLEETMEM, ProfileSpec, Setting
from fleetmem.hermes.survey import ProfileFacts
from fleetmem.host.hermes.keys import TOKEN, token_file


def fitted(spec: ProfileSpec, facts: ProfileFacts) -> ProfileSpec:
    """The host records the result, which `fleetmem run` fits again: so fitting twice changes nothing."""
    added = []
    if facts.keys.file and TOKEN in spec.secrets:
        added.append(Setting(file=FLEETMEM, keys=("token_file",), value=str(token_file(facts.keys.file))))
    settings = {(setting.file, setting.keys): setting for setting in (*spec.settings, *added)}
    return spec.model_copy(update={"settings": tuple(settings.values())})
