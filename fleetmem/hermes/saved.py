"""Talked, but saved nothing: compares an agent's turns with what its provider was given."""

from collections import defaultdict
from collections.abc import Sequence

from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.checks.definition import CheckDefinition, OwnAlert
from fleetmem.checks.verdict import Check, Status, Verdicts
from fleetmem.hermes.comparison import ProfileComparison
from fleetmem.hermes.plan import BUILT_IN_ONLY
from fleetmem.hermes.spec import ENV, AppliedProfile
from fleetmem.hermes.survey import SpoolFacts, Turn
from fleetmem.host.hermes.provider.spool import FOLDER
from fleetmem.inventory.alert_policy import NothingSaved
from fleetmem.inventory.profile import Provider
from fleetmem.protocol.requests import Arrival, Arrivals
from fleetmem.wording import counted, span

IN_FLIGHT = 5.0  # seconds in which Hermes may still be sending a turn that has ended


def never_arrived(turns: Sequence[Turn], journal: Arrivals, window: int = 1) -> list[Turn]:
    """Each write accounts for its own turns only. In doubt a turn has arrived, so that none is sent twice."""
    unmatched = {turn.key: turn for turn in turns}
    by_words: dict[str, list[Turn]] = defaultdict(list)
    by_session: dict[str | None, list[Turn]] = defaultdict(list)
    for turn in reversed(turns):
        by_words[turn.fingerprint].append(turn)
        by_session[turn.session].append(turn)

    def claim(arrival: Arrival, candidates: Sequence[Turn]) -> bool:
        """The latest that had been asked by then."""
        for turn in candidates:
            if turn.key in unmatched and turn.asked_at <= arrival.received_at:
                del unmatched[turn.key]
                return True
        return False

    written = [arrival for arrival in journal.arrivals if not unmatched.pop(arrival.key or "", None)]
    vague: list[Arrival] = []  # its text is pruned, or Hermes reworded it: a skill's call, an image
    for arrival in written:
        if (arrival.key or "").startswith("hermes-turn:"):
            continue  # the replay of a turn that is too old to be among these
        if arrival.fingerprints is None:
            vague += [arrival] * window
        for words in arrival.fingerprints or ():
            alike = by_words[words]
            # Compression gives a session a new id in mid-turn.
            in_session = [turn for turn in alike if turn.session == arrival.session]
            if not claim(arrival, [*in_session, *alike]):
                vague.append(arrival)
    for arrival in vague:
        claim(arrival, by_session[arrival.session])
    floor = max(journal.complete_since, journal.erased_at)
    return [turn for turn in unmatched.values() if turn.ended_at > floor]


def with_spooled(journal: Arrivals, spool: SpoolFacts) -> Arrivals:
    """What waits in the spool will arrive. The spool is read first, so a write on its way is in one or both."""
    arrived = {arrival.key for arrival in journal.arrivals}
    waiting = [write for write in spool.waiting if write.key not in arrived]
    return journal.model_copy(update={"arrivals": (*journal.arrivals, *waiting)})


def since_wired(turns: Sequence[Turn], applied: AppliedProfile) -> list[Turn]:
    return [turn for turn in turns if turn.message > applied.last_message or turn.asked_at > applied.wired_at]


def still_held(turns: Sequence[Turn], window: int) -> set[str]:
    """The turns that a running plugin may have gathered and not yet written."""
    sessions: dict[str, list[str]] = defaultdict(list)
    for turn in reversed(turns):
        sessions[turn.session].append(turn.key)
    return {key for keys in sessions.values() for key in keys[: window - 1]}


@CheckDefinition(
    "saved",
    "what it is told reaches its memory",
    raises=OwnAlert(AlertName.NOTHING_SAVED, Status.FAIL, Severity.CRITICAL, "The agent talks, with {}."),
)
def check_saved(
    seen: ProfileComparison, verdicts: Verdicts, journal: Arrivals | str | None, limits: NothingSaved
) -> Check:
    """It compares Hermes's sessions with the journal or the store, and fails when the agent [talks and nothing
    reaches its memory](hermes.md#talked-but-saved-nothing).
    Fix: Run `writes replay AGENT`."""
    # `journal` is what reached it, or why it could not be asked; None for other providers.
    talk = seen.facts.talk
    if (error := talk.error or seen.facts.spool.error) or seen.applied is None:
        return verdicts.unknown(error or "the profile has not been applied")
    held_up = _in_spool(seen, verdicts, limits)
    if held_up and held_up.status is Status.FAIL:
        return held_up
    found = _of_turns(seen, seen.applied, journal, verdicts, limits)
    return held_up if held_up and found.status is Status.PASS else found


def _in_spool(seen: ProfileComparison, verdicts: Verdicts, limits: NothingSaved) -> Check | None:
    spool, folder = seen.facts.spool, f"{seen.facts.home}/{FOLDER}"
    ages = [age for write in spool.waiting if (age := seen.survey.at - write.received_at) > IN_FLIGHT]
    if spool.refused:
        fix = "Rename the .refused files there to .json to have them sent again, or delete them."
        return verdicts.failed(f"{counted(spool.refused, 'write')} that the gate would not take", folder, fix)
    if not ages:
        return None
    verdict = verdicts.failed if max(ages) >= limits.after.total_seconds() else verdicts.warned
    fix = f"Mend what `fleetmem verify --limit {seen.host}` finds, then: fleetmem writes replay {seen.spec.agent}"
    return verdict(
        f"{counted(len(ages), 'write')} waiting in its spool, for up to {span(max(ages))}", folder, fix
    )


def _of_turns(
    seen: ProfileComparison,
    applied: AppliedProfile,
    journal: Arrivals | str | None,
    verdicts: Verdicts,
    limits: NothingSaved,
) -> Check:
    spec, talk = seen.spec, seen.facts.talk
    turns = [turn for turn in since_wired(talk.turns, applied) if turn.ended_at < seen.survey.at - IN_FLIGHT]
    if spec.provider is Provider.NONE:
        count = sum(turn.source == "cli" for turn in turns)
        evidence = f"state.db has {count} recent turns from the command line"
        return verdicts.warned(BUILT_IN_ONLY, evidence, "Give the profile a provider.")
    if not turns:
        return verdicts.passed("no recent talk", "state.db, without cron runs")
    if spec.provider is Provider.HONCHO:
        evidence = f"state.db has {len(turns)} recent turns, and fleetmem does not read Honcho's store"
        fix = f"fleetmem exec {spec.agent} -- hermes honcho status"
        return verdicts.warned("not compared", evidence, fix)
    if spec.provider is Provider.RUNTIME_MEMORY:
        return _in_store(seen, turns, verdicts, limits)
    if not isinstance(journal, Arrivals):
        return verdicts.unknown(f"the journal could not be asked: {journal}")
    return _in_journal(seen, turns, with_spooled(journal, seen.facts.spool), verdicts, limits)


def _in_journal(
    seen: ProfileComparison, turns: list[Turn], journal: Arrivals, verdicts: Verdicts, limits: NothingSaved
) -> Check:
    talk, window = seen.facts.talk.turns, seen.spec.write_turn_window
    held = still_held(talk, window) if seen.effective.home.gateway else set()
    lost = {turn.key for turn in never_arrived(talk, journal, window)} - held
    turns = [turn for turn in turns if turn.key not in held]
    missing = [turn for turn in turns if turn.key in lost]
    evidence = f"state.db has {len(turns)} recent turns, and the journal lacks {len(missing)} of them"
    if not missing:
        return verdicts.passed(f"{len(turns)} turns arrived", evidence)
    replay = f"fleetmem writes replay {seen.spec.agent}"
    last_saved = max((turn.ended_at for turn in turns if turn.key not in lost), default=0.0)
    latest = [turn for turn in missing if turn.ended_at > last_saved]
    if len(latest) >= limits.turns or _is_overdue(seen, latest, limits):
        fix = f"Mend what `fleetmem verify --limit {seen.host}` finds, restart its gateway, then: {replay}"
        return verdicts.failed(f"nothing saved from its last {len(latest)} turns", evidence, fix)
    return verdicts.warned(f"{len(missing)} turns never arrived", evidence, replay)


def _in_store(seen: ProfileComparison, turns: list[Turn], verdicts: Verdicts, limits: NothingSaved) -> Check:
    """A turn need not be worth a memory, and extraction waits for a session's end: both limits must pass."""
    store = seen.facts.store
    assert store
    if store.error:
        return verdicts.unknown(store.error)
    latest = [turn for turn in turns if turn.asked_at > (store.at or 0.0)]
    evidence = f"state.db has {len(latest)} turns since {seen.spec.store} last got a memory"
    if len(latest) < limits.turns:
        return verdicts.passed("its store keeps up", evidence)
    extracts = seen.spec.value_of(ENV, "RUNTIME_MEMORY_EXTRACT_ON_END") == "true"
    fix = "Check the model and key of runtime_memory.extract." if extracts else "Set runtime_memory.extract."
    verdict = verdicts.failed if _is_overdue(seen, latest, limits) else verdicts.warned
    return verdict(f"nothing saved from its last {len(latest)} turns", evidence, fix)


def _is_overdue(seen: ProfileComparison, unsaved: list[Turn], limits: NothingSaved) -> bool:
    return any(seen.survey.at - turn.ended_at >= limits.after.total_seconds() for turn in unsaved)
