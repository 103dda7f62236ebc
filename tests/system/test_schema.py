"""`fleetmem schema`, as an editor uses it: another YAML reader, and a real JSON Schema validator."""

import json
import subprocess
import sys
from pathlib import Path

from fleetmem.inventory.load import load_inventory
from fleetmem.inventory.policies import policy_models
from fleetmem.inventory.schema import policy_schema
from fleetmem.inventory.starter import starter_inventory
from tests.support.tools import HY_VERSIONS, hy_python

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = (REPOSITORY / "inventory.yaml").read_text()
LOOSELY_TYPED = """\
version: "1"
user: 1000
x-small: &small {port: "19600", managed: "No"}
sidecar:
  version: 2.10
  mode: pro
  llm:
    model: 7
    base_url: http://gateway.example
    api_key: none
    thinking: {write: off}
    price: {input: "0.5", output: 1}
  embedder: {model: e, dims: "4096"}
  env: {MEMORY_DEBUG: true, MEMORY_EMBED_BATCH_SIZE: 60}
hosts:
  here:
  desk: {sidecar: none}
  pi: {<<: *small, ssh: pi, sidecar: {llm: {price: null}, env: {MEMORY_DEBUG: null}}}
profiles:
  bare:
"""
# Chroma brings both libraries into Hy-Memory's environment.
EDITOR = """
import json, sys, jsonschema, yaml
verdicts = []
for schema, text in json.load(sys.stdin):
    jsonschema.Draft202012Validator.check_schema(schema)
    errors = jsonschema.Draft202012Validator(schema).iter_errors(yaml.safe_load(text))
    verdicts.append([error.message for error in errors])
print(json.dumps(verdicts))
"""


def complaints(cases):
    editor = [hy_python(HY_VERSIONS[-1]), "-c", EDITOR]
    return json.loads(subprocess.check_output(editor, input=json.dumps(cases), text=True))


def test_the_schema_accepts_what_validate_accepts_and_catches_slips(tmp_path):
    schema = json.loads(subprocess.check_output([sys.executable, "-m", "fleetmem", "schema"]))
    good = [EXAMPLE, starter_inventory("sam"), LOOSELY_TYPED]
    for text in good:
        (tmp_path / "inventory.yaml").write_text(text)
        load_inventory(tmp_path / "inventory.yaml")
    assert complaints([(schema, text) for text in good]) == [[], [], []]

    slips = [
        ("groups", "grups"),
        ("mode: pro", "mode: fast"),
        ("4096", "wide"),
        ("write: false", "write: so"),
    ]
    assert all(complaints([(schema, EXAMPLE.replace(*slip)) for slip in slips]))


def test_each_policys_schema_accepts_its_defaults():
    cases = [(policy_schema(n), (REPOSITORY / f"policies/{n}.yaml").read_text()) for n in policy_models()]
    assert not any(complaints([*cases, (policy_schema("digest"), "schedule: 3:00\ncatch_up: 0")]))
