"""The writes that wait in the spool of a profile with the provider `fleetmem`, seen and sent from outside."""

from datetime import datetime
from typing import Any

from fleetmem.host.call import HostError
from fleetmem.host.hermes.conversations import fingerprint
from fleetmem.host.hermes.provider.gate import Gate, ProviderError
from fleetmem.host.hermes.provider.spool import Spool, Write
from fleetmem.host.layout import expand


def facts(home: str) -> dict[str, object]:
    """The words themselves never leave the host."""
    spool = Spool(expand(home))
    try:
        waiting = [_arrival(write) for _, write in spool.waiting() if write]
        return {"waiting": waiting, "refused": len(spool.files(".refused"))}
    except ProviderError as error:
        return {"error": str(error)}
    except (KeyError, TypeError, ValueError, AttributeError):
        return {"error": f"a file in {spool.folder} is damaged"}


def send(home: str, port: int, token_file: str | None) -> int:
    """Returns how many the gate took. The address is the controller's word, since the agent may write its home."""
    try:
        return Spool(expand(home)).drain(Gate(f"http://127.0.0.1:{port}", token_file))
    except ProviderError as error:
        raise HostError(f"the spool in {home} could not be sent: {error}.") from None


def _arrival(write: Write) -> dict[str, Any]:
    body = write["body"]
    return {
        "session": body["session_id"],
        "received_at": datetime.fromisoformat(body["memory_at"]).timestamp(),
        "key": write["key"],
        "fingerprints": [fingerprint(m["content"]) for m in body.get("messages", ()) if m["role"] == "user"],
    }
