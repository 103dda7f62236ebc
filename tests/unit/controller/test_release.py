import re
import sys

import pytest

from fleetmem.controller.install.bundles import Platform
from fleetmem.controller.install.release import NODE_PACKAGES, node_files
from fleetmem.errors import FleetmemError


def test_a_release_holds_no_controller_and_names_every_package_that_its_node_imports():
    files = node_files()
    assert {
        "fleetmem/node/journal/migrations/0001_schema.sql",
        "fleetmem/runner/launch.py",
        "fleetmem/errors.py",
    } <= set(files)
    assert not [name for name in files if re.match(r"fleetmem/(cli|controller|inventory|watch)/", name)]
    sources = [
        text.decode() for name, text in files.items() if re.match(r"fleetmem/(?!runner/|host/).*\.py", name)
    ]
    imported = {
        name for text in sources for name in re.findall(r"(?m)^(?:from(?= \S+ import )|import) (\w+)", text)
    }
    assert imported - sys.stdlib_module_names - {"fleetmem"} == set(NODE_PACKAGES)


@pytest.mark.parametrize(("glibc", "tag"), [("2.17", 17), ("2.30", 28), ("2.36", 36), ("2.99", 40)])
def test_wheels_are_chosen_for_a_glibc_no_newer_than_the_hosts(glibc, tag):
    assert Platform.of("3.11", "aarch64", glibc).tag == f"aarch64-manylinux_2_{tag}"


@pytest.mark.parametrize(("machine", "glibc"), [("32-bit aarch64", "2.36"), ("x86_64", None)])
def test_a_host_for_which_kuzu_has_no_wheel_is_refused(machine, glibc):
    with pytest.raises(FleetmemError, match="Kuzu"):
        Platform.of("3.11", machine, glibc)
