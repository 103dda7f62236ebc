"""The provider's spool, and the text that it recalls."""

import json

import pytest

from fleetmem.host.hermes.provider import spool as spooling
from fleetmem.host.hermes.provider.gate import Gate, ProviderError
from fleetmem.host.hermes.provider.memory import Memory
from fleetmem.host.hermes.provider.recall import recalled
from fleetmem.host.hermes.provider.spool import Spool, new_write


class ScriptedGate:
    """It refuses a write whose text is a status."""

    def __init__(self):
        self.taken = []

    def post(self, _route, body, _timeout, _key):
        if isinstance(body["text"], int):
            raise ProviderError("refused", body["text"])
        self.taken.append(body["text"])
        return {"success": True}


def spool_with(home, *texts):
    spool = Spool(home)
    for text in texts:
        spool.add(new_write("add", {"text": text}))
    return spool


@pytest.mark.parametrize("status", [401, 503, 507])
def test_an_outage_keeps_every_later_write_in_its_order(tmp_path, status):
    spool, gate = spool_with(tmp_path, "first", status, "last"), ScriptedGate()
    with pytest.raises(ProviderError):
        spool.drain(gate)
    assert gate.taken == ["first"]
    assert [write["body"]["text"] for _, write in spool.waiting()] == [status, "last"]


def test_a_write_that_cannot_be_taken_is_kept_and_holds_up_no_other(tmp_path):
    spool, gate = spool_with(tmp_path, "cut", 400, 413, 403, "last"), ScriptedGate()
    spool.files()[0].write_text('{"format": 1, "ke')
    with pytest.raises(ProviderError):
        spool.drain(gate)
    assert (gate.taken, len(spool.files(".refused")), len(spool.files())) == (["last"], 3, 1)


def test_a_write_of_a_later_release_is_left_alone(tmp_path):
    spool = spool_with(tmp_path, "first")
    spool.files()[0].write_text('{"format": 2}')
    with pytest.raises(ProviderError, match="newer fleetmem"):
        spool.drain(ScriptedGate())
    assert len(spool.files()) == 1


@pytest.mark.parametrize(("limit", "value"), [("MOST_WRITES", 2), ("MOST_BYTES", 300)])
def test_a_full_spool_refuses_more_and_keeps_what_it_has(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(spooling, limit, value)
    spool = spool_with(tmp_path, "first", "second")
    with pytest.raises(ProviderError, match="is full"):
        spool.add(new_write("add", {"text": "third"}))
    assert [write["body"]["text"] for _, write in spool.waiting()] == ["first", "second"]


@pytest.mark.parametrize("most", [200, 500, 4000])
def test_recall_keeps_to_its_size_and_many_facts_crowd_out_no_schema_or_intention(most):
    facts = [{"content": f"Fact number {number} is long. " * 2} for number in range(200)]
    channels = {"normal": facts, "profile": [{"content": "A habit."}], "proactive": [{"content": "A plan."}]}
    text = recalled(channels | {"schema": channels["profile"]}, most).text
    assert most - 60 < len(text) <= most
    assert [text.count(words) for words in ("number 0 is long. Fact", "A habit.", "A plan.")] == [1, 1, 1]


def test_what_was_recalled_is_not_stored_again(tmp_path, monkeypatch):
    fact, sent = "The boiler supplier is Northwind.", []

    def post(_gate, route, body, *_):
        sent.append((route, body))
        return {"success": True, "memories": {"normal": [{"content": fact}]}}

    monkeypatch.setattr(Gate, "post", post)
    settings = {"version": 1, "url": "", "user_id": "sam-ops", "agent_id": "ops"}
    (tmp_path / "fleetmem.json").write_text(json.dumps(settings))
    memory = Memory(tmp_path)
    shown = memory.search("Who supplies it?")
    memory.add_turn(f"<memory-context>{shown}</memory-context> Who supplies it?", f"{fact} Call them.", "s")
    assert fact in shown and not memory.add_fact(fact, "s")
    (_, (route, turn)) = sent
    said = [message["content"] for message in turn["messages"]]
    assert (route, said) == ("add", ["Who supplies it?", "[recalled]. Call them."])
