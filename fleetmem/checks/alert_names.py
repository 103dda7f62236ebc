"""Every alert, with its row in docs/checks.md. Checks name them, and the rules in `alerts/rules/` raise them."""

from enum import StrEnum


class Severity(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


class AlertName(StrEnum):
    """Causes come before their effects: messages and lists keep this order."""

    CONTROLLER_FAILING = "controller_failing"
    """The controller cannot start or finish a pass, as when its state is damaged or its disk is full. It is
    critical, and is [sent without the outbox](controller.md#when-the-controller-cannot-work).
    Fix: Mend the error that it quotes, and restart `run`."""
    INVENTORY_INVALID = "inventory_invalid"
    """The inventory or a policy broke while the controller ran. It names the file, line and key.
    Fix: Mend the file, then run `validate`."""
    HOST_DOWN = "host_down"
    """The host does not answer, or its reply cannot be read. It is critical, and quotes ssh's error.
    Fix: Bring the host back."""
    VAULT_DOWN = "vault_down"
    """Vault is sealed or does not answer. It is critical while a host waits for Vault.
    Fix: Unseal or start Vault."""
    SECRETS_MISSING = "secrets_missing"
    """The node lacks a secret, which is critical. It is a warning if the controller cannot read a secret that
    the node still holds.
    Fix: Restore the secret."""
    GATEWAY_DOWN = "gateway_down"
    """A meter's last call found the gateway out of service, or the key refused. It is critical.
    Fix: Mend the gateway or the key."""
    STORE_DOWN = "store_down"
    """The check `store` fails, so writes wait and recall goes by words. It is critical, and names the store.
    Fix: Follow the check's fix."""
    SIDECAR_DOWN = "sidecar_down"
    """It is critical when no node answers, when a window is stuck, or when the runner is blocked, dead or
    slower to start than `sidecar.start_timeout`. It is a warning when the runner is back, but died
    `sidecar.exits` times in `sidecar.within`.
    Fix: Read `logs HOST`, then run `apply`."""
    SPEND_LIMIT_REACHED = "spend_limit_reached"
    """A host or an agent has spent its `spend_limit`, so its writes and digests wait for the next day.
    Fix: Wait, or raise the limit and run `apply`."""
    DRIFT = "drift"
    """A check fails, and no other alert tells of it. That is critical. It is a warning if the bank or the
    profiles cannot be read, or if `extraction` warns.
    Fix: Follow the check's fix."""
    WRITES_TOO_FAST = "writes_too_fast"
    """Writes are so quick that another model, or none, [may be answering](alerts.md#writes-that-are-too-fast).
    It is critical.
    Fix: Run `verify --deep`. If the speed is right, run `alerts rebaseline`."""
    TOKEN_CAP_HIT = "token_cap_hit"
    """An answer ran out of tokens. It is critical if no retry recovered, and it resolves after
    `token_cap.quiet`.
    Fix: Raise the cap that it names."""
    NOTHING_SAVED = "nothing_saved"
    """An agent's last `nothing_saved.turns` turns have not reached its memory, or one turn has not for
    `nothing_saved.after`. It is critical.
    Fix: Run `apply`, then `writes replay AGENT`."""
    DISK_LOW = "disk_low"
    """Free space is below twice the bank's size plus `disk.free_mb`. It is critical below the bank's size plus
    a quarter of `disk.free_mb`. With a bank of 100 MB and `free_mb: 1000`, it warns below 1,200 MB and is
    critical below 350 MB.
    Fix: Free some space, or keep fewer snapshots."""
    WRITE_PARKED = "write_parked"
    """A write could not be delivered, and waits for your decision. Fix: Run `writes retry` or `writes drop`."""
    WRITES_BACKLOG = "writes_backlog"
    """The oldest write has waited for `backlog.age`. It is critical if the gate refuses writes.
    Fix: Read `writes list` and `logs HOST`."""
    RECALL_FAILING = "recall_failing"
    """A runner that serves left `recall.failures` searches unanswered in `recall.within`, which is critical. It
    is a warning if a question of the [daily probe](probe.md#every-day) failed or could not be put.
    Fix: Run `verify --deep` or `probe`."""
    DIGEST_FAILED = "digest_failed"
    """The last digest failed, was obstructed or could not start, or its snapshot was not copied.
    Fix: Read `logs HOST`, then run `digest`."""
    DIGEST_OVERDUE = "digest_overdue"
    """The time under `overdue` has passed since a scheduled round, with no good digest.
    Fix: Read `history`, then run `digest`."""
    BACKUP_OVERDUE = "backup_overdue"
    """The time under `overdue` has passed since a scheduled round, with no snapshot. It also fires when a
    snapshot could not be copied to the backup policy's `to`.
    Fix: Read `history`, then run `backup`."""
    REPLICA_BEHIND = "replica_behind"
    """The check `replica` fails, so a dead disk would now lose more than the last seconds.
    Fix: Follow the check's fix."""
    MEMORY_NEARLY_FULL = "memory_nearly_full"
    """`MEMORY.md` or `USER.md` is `memory_files.percent` full, so the agent will soon evict entries.
    Fix: Have the agent tidy up, or raise the limit."""
    WIKI_UNHEALTHY = "wiki_unhealthy"
    """The daily [wiki check](wiki.md#check-it) has findings, or could not read the wiki's folder.
    Fix: Run `wiki check --host`, which lists them."""
    COST_OVER_BUDGET = "cost_over_budget"
    """Today's cost is above `daily_budget` or `host_daily_budget`, or tokens under a budget have no price.
    Fix: Run `cost`, which shows who spent it."""
    CANNOT_CHECK = "cannot_check"
    """A check has been `unknown` for the time under `cannot_check`, an observation of the host has not ended,
    or the deep look is overdue. It fires only if no other alert explains that.
    Fix: Follow the check's fix, or run `verify`."""
