"""Tells a host that has lost its root folder from one that is new. On the host itself, the two look alike."""

from collections.abc import Collection

from fleetmem.controller.fleet import ControllerHistory
from fleetmem.controller.state.placements import Placement, Placements
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.windows.copies import folder_of
from fleetmem.inventory.model import Host, Inventory
from fleetmem.protocol.observation import LostRoot
from fleetmem.protocol.report import BankFacts
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.windows import Snapshot
from fleetmem.snapshots.folder import SnapshotFolder
from fleetmem.snapshots.retention import to_restore
from fleetmem.wording import counted


def loss_of(link: NodeLink, inventory: Inventory, history: ControllerHistory | None) -> LostRoot | None:
    """For a host that shows no trace of a node."""
    host, folder = link.host, folder_of(inventory, link.host.name)
    copy = to_restore(SnapshotFolder(folder).snapshots()) if folder else None
    placements = Placements(history.state_folder).read() if history else {}
    watched = history is not None and history.has_seen_node(host.name)
    evidence = evidence_of_memories(host, placements.values(), copy, watched=watched)
    if evidence is None or host.spec is None:
        return None
    return lost_root(host, evidence, link.bank(host.spec.data_dir), has_copies=copy is not None)


def evidence_of_memories(
    host: Host, placements: Collection[Placement], copy: Snapshot | None, *, watched: bool
) -> str | None:
    """Why the host is taken to have had memories. Any node that agents could write to may have had some."""
    if not (host.spec and host.spec.agents):
        return None
    if copy and copy.filled is not False:
        return f"the copy of its snapshot {copy.id} holds memories"
    for placement in placements:
        if (placement.ssh, placement.root) == (host.ssh, host.root) and placement.spec.agents:
            return f"it was applied with {counted(len(placement.spec.agents), 'agent')}"
    return "the controller has watched its node" if watched else None


def or_start_empty(spec: HostSpec) -> str:
    agents = ",".join(agent.name for agent in spec.agents)
    return f"Or start with no memories: `fleetmem apply --limit {spec.name} --start-empty {agents}`"


def lost_root(host: Host, evidence: str, bank: BankFacts, *, has_copies: bool) -> LostRoot:
    assert host.spec
    apply = f"fleetmem apply --limit {host.name}"
    if any(collection.rows for collection in bank.collections):
        fix = f"Check its disk, and `root` in the inventory. The bank in {host.spec.data_dir} is still there: {apply}"
        return LostRoot(evidence=f"{host.root} holds no node, though {evidence}", fix=fix, bank_is_lost=False)
    recover = f"fleetmem recover {host.name}"
    ways = (
        "Check its disk, and `root` in the inventory.",
        f"If the folder is gone for good: `{recover}`."
        if has_copies or host.spec.replica
        else f"It has no replica, and `to` holds no copy. If you have one elsewhere: `{recover} --from FOLDER`.",
        or_start_empty(host.spec),
    )
    return LostRoot(
        evidence=f"{host.root} holds no node and its bank no memories, though {evidence}", fix=" ".join(ways)
    )
