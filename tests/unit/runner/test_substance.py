from unittest.mock import Mock

import pytest

from fleetmem.runner.errors import FaultError
from fleetmem.runner.stores.index_sample import IndexSample, sample_index, spread
from fleetmem.runner.stores.vector_store import Neighbour, Record
from fleetmem.runner.substance import is_nearest, refuse_placeholders, shares_words


@pytest.mark.parametrize(
    "text", ["...", " … ", "。。。", "<fact>", "{content}", "N/A", "string", "[none]", "---"]
)
def test_a_placeholder_is_refused_at_every_stage(text):
    for answer in (
        {"memory": [{"content": "A real fact."}, {"content": text}]},
        [{"op": "ADD", "content": text}],
    ):
        with pytest.raises(FaultError, match="placeholder"):
            refuse_placeholders(answer)


def test_dots_in_basic_information_are_refused_and_a_plain_none_is_not():
    with pytest.raises(FaultError):
        refuse_placeholders({"basic_info": {"name": "..."}})
    refuse_placeholders({"basic_info": {"employer": "none", "age": None, "name": ""}})


@pytest.mark.parametrize("text", ["The user said <b> and left...", "猫", "42", "None of the hens lay.", ""])
def test_a_short_or_odd_fact_is_no_placeholder(text):
    assert refuse_placeholders({"memory": [{"content": text, "tags": ["..."]}]}) is None


@pytest.mark.parametrize(
    ("turn", "fact", "invented"),
    [
        (
            "my dog Rex has been sick since yesterday",
            "The user's dog, named Rex, became sick on 2026-03-01.",
            "The user adopted a border collie named Luna from a shelter.",
        ),
        ("我下个月要去日本旅行", "用户计划在2026年4月去日本旅行。", "用户领养了一只三岁的边境牧羊犬。"),
        (
            "Я переехал в Казань на прошлой неделе",
            "Пользователь живёт в Казани.",
            "Пользователь любит горные походы.",
        ),
        ("毎朝コーヒーを飲みます", "ユーザーは毎朝コーヒーを飲む。", "ユーザーは犬を飼っている。"),
        ("मैं दिल्ली में रहता हूँ", "उपयोगकर्ता दिल्ली में रहता है।", "उपयोगकर्ता को क्रिकेट पसंद है।"),
        ("저는 부산에 살아요", "부산에 살고 있다.", "사용자는 강아지를 키운다."),
    ],
)
def test_a_reworded_fact_shares_words_with_its_turn_and_an_invented_one_does_not(turn, fact, invented):
    assert shares_words(fact, [turn])
    assert not shares_words(invented, [turn])


def test_a_translated_fact_is_known_by_lying_nearest_to_its_own_turn():
    assert is_nearest([1, 0.1], [1, 0.2], [[1, 0.5], [0, 1]])
    assert not is_nearest([1, 0.1], [1, 0.5], [[1, 0.2]])
    assert not is_nearest([1, 0], [1, 0], [])


def test_a_sample_takes_the_oldest_rows_the_newest_and_some_between():
    assert spread(1000, 9) == [0, 1, 2, 250, 500, 750, 997, 998, 999]
    assert (spread(2, 9), spread(0, 9)) == ([0, 1], [])


def test_a_sample_costs_the_store_four_calls_whatever_its_size():
    collection = Mock()
    collection.count.return_value, collection.ids.return_value = 1000, list(map(str, range(1000)))
    collection.records.side_effect = lambda ids: dict.fromkeys(ids, Record({}, [1.0], ""))
    collection.nearest.side_effect = lambda vectors, _: [[Neighbour({}, 0.0)]] * len(vectors)
    assert sample_index(collection, 24) == IndexSample(rows=1000, sampled=24)
    assert len(collection.method_calls) == 4
