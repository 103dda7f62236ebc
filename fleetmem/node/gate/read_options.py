"""The options of a search or a listing. Hy-Memory fails on one of the wrong type, which would look like an outage."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from fleetmem.protocol.wire import Wire

_MOST_HITS = 10_000  # Chroma makes room for all that are asked for: millions keep the runner busy for minutes
_Hits = Annotated[int, AfterValidator(lambda count: min(count, _MOST_HITS))]


class ListingOptions(Wire):
    limit: int | None = None
    offset: int | None = None
    order: str | None = None


class SearchOptions(Wire):
    limit: _Hits | None = None
    schema_limit: _Hits | None = None
    profile_limit: _Hits | None = None
    min_score: float | None = None
    schema_min_score: float | None = None
    profile_min_score: float | None = None
    reader: str | None = None


def with_typed_options(body: Mapping[str, Any], options: type[Wire]) -> dict[str, Any]:
    """A null is left out, so that the default holds. Raises pydantic's ValidationError."""
    given = {key: value for key, value in body.items() if value is not None}
    return given | options.model_validate(given).model_dump(exclude_unset=True)
