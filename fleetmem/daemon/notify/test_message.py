"""`alerts test`: one message to every destination, without the outbox."""

import time
from collections.abc import Callable

from fleetmem.alerts import alertmanager, notifiers
from fleetmem.alerts.messages import trial
from fleetmem.daemon.observe.secrets import SecretCache
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.model import Inventory
from fleetmem.secrets.resolver import SecretResolver


def send_trial(inventory: Inventory) -> dict[str, str | None]:
    """For each destination as the inventory names it, None or what went wrong."""
    now, secrets = time.time(), SecretCache(SecretResolver(inventory.vault, inventory.path.parent).resolve)
    message = trial(now)
    senders: dict[str, Callable[[str], None]] = {
        **dict.fromkeys(inventory.notify, lambda url: notifiers.send(url, message, now)),
        **dict.fromkeys(
            inventory.policies.alerts.alertmanager, lambda url: alertmanager.post_trial(url, message)
        ),
    }
    if not senders:
        raise BadInputError(f"{inventory.path}: there is nowhere to send to. List a URL under `notify`.")
    results: dict[str, str | None] = {}
    for given, send in senders.items():
        try:
            send(secrets.url(given))
            results[given] = None
        except FleetmemError as error:
            results[given] = str(error)
    return results
