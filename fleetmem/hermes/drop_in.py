"""The systemd drop-in that gives a Hermes gateway its keys."""

from fleetmem.hermes.spec import ProfileSpec, on_host
from fleetmem.hermes.survey import ProfileFacts
from fleetmem.hermes.wanted import AWAIT_KEYS
from fleetmem.host.system import systemd
from fleetmem.packaged import packaged_folder


def drop_in_text(spec: ProfileSpec, facts: ProfileFacts, user_home: str) -> str | None:
    if not spec.secrets or facts.keys.file is None:
        return None
    words = [f"{facts.home}/{AWAIT_KEYS}", facts.keys.file]
    if set(spec.host_files) == set(spec.secrets):
        words += [word for name, path in spec.host_files.items() for word in (name, on_host(path, user_home))]
    blanks = {"KEYS": facts.keys.file, "ARGUMENTS": " ".join(map(systemd.word, words))}
    return systemd.render(
        (packaged_folder("units") / "hermes-gateway.conf").read_text(), blanks, system=False
    )
