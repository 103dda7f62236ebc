import sqlite3
from contextlib import closing

from fleetmem.hermes.saved import never_arrived
from fleetmem.hermes.survey import Turn
from fleetmem.host.hermes.conversations import fingerprint, talk
from fleetmem.protocol.requests import Arrival, Arrivals


def lost(said, *arrivals, window=1, **journal):
    """Turn n is asked at 10n, and holds the nth letter of `said`."""
    turns = [
        Turn(
            key=f"k{n}",
            message=n,
            session="s",
            source="cli",
            asked_at=10 * n,
            ended_at=10 * n + 1,
            fingerprint=w,
        )
        for n, w in enumerate(said)
    ]
    arrived = [
        Arrival(session="s", received_at=at, fingerprints=words, key=key) for at, words, key in arrivals
    ]
    found = never_arrived(turns, Arrivals(arrivals=arrived, **{"complete_since": 0} | journal), window)
    return [turn.message for turn in found]


def test_a_turn_lost_in_mid_session_is_found_even_when_its_words_were_said_before():
    assert lost("abac", (2, ("a",), None), (12, ("b",), None), (32, ("c",), None)) == [2]


def test_a_write_whose_text_is_pruned_or_reworded_accounts_for_the_turns_just_before_it():
    assert lost("abc", (2, None, None), (22, ("reworded",), None)) == [1]
    assert lost("abc", (12, None, None), window=2) == [2]


def test_a_replayed_turn_is_known_by_its_key_and_a_tools_write_accounts_for_none():
    assert lost("ab", (12, (), None), (99, None, "k0")) == [1]


def test_turns_that_were_erased_or_are_older_than_the_journals_records_are_not_lost():
    assert lost("abc", erased_at=15) == lost("abc", complete_since=15) == [2]


def heard(home, rows):
    with closing(sqlite3.connect(home / "state.db")) as database, database:
        database.executescript(
            "CREATE TABLE sessions (id, source, parent_session_id); INSERT INTO sessions VALUES ('s', 'cli', NULL);"
            "CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, timestamp,"
            " role, content, tool_calls, active, compacted)"
        )
        database.executemany("INSERT INTO messages VALUES (NULL, 's', 1, ?, ?, ?, ?, ?)", rows)
    return [turn["fingerprint"] for turn in talk(str(home), 0)["turns"]]


def test_only_answered_turns_count_and_each_once(tmp_path):
    rows = [  # role, content, tool_calls, active, compacted
        ("user", "kept", None, 0, 1),
        ("assistant", "looking", "[1]", 0, 1),
        ("assistant", "ok", None, 0, 1),
        *[("user", "kept", None, 1, 0), ("assistant", "ok", None, 1, 0)],  # copied by compaction
        *[("user", "taken back", None, 0, 0), ("assistant", "ok", None, 0, 0)],
        ("user", "interrupted", None, 1, 0),
        *[
            ("user", '\0json:[{"type": "text", "text": "a picture"}]', None, 1, 0),
            ("assistant", "ok", None, 1, 0),
        ],
    ]
    assert heard(tmp_path, rows) == [fingerprint("kept"), fingerprint("a picture")]


def test_a_turn_is_what_the_user_said_and_not_what_hermes_put_in_their_mouth(tmp_path):
    skill = '[IMPORTANT: The user has invoked the "plan" skill. The full skill content is loaded below.]\n\nSteps.'
    aside = "\n\nThe user has provided the following instruction alongside the skill invocation: "
    bundle = '[IMPORTANT: The user has invoked the "trip" skill bundle, loading 2.]\n'
    loaded = '\n\n[Loaded as part of the "trip" skill bundle.]\nSteps.'
    said = [
        *[("user", skill), ("assistant", "ok")],  # a bare skill, which no provider is sent
        *[("user", f"{skill}{aside}plan a trip\n\n[Runtime note: x]"), ("assistant", "ok")],
        *[("user", bundle + loaded), ("assistant", "ok")],
        *[("user", f"{bundle}\nUser instruction: to Oslo{loaded}"), ("assistant", "ok")],
        *[("user", "a long story"), ("assistant", "Once")],
        *[("user", "[System: Your previous response was truncated."), ("assistant", "upon a time")],
        ("user", "a long task"),
        *[("user", "You've reached the maximum number of tool-calling iterations."), ("assistant", "so far")],
        *[("user", "stop that"), ("assistant", "Operation interrupted.")],
    ]
    assert heard(tmp_path, [(*message, None, 1, 0) for message in said]) == [
        fingerprint(words) for words in ("plan a trip", "to Oslo", "a long story", "a long task")
    ]


def test_a_damaged_state_db_is_an_error_and_not_an_agent_that_never_talked(tmp_path):
    (tmp_path / "state.db").write_text("not a database, though long enough to be looked at")
    assert "not a database" in talk(str(tmp_path), 0)["error"]
