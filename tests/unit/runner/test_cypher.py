import pytest

from fleetmem.runner.stores.cypher import Reach, changes_anything, reach_of, without_detach

KEYS = {"Memory": "node_id", "Topic": "topic_id"}
GIVEN = {"m": "1", "t": "2"}
MEMORY, TOPIC = ("Memory", "1"), ("Topic", "2")


@pytest.mark.parametrize(
    ("statement", "reach"),
    [
        ("CREATE (m:Memory {\n node_id: $m, layer: $t})", Reach((MEMORY,), None, deletes=False)),
        ("MATCH (m:Memory {node_id: $m}) DETACH DELETE m;", Reach((MEMORY,), None, deletes=True)),
        (
            "MATCH (m:Memory {node_id: $m}), (t:Topic {topic_id: $t}) MERGE (m)-[r:TAGGED {w: $m}]->(t)",
            Reach((MEMORY, TOPIC), "TAGGED", deletes=False),
        ),
        ("MATCH (m:Memory) WHERE m.user_id = $m DELETE m", None),
        ("MATCH (t:Topic {name: $t}) SET t.name = $m", None),
    ],
)
def test_a_change_can_be_undone_only_if_it_names_its_nodes_by_key(statement, reach):
    assert changes_anything(statement)
    assert reach_of(statement, GIVEN, KEYS) == reach


def test_a_detaching_delete_becomes_one_for_each_kind_of_edge_and_one_for_the_node():
    tables = [("TAGGED", "Memory", "Topic"), ("OWNS", "User", "Memory")]
    assert without_detach("MATCH (t:Topic) WHERE t.name = $t DETACH DELETE t;", tables) == [
        "MATCH (t:Topic) WHERE t.name = $t WITH t MATCH (t)<-[edge:TAGGED]-() DELETE edge",
        "MATCH (t:Topic) WHERE t.name = $t DELETE t",
    ]


def test_an_edges_source_comes_first_in_whatever_order_its_ends_are_matched():
    statement = "MATCH (t:Topic {topic_id: $t}), (m:Memory {node_id: $m}) CREATE (m)-[:TAGGED]->(t)"
    assert reach_of(statement, GIVEN, KEYS) == Reach((MEMORY, TOPIC), "TAGGED", deletes=False)
