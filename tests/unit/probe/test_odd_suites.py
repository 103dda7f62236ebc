"""Probe suites, and the configurations and conversations of a bench, whatever they hold."""

import contextlib
import json

import pytest
from hypothesis import example, given

from fleetmem.bench.configurations import from_file
from fleetmem.bench.conversations import read_conversations
from fleetmem.errors import BadInputError
from fleetmem.inventory.policies import load_policies
from fleetmem.probe.suite import load_suite
from tests.support.odd_input import UNBOUNDED_YAML, changes_to, fuzz, json_with


@pytest.mark.parametrize(
    ("key", "read"),
    [
        ("agents", lambda file: load_suite(file, None)),
        ("configurations", lambda file: from_file(file, None)),
        ("overrides", lambda file: load_policies(file.parents[1])),
    ],
    ids=["a probe suite", "a bench's configurations", "a policy"],
)
def test_yaml_that_expands_without_bound_is_refused(tmp_path, key, read):
    (file := tmp_path / "policies/alerts.yaml").parent.mkdir()
    file.write_text(f"{UNBOUNDED_YAML['aliases that multiply']}{key}: *big")
    with pytest.raises(BadInputError, match=r"alerts\.yaml:\d+: this expands without bound"):
        read(file)


@fuzz(30)
@given(changes_to("text data messages role content memory_at"))
@example({"text": '"cut \\ud83d"'})
@example({"messages": '[{"role": "user", "content": NaN}]'})
def test_a_conversation_can_be_sent_or_is_refused(tmp_path, changes):
    (file := tmp_path / "talk.jsonl").write_text(json_with({}, changes))
    with contextlib.suppress(BadInputError):
        [conversation] = read_conversations(file)
        assert json.dumps(conversation.data, ensure_ascii=False, allow_nan=False).encode()
