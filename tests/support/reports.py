"""A healthy host's spec and observation, for tests of pure decisions to vary."""

from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import HostSpec

NOW = 1_800_000_000.0


def varied(tree, changes):
    """`changes` are keyed by path, with two underscores between the steps."""
    for path, value in changes.items():
        *parents, last = path.split("__")
        branch = tree
        for step in parents:
            branch = branch[int(step) if isinstance(branch, list) else step]
        branch[last] = value
    return tree


def agent(name, **ids):
    return {"name": name, "user_id": f"sam-{name}", "agent_id": name} | ids


def namespace(name, memories=3, **ids):
    return {"user_id": f"sam-{name}", "agent_id": name, "memories": memories, "undigested": 0} | ids


def collection(name="agent_memories_256", dims=256, namespaces=None):
    return {
        "name": name,
        "dims": dims,
        "rows": 6,
        "namespaces": [namespace("ops")] if namespaces is None else namespaces,
    }


def host_spec(**changes):
    gateway = {"base_url": "http://gateway.test/v1", "api_key": "env:KEY"}
    sidecar = {
        "version": "2.0.6",
        "mode": "ultra",
        "llm": {"model": "chat", **gateway},
        "embedder": {"model": "embed", "dims": 256, **gateway},
    }
    tree = {"name": "atlas", "port": 19527, "data_dir": "/bank", "sidecar": sidecar, "agents": [agent("ops")]}
    return HostSpec.model_validate(varied(tree, changes))


def observation(spec=None, holder=100, **changes):
    spec = spec or host_spec()
    report = {
        "release": "0.1.0",
        **dict.fromkeys(("at", "started_at"), NOW),
        **dict.fromkeys(("applied_at", "installed_at"), NOW - 3600),
        "node_pid": 100,
        "runner_pid": 101,
        "state": "serving",
        "spec": spec,
        "data_dir": "/bank",
        "runner": {
            "version": "2.0.6",
            "mode": "ultra",
            "llm_model": "chat",
            "embedder_model": "embed",
            "dims": 256,
            "collection": "agent_memories_256",
            "data_dir": "/bank",
            "graph": {"dims": 256},
            "index": {"rows": 6, "sampled": 6},
        },
        "bank": {"collections": [collection()], "embedder_model": "embed", "has_graph": True},
        "meter": {
            "llm": {"asked": "chat", "first_named": "chat", "named": "chat", "at": NOW - 5},
            "embedder": {"asked": "embed", "first_named": None, "named": None, "at": NOW - 600, "width": 256},
        },
        "journal": {"id": "j", "queued": 0, "parked": 0, "parked_undeclared": 0, "oldest_queued_at": None}
        | {"size": 4096, "size_limit": 2**30},
        "searches": {},
        "catalog": {"memories": 3},
        "proofs": {
            name: {"passed": True, "at": NOW - 3600, "evidence": "a trial"}
            for name in ("embedder", "extraction")
        },
        "disk": {"free": 2**34, "total": 2**35, "bank_size": 2**24},
    }
    return Observation(
        host=spec.name,
        installation={"spec": spec, "runner_python": "/python", "applied_at": NOW, "installed_at": NOW},
        report=NodeReport.model_validate(varied(report, changes)),
        port_holder={"pid": holder, "command": "python"},
    )
