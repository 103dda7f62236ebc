"""Puts a suite's questions to the hosts, as their agents would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fleetmem.controller.fleet import Fleet
from fleetmem.errors import FleetmemError
from fleetmem.host.node.search import SearchAnswer, search
from fleetmem.inventory.model import Host
from fleetmem.probe.hits import NoAnswer, Recalled, read_reply
from fleetmem.probe.suite import Probe
from fleetmem.probe.verdict import ProbeVerdict, judge
from fleetmem.protocol.spec import HOST_FILE_PREFIX

_TIMEOUT = 30.0  # for one search


@dataclass(frozen=True)
class ProbeResult:
    host: str
    probe: Probe
    verdict: ProbeVerdict
    seconds: float | None  # on the host, so without ssh
    recalled: tuple[str, ...]  # the current values, by rank


def run_probes(fleet: Fleet, probes: Sequence[Probe], hosts: Sequence[Host]) -> list[ProbeResult]:
    """Those of the probes whose agents live on these hosts, in the suite's order."""
    agents = fleet.inventory.agents
    by_host = {host.name: [p for p in probes if agents[p.agent].host == host.name] for host in hosts}
    asked = [host for host in hosts if by_host[host.name]]
    results = fleet.each(asked, lambda host: _ask(fleet, host, by_host[host.name]))
    return sorted((one for many in results.values() for one in many), key=lambda one: one.probe.line)


def _ask(fleet: Fleet, host: Host, probes: Sequence[Probe]) -> list[ProbeResult]:
    agents = [fleet.inventory.agents[probe.agent] for probe in probes]
    # The plural keys: the stock server ignores `agent_id`, and would search all of the user's agents.
    searches = [
        {"query": probe.question.ask, "user_ids": [agent.user_id], "agent_ids": [agent.agent_id]}
        for probe, agent in zip(probes, agents, strict=True)
    ]
    try:
        secrets = fleet.secrets.resolve(agent.token for agent in agents if agent.token)
        tokens = [_token(agent.token, secrets) for agent in agents]
        ask = fleet.link(host).remote(search, _TIMEOUT * len(searches))
        answers = ask(host.port, searches, _TIMEOUT, tokens)
    except FleetmemError as error:
        answers = [SearchAnswer(trouble=str(error))] * len(searches)
    return [_outcome(host, probe, answer) for probe, answer in zip(probes, answers, strict=True)]


def _token(reference: str | None, secrets: Mapping[str, str]) -> dict[str, str]:
    if reference and reference.startswith(HOST_FILE_PREFIX):
        return {"file": reference.removeprefix(HOST_FILE_PREFIX)}
    return {"value": secrets[reference]} if reference else {}


def _outcome(host: Host, probe: Probe, answer: SearchAnswer) -> ProbeResult:
    read = NoAnswer(answer["trouble"]) if "trouble" in answer else read_reply(answer["reply"])
    recalled = tuple(hit.current for hit in read.hits) if isinstance(read, Recalled) else ()
    return ProbeResult(host.name, probe, judge(probe.question, read), answer.get("seconds"), recalled)
