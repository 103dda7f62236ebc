"""Turns an edit into a write. Each is of a kind that the journal has always had, with a mark in its body. Pure."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime

from fleetmem.errors import BadInputError
from fleetmem.node.catalog.file import CatalogEntry
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.memories.owners import kind_of
from fleetmem.node.words import words_and_characters
from fleetmem.protocol.imports import Form, Imported
from fleetmem.protocol.memories import Kind
from fleetmem.protocol.spec import AgentSpec, Ids, Mode
from fleetmem.protocol.writes import WriteKind

_NOT_CORRECTABLE = {
    Kind.SCHEMA: "a schema is concluded from facts. Correct those, or forget the schema.",
    Kind.BASIC_INFO: "basic info is made of fields, not of a sentence. Forget it, and add what is true.",
}


def addition(agent: AgentSpec, text: str, mode: Mode, now: float) -> NewWrite:
    form = Form.FACT if mode is Mode.LITE else Form.VERBATIM  # lite mode stores a fact as it stands
    memory = Imported(key=f"added:{secrets.token_hex(8)}", content=text, at=now, form=form, owner="user")
    return NewWrite(
        kind=WriteKind.IMPORT,
        body={
            "user_id": agent.user_id,
            "agent_id": agent.agent_id,
            "memories": [memory.model_dump(mode="json")],
        },
        user_id=agent.user_id,
        agent_id=agent.agent_id,
        session_id="default_session",
        said=text,
    )


def correction(entry: CatalogEntry, text: str, now: float) -> NewWrite:
    if why := _NOT_CORRECTABLE.get(kind_of(entry)):
        raise BadInputError(why)
    if not entry.current:
        raise BadInputError("that memory has been replaced. Correct the one that replaced it.")
    return _edit(
        WriteKind.UPDATE, entry, content=text, corrected_at=datetime.fromtimestamp(now, UTC).isoformat()
    )


def forgetting(entry: CatalogEntry) -> NewWrite:
    return _edit(WriteKind.DELETE, entry, forget=True)


def emptying(ids: Ids, *, whole_user: bool, forget: bool, session_id: str | None = None) -> NewWrite:
    """Only with the whole user does basic info go too, which Hy-Memory 2.x keeps under no agent."""
    body = {"user_id": ids[0], "forget": forget} | ({} if whole_user else {"agent_ids": [ids[1]]})
    return NewWrite(
        kind=WriteKind.DELETE_ALL, body=body, user_id=ids[0], agent_id=ids[1], session_id=session_id
    )


def meant_by(quoted: str, found: Iterable[CatalogEntry]) -> list[CatalogEntry]:
    """The memories that have just these words. Failing that, the conversations that hold them."""
    wanted, entries = " ".join(words_and_characters(quoted)), list(found)
    texts = {entry: " ".join(words_and_characters(entry.content)) for entry in entries}
    return (
        [entry for entry in entries if entry.content.strip() == quoted.strip()]
        or [entry for entry in entries if wanted and _letters(entry.content) == _letters(quoted)]
        or [
            entry
            for entry in entries
            if wanted and kind_of(entry) is Kind.RAW and f" {wanted} " in f" {texts[entry]} "
        ]
    )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _edit(kind: WriteKind, entry: CatalogEntry, **body: object) -> NewWrite:
    return NewWrite(
        kind=kind, body=body, memory_id=entry.memory_id, owner=(entry.user_id, entry.agent_id or None)
    )
