"""How two specs differ, in the inventory's own keys."""

import hashlib
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from fleetmem.inventory.section import leaves
from fleetmem.inventory.times import format_duration
from fleetmem.protocol.spec import HostSpec


@dataclass(frozen=True)
class Change:
    key: str
    before: Any  # None where it was not set
    after: Any

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            return f"+ {self.key}: {self.after}" if self.before is None else f"- {self.key}: {self.before}"
        return f"~ {self.key}: {self.before} -> {self.after}"


def differences(applied: HostSpec | None, wanted: HostSpec) -> list[Change]:
    """A spec holds references and no secrets, so all of it may be shown."""
    before, after = _by_key(applied) if applied else {}, _by_key(wanted)
    return [
        Change(key, before.get(key), after.get(key))
        for key in after | before
        if before.get(key) != after.get(key)
    ]


def _by_key(spec: HostSpec) -> dict[str, Any]:
    tree = spec.model_dump(mode="json", exclude={"format"})
    tree["listen"] = ", ".join(spec.listen) or None
    tree["agents"] = {agent.pop("name"): agent for agent in tree["agents"]}
    tree["sidecar"]["recall"] = {"intentions": tree["sidecar"].pop("intentions")}
    tree["sidecar"]["redact"] = spec.sidecar.redact or None
    for model in (tree["sidecar"]["llm"], tree["sidecar"]["embedder"]):
        pem, seconds = model.pop("ca_pem"), model["timeout"]
        model["ca_file"] = pem and f"certificates {hashlib.sha256(pem.encode()).hexdigest()[:12]}"
        model["timeout"] = seconds and format_duration(timedelta(seconds=seconds))
    return {".".join(keys): value for keys, value in leaves(tree)}
