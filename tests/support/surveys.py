"""Surveys of a healthy stock sidecar, to be changed a field at a time."""

from fleetmem.audit.survey import Survey

NOW, DAY = 1_800_000_000.0, 86_400
_VALUES = {
    "MEMORY_MODE": "ultra",
    "MEMORY_LLM_MODEL": "chat",
    "MEMORY_LLM_BASE_URL": "https://gateway.example/v1",
    "MEMORY_EMBEDDER_MODEL": "embedder",
    "MEMORY_EMBEDDER_BASE_URL": "https://gateway.example/v1",
    "MEMORY_EMBEDDING_DIMS": "256",
}


def namespace(user_id="sam", agent_id="hermes", memories=3, undigested=0):
    return {"user_id": user_id, "agent_id": agent_id, "memories": memories, "undigested": undigested}


def collection(*namespaces, name="agent_memories_256", dims=256):
    return {"name": name, "dims": dims, "namespaces": namespaces}


def holding(*namespaces):
    return {"collections": [collection(*namespaces)]}


def profile(name="ops", **changes):
    home = f"/home/sam/.hermes/profiles/{name}"
    sound = {"provider": "hy-memory", "has_plugin": True, "writes_each_turn": True, "port": 19527}
    return {"name": name, "home": home, "user_id": "sam", **sound, **changes}


def survey(env=None, withheld=None, profiles=(), **changes):
    values = {name: value for name, value in (_VALUES | (env or {})).items() if value is not None}
    keys = {"MEMORY_LLM_API_KEY": 1, "MEMORY_EMBEDDER_API_KEY": 1} if withheld is None else withheld
    process = {"pid": 811, "command": "python -m hy_memory.server"}
    sidecar = process | {
        "port": 19527,
        "owner": "sam",
        "started_at": NOW - 30 * DAY,
        "address": "127.0.0.1",
        "version": "1.2.21",
        "variables": {"values": values, "withheld": keys},
        "data_dir": "/home/sam/.hy_memory",
        "census": holding(namespace()),
        "graph_open": True,
        "graph_dims": 256,
        "pipeline": {"since": NOW - 30 * DAY, "writes": 9},
        "supervisor": process | {"kind": "systemd", "name": "the unit hy.service", "stop": ["stop it"]},
    }
    host = {"machine": "atlas", "login": "sam", "has_systemd": True, "now": NOW}
    return Survey.model_validate(host | {"sidecars": [sidecar | changes], "profiles": profiles})
