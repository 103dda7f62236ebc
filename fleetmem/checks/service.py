"""Will the node be started again, after a crash, a logout and a reboot?"""

from fleetmem.checks.subject import Verdicts
from fleetmem.checks.verdict import Check
from fleetmem.protocol.observation import Observation

_LOOP = 3  # crashes within ten minutes


def check_service(host: str, seen: Observation) -> Check:
    service, apply = seen.service, f"fleetmem apply --limit {host}"
    verdicts = Verdicts(host, "service", "as `apply` left it")
    if service is None:
        sound = verdicts.passed("a plain process, which nothing restarts", "it has no units")
    elif not service.lingers:
        evidence = "without linger, the node ends with the last login, and does not start at boot"
        return verdicts.failed("no linger", evidence, f"sudo loginctl enable-linger {service.user}")
    elif service.drift:
        return verdicts.failed("changed by hand", "; ".join(service.drift), apply)
    elif len(service.crashes) >= _LOOP:
        evidence = f"systemd's last result: {service.crashes[-1]}"
        actual = f"a restart loop: {len(service.crashes)} crashes in ten minutes"
        return verdicts.failed(actual, evidence, f"fleetmem logs {host}")
    elif service.error:
        return verdicts.unknown(service.error)
    elif not service.is_active:
        evidence = f"{service.unit} is {service.state}, and its socket is {service.socket_state}"
        return verdicts.failed("not running under systemd", evidence, apply)
    else:
        kind = f"a unit of {service.user}, with linger" if service.user else "a system unit"
        sound = verdicts.passed("enabled and active", f"{service.unit}, {kind}")
    if seen.rollback_point:
        return verdicts.warned("an apply is under way, or was interrupted", "the host's rollout.json", apply)
    return sound
