from pathlib import Path

from fleetmem.inventory.keys import InventoryKeys
from fleetmem.inventory.policies import policy_models
from fleetmem.inventory.reference import described_keys, with_reference

PAGE = Path(__file__).parents[3] / "docs/inventory.md"


def test_the_reference_is_up_to_date():
    assert PAGE.read_text() == with_reference(PAGE.read_text()), "run `make docs`"


def test_every_key_is_described():
    models = [InventoryKeys, *policy_models().values()]
    assert [key for model in models for key, field in described_keys(model) if not field.description] == []
