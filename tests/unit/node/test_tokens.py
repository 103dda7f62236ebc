import pytest

from fleetmem.host import durable
from fleetmem.node.gate.admission import RefusedError
from fleetmem.node.gate.reach import reach_of
from fleetmem.node.gate.tokens import OVERLAP, Tokens
from tests.support.reports import agent, host_spec

SPEC = host_spec(agents=[agent("ops", token="env:OPS"), agent("main", token="env:MAIN"), agent("open")])
FIRST, SECOND, OF_MAIN = (f"{word}-token-0123456789" for word in ("first", "second", "main"))


class Node:
    def __init__(self, folder):
        self.file, self.now = folder / "tokens.json", 1e9
        self.secrets = {"env:OPS": FIRST, "env:MAIN": OF_MAIN}
        self.start()

    def start(self):
        self.tokens = Tokens(self.file, self.secrets.get, lambda: self.now)

    def holders(self, *tokens):
        return [(holder := self.tokens.holder(token, SPEC)) and holder.name for token in tokens]


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    assert node.tokens.learn(SPEC) == []
    return node


def test_a_replaced_token_works_for_an_hour_and_a_reboot_changes_nothing_of_that(node):
    node.secrets["env:OPS"] = SECOND
    assert node.holders(FIRST, SECOND) == ["ops", "ops"]
    node.secrets.clear()
    node.start()
    node.now += OVERLAP - 1
    assert node.holders(FIRST, SECOND) == ["ops", "ops"]
    node.now += 1
    assert node.holders(FIRST, SECOND, OF_MAIN, "") == [None, "ops", "main", None]


@pytest.mark.parametrize(("token", "said"), [("tiny", "is not 16 to 512"), (OF_MAIN, "the same token")])
def test_a_bad_token_replaces_none(node, token, said):
    node.secrets["env:OPS"] = token
    problems = str(node.tokens.learn(SPEC))
    node.now += OVERLAP
    assert said in problems and token not in problems
    assert node.holders(FIRST, OF_MAIN, "tiny") == ["ops", "main", None]


def test_a_damaged_file_lets_nobody_in_until_the_tokens_are_sent_again(node):
    node.file.write_text("{")
    node.secrets.clear()
    node.start()
    assert node.holders(FIRST) == [None] and "cannot read the token of ops" in str(node.tokens.learn(SPEC))
    node.secrets["env:OPS"] = FIRST
    assert node.holders(FIRST) == ["ops"]


def test_a_full_disk_is_reported_and_shuts_nobody_out(node, monkeypatch):
    def write_file(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(durable, "write_file", write_file)
    node.secrets["env:OPS"] = SECOND
    assert node.holders(SECOND) == ["ops"] and "No space left" in str(node.tokens.learn(SPEC))


@pytest.mark.parametrize("session", ["it's", "a\\b"])
def test_a_session_id_cannot_reach_into_the_graphs_query(session):
    reach = reach_of(SPEC, SPEC.agents[0], from_afar=False)
    reach.require(["sam-ops"], ["ops"], ["plain"])
    with pytest.raises(RefusedError, match="session id"):
        reach.require(["sam-ops"], ["ops"], [session])
