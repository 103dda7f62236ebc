"""The options of a search or a listing. Hy-Memory fails on one of the wrong type, which would look like an outage."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from fleetmem.protocol.wire import Wire

_MOST = 10_000_000  # more than a bank holds; far beyond it, Chroma fails
_Count = Annotated[int, AfterValidator(lambda count: max(-_MOST, min(count, _MOST)))]


class _Options(Wire):
    limit: _Count | None = None
    offset: _Count | None = None
    schema_limit: _Count | None = None
    profile_limit: _Count | None = None
    min_score: float | None = None
    schema_min_score: float | None = None
    profile_min_score: float | None = None
    reader: str | None = None
    order: str | None = None


def with_typed_options(body: Mapping[str, Any]) -> dict[str, Any]:
    """A null is left out, so that the default holds. Raises pydantic's ValidationError."""
    given = {key: value for key, value in body.items() if value is not None}
    return given | _Options.model_validate(given).model_dump(exclude_unset=True)
