from fleetmem.runner.tags import KnownTags


def fact(tags, agent="ops", layer="l2_fact"):
    return {"user_id": "sam", "agent_id": agent, "layer": layer, "tags": tags}


class Collection:
    def __init__(self, *rows):
        self.rows = dict(enumerate(rows))

    def ids(self, where):
        return [key for key, row in self.rows.items() if where.items() <= row.items()]

    def pages(self, ids):
        return ({key: self.rows[key]} for key in ids)


def test_an_agents_tags_are_read_once_and_then_follow_its_writes():
    collection = Collection(fact('["tea", "boat"]'), fact('["car"]', "main"), fact('["x"]', layer="l1_raw"))
    tags = KnownTags(collection)
    assert tags.of("sam", "ops") == ["boat", "tea"]
    del collection.rows[0]
    tags.note([fact('["dog"]'), fact('["cat"]', "main")])
    assert tags.of("sam", "ops") == ["boat", "dog", "tea"]
    tags.forget()
    assert tags.of("sam", "ops") == []
