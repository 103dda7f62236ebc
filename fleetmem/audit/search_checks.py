"""A stock sidecar answers a failed search with an empty list, so the verdict on its searches rests on its log."""

from fleetmem.audit.sidecar import AuditedSidecar
from fleetmem.checks.verdict import Check
from fleetmem.wording import counted

_TOO_MANY_EMPTY = 20
_LOG = "hy_memory.log"
_READ_THE_LOG = f"Look for `failed` in {_LOG}: the line names the cause, in the store or the embedder."


def check_index(case: AuditedSidecar) -> Check:
    sidecar, searches = case.sidecar, case.sidecar.log.searches
    it = case.about("index", "searches find what is stored")
    cannot_search = case.settings.vector_store == "faiss" and sidecar.version == "1.2.21"
    on_faiss = "Hy-Memory 1.2.21 cannot search a FAISS store. Move to 2.0.6, or to Chroma."
    if searches.failed_in_a_row and searches.failed_at:
        which = "search" if searches.failed_in_a_row == 1 else f"{searches.failed_in_a_row} searches"
        return it.failed(
            f"the last {which} failed, and agents were told that nothing was found",
            f"{_LOG}: vector search failed, last {case.ago(searches.failed_at)}",
            on_faiss if cannot_search else _READ_THE_LOG,
        )
    if cannot_search and searches.empty_in_a_row == searches.count:  # else its owner has patched it
        return it.failed("every search comes back empty", "its version and its store", on_faiss)
    if not sidecar.log.is_open:
        return it.unknown(f"the sidecar has no {_LOG} open, where failed searches are told")
    if searches.failed_at:
        actual = f"a search failed {case.ago(searches.failed_at)}, and later ones did not"
        return it.warned(actual, _LOG, _READ_THE_LOG)
    if searches.empty_in_a_row >= _TOO_MANY_EMPTY and (case.namespaces or case.blindness):
        fix = "Ask for a fact that it holds. If that is not found, the index or the embedder has changed."
        return it.warned(f"the last {searches.empty_in_a_row} searches found nothing", _LOG, fix)
    return it.passed(f"no failure in {counted(searches.count, 'search', 'searches')}", _LOG)
