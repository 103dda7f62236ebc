"""The scripted model gateway, as a fixture."""

import pytest

from fleetmem.demo.gateway import ScriptedGateway
from tests.support.waiting import free_port


@pytest.fixture
def gateway():
    """A running gateway that accepts any key and has no faults."""
    with ScriptedGateway(port=free_port()) as running:
        yield running
