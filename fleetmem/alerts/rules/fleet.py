"""What the hosts share: a gateway, Vault, the budget and the inventory. One fault is one alert."""

from collections.abc import Iterator, Mapping, Sequence

from fleetmem.alerts.finding import Finding
from fleetmem.checks.alert_names import AlertName as Name
from fleetmem.checks.alert_names import Severity
from fleetmem.protocol.report import NodeReport
from fleetmem.wording import money, span


def gateways_down(reports: Mapping[str, NodeReport]) -> Iterator[Finding]:
    outages = [(host, r.at, r.meter.outage) for host, r in sorted(reports.items()) if r.meter.outage]
    for address in sorted({outage.base_url for _, _, outage in outages}):
        met = [(host, at, outage) for host, at, outage in outages if outage.base_url == address]
        host, at, outage = max(met, key=lambda entry: entry[1] - entry[2].since)
        yield Finding(
            name=Name.GATEWAY_DOWN,
            severity=Severity.CRITICAL,
            subject=address,
            affects=tuple(host for host, _, _ in met),
            summary=f"The model gateway {address} is not serving. Writes wait in the journal.",
            evidence=f"From {host}, for {span(at - outage.since)}: {outage.reason}",
            fix=outage.fix
            or f"Bring the gateway back, or mend its key; `fleetmem logs {host}` shows the calls.",
        )


def vault_down(reason: str, affected: Sequence[str], waiting: Sequence[str]) -> Finding:
    effect = (
        f"No runner can start on {', '.join(waiting)}."
        if waiting
        else "Running sidecars go on, but a host that reboots will get no secrets."
    )
    return Finding(
        name=Name.VAULT_DOWN,
        severity=Severity.CRITICAL if waiting else Severity.WARNING,
        affects=tuple(affected),
        summary=f"Vault cannot be read. {effect}",
        evidence=reason,
        fix="Run `vault status`; unseal Vault or renew the controller's login. The secrets then follow by themselves.",
    )


def over_budget(
    host: str | None, spent: float, unpriced_tokens: int, budget: float | None, without: Sequence[str] = ()
) -> Iterator[Finding]:
    """For one host, or for the fleet when `host` is None."""
    if budget is None:
        return
    command = "fleetmem cost --days 1" + (f" --limit {host}" if host else "")
    whose = "The host" if host else "The fleet"
    if spent > budget:
        summary = f"{whose} has spent {money(spent)} today; its daily budget is {money(budget)}."
        evidence, fix = "The meter's token counts, at sidecar.llm.price.", f"`{command}` shows on what."
        evidence += f" They are without {', '.join(without)}, which could not be asked." if without else ""
    elif unpriced_tokens:
        summary = f"{whose} has a daily budget, but spends tokens that have no price, so it cannot be kept."
        evidence = f"{unpriced_tokens} tokens today; `{command}` shows where."
        fix = "Set sidecar.llm.price in the inventory, then `fleetmem apply`."
    else:
        return
    yield Finding(
        name=Name.COST_OVER_BUDGET,
        severity=Severity.WARNING,
        host=host,
        subject="" if spent > budget else "unpriced",
        summary=summary,
        evidence=evidence,
        fix=fix,
        certain=True,
    )


def controller_failing(reason: str) -> Finding:
    return Finding(
        name=Name.CONTROLLER_FAILING,
        severity=Severity.CRITICAL,
        summary="The controller cannot work, so alerts, secrets and digests cannot be relied on.",
        evidence=reason,
        fix="Mend what the evidence names, such as a full disk, then restart `fleetmem run`.",
    )


def inventory_invalid(errors: str) -> Finding:
    return Finding(
        name=Name.INVENTORY_INVALID,
        severity=Severity.WARNING,
        summary="The inventory or a policy is broken. The last good one stays in force until the controller stops.",
        evidence=errors,
        fix="fleetmem validate",
    )
