"""Verdicts on where a stock sidecar's memories lie, and whether anyone can reach them."""

from collections import Counter, defaultdict

from fleetmem.audit.sidecar import TAKE_OVER, AuditedSidecar
from fleetmem.audit.survey import DEFAULT_AGENT, FoundCollection
from fleetmem.checks.verdict import Check
from fleetmem.protocol.spec import is_version_1
from fleetmem.wording import counted

_CENSUS = "the vector store's files"
_TOO_MANY_EMPTY = 20
_LOG = "hy_memory.log"
_READ_THE_LOG = f"Look for `failed` in {_LOG}: the line names the cause, in the store or the embedder."


def check_collection(case: AuditedSidecar) -> Check:
    name, wanted = case.settings.chroma_collection, case.wanted and case.wanted.chroma_collection
    it = case.about("collection", wanted or "every memory in the collection in use")
    restart = "Restart it with the MEMORY_COLLECTION_NAME, MEMORY_EMBEDDING_DIMS and embedder that made"
    if wanted and name and name != wanted:
        return it.failed(name, "the sidecar's settings", f"{restart} {wanted}.")
    if case.blindness:
        return it.unknown(case.blindness)
    here = {namespace.ids: namespace.memories for namespace in case.namespaces}
    others = [each for each in case.sidecar.census.collections if each.name != name and _size(each)]
    actual = f"{name} holds {counted(sum(here.values()), 'memory', 'memories')}"
    if not others:
        return it.passed(actual, _CENSUS)
    actual += "; out of its reach: " + ", ".join(f"{_size(each)} in {each.name}" for each in others)
    fix = f"{restart} {max(others, key=_size).name}."
    # A bank that was embedded anew keeps its old collection, but has at least as much in the new one.
    if any(old.memories > here.get(old.ids, 0) for each in others for old in each.namespaces):
        return it.failed(actual, _CENSUS, fix)
    return it.warned(actual, _CENSUS, f"Nothing, if those were copied over. Else: {fix}")


def check_dims(case: AuditedSidecar) -> Check:
    sidecar, pipeline = case.sidecar, case.sidecar.pipeline
    embedded_since_start = (pipeline.embedded_at or 0) >= sidecar.started_at
    configured = {
        "the inventory": case.wanted.embedder.dims if case.wanted else None,
        "configured": case.settings.dims,
    }
    real = {
        "the embedder's last answer": pipeline.embedded_dims if embedded_since_start else None,
        "the collection": case.collection.dims if case.collection else None,
        "the graph": sidecar.graph_dims,
    }
    widths = {place: dims for place, dims in (configured | real).items() if dims}
    it = case.about("dims", "one width everywhere")
    evidence = f"the sidecar's settings, the pipeline log, {_CENSUS} and the catalog in kuzu_db"
    if len(set(widths.values())) > 1:
        actual = ", ".join(f"{place}: {dims}" for place, dims in widths.items())
        if not case.wanted and len({dims for dims in real.values() if dims}) == 1 and not sidecar.graph_dims:
            return it.warned(actual, evidence, "It works, but a graph made now would have the wrong width.")
        if sidecar.graph_dims and len({dims for place, dims in widths.items() if place != "the graph"}) == 1:
            actual += "; digests cost tokens and store nothing"
            fix = f"Go back to the graph's width, or {TAKE_OVER} and `fleetmem repair graph`."
            return it.failed(actual, evidence, fix)
        fix = f"Go back to the bank's first embedder, or {TAKE_OVER} and `fleetmem repair embeddings`."
        return it.failed(actual, evidence, fix)
    if case.blindness:
        return it.unknown(case.blindness)
    if case.settings.mode.value == "ultra" and sidecar.graph_dims is None:
        return it.unknown(f"the width of the {case.settings.graph_store} graph cannot be read")
    return it.passed(str(case.settings.dims), "they agree: " + ", ".join(widths))


def check_graph(case: AuditedSidecar) -> Check:
    sidecar, settings = case.sidecar, case.settings
    it = case.about("graph", "open, and fit for this version")
    if settings.mode.value != "ultra" and not sidecar.graph_open:
        if settings.mode.value is None:
            return it.unknown(settings.mode.evidence)
        return it.passed(f"none in {settings.mode.value} mode", settings.mode.evidence)
    if settings.graph_store != "kuzu":
        return it.unknown(f"the graph is in {settings.graph_store}, which fleetmem cannot see into")
    if not sidecar.graph_open:
        actual = "the sidecar does not have kuzu_db open"
        return it.failed(actual, "its open files", "Read its log, and restart it.")
    if (sidecar.log.old_graph_at or 0) >= sidecar.started_at - 1:
        actual = "made by 1.x and never migrated, so searches find no schema"
        evidence = "the log: Cannot find property source"
        return it.failed(actual, evidence, f"Go back to 1.2.21, or {TAKE_OVER}.")
    return it.passed("open in the sidecar", "its open files and its log")


def check_namespace(case: AuditedSidecar) -> Check:
    it = case.about("namespace", "every memory where an agent looks")
    if case.blindness:
        return it.unknown(case.blindness)
    unread = [each for each in case.namespaces if each.ids not in case.readers]
    if strays := [each for each in unread if each.agent_id in (DEFAULT_AGENT, "")]:
        actual = ", ".join(f"{each.memories or each.raw} in {each.label}" for each in strays)
        fix = f"Send agent_id with every write. To move these, {TAKE_OVER} and `fleetmem repair namespace`."
        return it.failed(f"written without an agent id: {actual}", _CENSUS, fix)
    if unread and case.agents is not None:
        actual = "no agent of the inventory has " + ", ".join(each.label for each in unread)
        fix = "Add an agent with those ids, or correct the client that writes them."
        return it.warned(actual, _CENSUS, fix)
    sizes = ", ".join(f"{each.memories or each.raw} in {each.label}" for each in case.namespaces)
    return it.passed(sizes or "no memories yet", _CENSUS)


def check_isolation(case: AuditedSidecar) -> Check:
    it = case.about("isolation", "each agent has a user id of its own")
    claims = Counter((profile.user_id, profile.agent_id) for profile in case.profiles if profile.user_id)
    twins = [each.name for each in case.profiles if claims[each.user_id or "", each.agent_id] > 1]
    if twins:
        actual = f"the profiles {', '.join(twins)} have the same ids, and so one memory"
        fix = "Give each its own HY_MEMORY_USER_ID and HY_MEMORY_AGENT_ID."
        return it.failed(actual, "their .env files", fix)
    shared = [profile.home for profile in case.profiles if profile.multiplexes]
    if len(case.profiles) > 1 and shared:
        actual = "one gateway serves several profiles, and all use the ids of the first to speak"
        return it.failed(actual, f"{shared[0]}/config.yaml", "Set gateway.multiplex_profiles to false.")
    agents = defaultdict(list)
    for user_id, agent_id in sorted(case.readers | {each.ids for each in case.namespaces}):
        if agent_id != DEFAULT_AGENT:
            agents[user_id].append(agent_id)
    sharing = [f"{', '.join(ids)} share the user id {user}" for user, ids in agents.items() if len(ids) > 1]
    if sharing:
        is_old = is_version_1(case.sidecar.version)
        harm = "they see each other's schemas" + ("" if is_old else ", and overwrite each other's facts")
        return it.warned(f"{'; '.join(sharing)}: {harm}", _CENSUS, "Give each agent its own user id.")
    return it.unknown(case.blindness) if case.blindness else it.passed("no user id is shared", _CENSUS)


def _size(collection: FoundCollection) -> int:
    return sum(namespace.memories for namespace in collection.namespaces)


def check_index(case: AuditedSidecar) -> Check:
    """A stock sidecar answers a failed search with an empty list, so the verdict rests on its log."""
    sidecar, searches = case.sidecar, case.sidecar.log.searches
    it = case.about("index", "searches find what is stored")
    cannot_search = case.settings.vector_store == "faiss" and sidecar.version == "1.2.21"
    on_faiss = "Hy-Memory 1.2.21 cannot search a FAISS store. Move to 2.0.6, or let fleetmem run it."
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
