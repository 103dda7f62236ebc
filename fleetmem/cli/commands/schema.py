"""Print the JSON Schema of the inventory or of a policy."""

import click

from fleetmem.cli.options import json_option
from fleetmem.cli.output import print_json
from fleetmem.inventory.policies import policy_models
from fleetmem.inventory.schema import inventory_schema, policy_schema


@click.command("schema")
@click.option("--policy", type=click.Choice(list(policy_models())), help="That of a file in policies/.")
@json_option
def command(policy: str | None, as_json: bool) -> None:
    """Print the inventory's JSON Schema, for an editor. The output is JSON with or without --json."""
    print_json(policy_schema(policy) if policy else inventory_schema())
