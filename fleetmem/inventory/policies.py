"""The policies, each named as its file in policies/ is."""

from fleetmem.inventory.alert_policy import AlertPolicy
from fleetmem.inventory.backup_policy import BackupPolicy
from fleetmem.inventory.digest_policy import DigestPolicy
from fleetmem.inventory.section import Section, bare_type


class Policies(Section):
    digest: DigestPolicy = DigestPolicy()
    alerts: AlertPolicy = AlertPolicy()
    backup: BackupPolicy = BackupPolicy()


def policy_models() -> dict[str, type[Section]]:
    return {name: bare_type(field.annotation) for name, field in Policies.model_fields.items()}
