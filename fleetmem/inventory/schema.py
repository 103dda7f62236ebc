"""JSON Schemas for editors. They accept all that `validate` does, and check less."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from fleetmem.inventory.keys import InventoryKeys
from fleetmem.inventory.policies import policy_models


class _AsTyped(GenerateJsonSchema):
    """An editor's YAML reader guesses at types where fleetmem does not: it sees 2.10 as a number."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        pattern = r"^\s*[-+]?[0-9_.]+\s*$"
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": pattern}

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        pattern = r"^\s*[-+0-9_.eE]+\s*$"
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": pattern}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        words = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "0", "1")
        any_case = "|".join("".join(f"[{c}{c.upper()}]" for c in word) for word in words)
        return {
            "anyOf": [{"type": "boolean"}, {"enum": [0, 1]}, {"type": "string", "pattern": f"^({any_case})$"}]
        }

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def inventory_schema() -> dict[str, Any]:
    schema = _schema(InventoryKeys, "fleetmem inventory")
    schema["properties"]["hosts"]["minProperties"] = 1
    return schema


def policy_schema(name: str) -> dict[str, Any]:
    return _schema(policy_models()[name], f"fleetmem {name} policy") | {"type": ["object", "null"]}


def _schema(model: type[BaseModel], title: str) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_AsTyped)
    return {"$schema": _AsTyped.schema_dialect, **schema, "title": title, "patternProperties": {"^x-": {}}}
