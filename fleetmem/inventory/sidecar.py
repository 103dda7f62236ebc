"""Adds a host's `sidecar` to the fleet's, and checks that the sum is whole."""

from typing import Any

from fleetmem.inventory.document import Document
from fleetmem.inventory.gateway_values import NO_PROXY, certificates_in, header_problem
from fleetmem.inventory.keys import InventoryKeys
from fleetmem.inventory.problems import KeyPath
from fleetmem.inventory.section import overlay
from fleetmem.inventory.sidecar_env import env_problem
from fleetmem.inventory.sidecar_keys import SidecarKeys
from fleetmem.protocol.spec import NO_KEY, SidecarSpec, StoreKind

_MODELS = ("llm", "embedder")
_REQUIRED = {
    ("version",): "2.0.6",
    ("mode",): "ultra",
    ("llm", "model"): "NAME",
    ("llm", "base_url"): "https://gateway.example/v1",
    ("llm", "api_key"): "env:GATEWAY_KEY",
    ("embedder", "model"): "NAME",
    ("embedder", "dims"): "1024",
}
_REQUIRED_WITH_PRICE = {("llm", "price", "input"): "0.50", ("llm", "price", "output"): "1.00"}


def sidecar_spec(keys: InventoryKeys, host: str, document: Document) -> SidecarSpec | None:
    """None if the host has no sidecar, or if a problem was reported."""
    own = keys.hosts[host].sidecar
    if own is None:
        return None
    given = overlay(keys.sidecar.model_dump(exclude_unset=True), own.model_dump(exclude_unset=True))
    if not given and _blame_lack_of_settings(keys, host, document):
        return None
    merged = overlay(SidecarKeys().model_dump(), given)
    llm, embedder = merged["llm"], merged["embedder"]
    env = {name: value for name, value in merged["env"].items() if value is not None}

    def report(path: KeyPath, message: str, *causes: KeyPath) -> None:
        """At the host's own key if it has one. A fault of the fleet's is then told once, not per host."""
        places: list[KeyPath] = [("hosts", host, "sidecar"), ("sidecar",)]
        if not document.doubts(*((*place, *cause) for place in places for cause in (path, *causes))):
            is_own = (*places[0], *path) in document.lines
            document.report((*places[0 if is_own else 1], *path), message)

    required = _REQUIRED | (_REQUIRED_WITH_PRICE if llm["price"] is not None else {})
    missing = [path for path in required if _at(merged, path) is None]
    for path in missing:
        report(path, f"is missing. Add it for the fleet or for each host, as `{path[-1]}: {required[path]}`.")
    low, high = llm["min_output_tokens"], llm["max_output_tokens"]
    if low > high:
        blamed = "max_output_tokens" if "max_output_tokens" in given["llm"] else "min_output_tokens"
        message = f"min_output_tokens ({low}) is above max_output_tokens ({high}). Set both, in that order."
        report(("llm", blamed), message, ("llm", "min_output_tokens"), ("llm", "max_output_tokens"))
    for name, value in env.items():
        if problem := env_problem(name, value):
            report(("env", name), problem)
    for model in _MODELS:
        for name, value in merged[model]["headers"].items():
            if value is not None and (problem := header_problem(name, value)):
                report((model, "headers", name), problem)
    store = (own if "store" in own.model_fields_set else keys.sidecar).store
    if store.url and store.kind is StoreKind.FAISS:
        report(
            ("store", "url"), "FAISS has no server. Remove this, or write `kind: chroma` or `kind: qdrant`."
        )
    if store.api_key and not store.url:
        report(
            ("store", "api_key"), "only a server takes a key. Remove this, or add `url`.", ("store", "url")
        )
    merged["store"] = store.model_dump() if store.url or store.kind is not StoreKind.CHROMA else None
    if missing:
        return None
    embedder |= {key: embedder[key] or llm[key] for key in ("base_url", "api_key")}
    if embedder["base_url"] == llm["base_url"]:  # another gateway must not be sent this one's headers
        embedder |= {key: llm[key] for key in ("proxy", "ca_file", "timeout") if key not in given["embedder"]}
        embedder["headers"] = _headers(llm["headers"], embedder["headers"])
    for model in _MODELS:
        merged[model] |= _connection(merged[model])
    for model in _MODELS:
        if merged[model]["api_key"] != NO_KEY and "authorization" in map(str.lower, merged[model]["headers"]):
            report((model, "api_key"), "the Authorization header takes its place. Write `api_key: none`.")
            break
    return SidecarSpec.model_validate(merged | {"env": env, "intentions": merged["recall"]["intentions"]})


def _connection(model: dict[str, Any]) -> dict[str, Any]:
    """The spec's form of the keys that say how the gateway is reached."""
    return {
        "headers": _headers(model["headers"]),
        "proxy": None if model["proxy"] == NO_PROXY else model["proxy"],
        "ca_pem": model["ca_file"] and certificates_in(model["ca_file"]),
        "timeout": model["timeout"] and model["timeout"].total_seconds(),
    }


def _headers(*layers: dict[str, str | None]) -> dict[str, str]:
    """A later header replaces an earlier one of the same name in any case, and null drops it."""
    last = {name.lower(): (name, value) for layer in layers for name, value in layer.items()}
    return {name: value for name, value in last.values() if value is not None}


def _blame_lack_of_settings(keys: InventoryKeys, host: str, document: Document) -> bool:
    """Where the only settings are another host's own, as `adopt` prints them, one problem says it all."""
    others = (name for name, other in keys.hosts.items() if other.sidecar and other.sidecar.model_fields_set)
    if document.doubts(("sidecar",), ("hosts", host, "sidecar")) or not (owner := next(others, None)):
        return False
    document.report(
        ("hosts", host),
        f"has no sidecar settings. Give it its own `sidecar`, or move that of {owner} to the top level, "
        "where it holds for every host.",
    )
    return True


def _at(data: Any, path: KeyPath) -> Any:
    for key in path:
        data = data.get(key)
    return data
