"""What a valid inventory may still get wrong. `validate` warns of it, and it stops no command."""

import os

from fleetmem.inventory.model import Inventory
from fleetmem.inventory.sidecar_env import env_advice


def warnings_for(inventory: Inventory) -> list[str]:
    files = {"vault.ca_file": inventory.vault.ca_file}
    files |= {f"profiles.{name}.soul": profile.soul for name, profile in inventory.profiles.items()}
    warnings = [
        f"{key}: there is no file {path}. Create it, or correct the path."
        for key, path in files.items()
        if path is not None and not os.path.isfile(path)
    ]
    names = {name for host in inventory.hosts.values() if host.spec for name in host.spec.sidecar.env}
    warnings += [
        f"sidecar.env.{name}: has no effect. {advice}"
        for name in sorted(names)
        if (advice := env_advice(name))
    ]
    if not inventory.notify:
        warnings.append("notify: no destination is given, so alerts are sent to nobody. Add one.")
    return warnings
