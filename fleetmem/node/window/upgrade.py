"""The window in which another Hy-Memory version first opens a bank, or fleetmem takes one over."""

from fleetmem.errors import FleetmemError
from fleetmem.node.supervisor.runner_process import RunnerRefusedError
from fleetmem.node.window.steps import Window
from fleetmem.protocol.report import Obstacle
from fleetmem.protocol.spec import Applied
from fleetmem.protocol.windows import Outcome, Step


async def upgrade(window: Window, applied: Applied) -> None:
    supervisor = window.parts.supervisor
    before = supervisor.applied
    await window.require_no_intruder()
    await supervisor.check_start()
    try:
        schemas = await _schemas(window)
        window.step(Step.PREPARE)
        await window.prepare(applied, migrate_graph=True)
        await window.copy_bank()
        await window.seal_snapshot()  # before the start this time, because opening the bank is the work
        window.step(Step.WORK)
        supervisor.configure(applied)
        await window.open()
        await window.verify()
        after = await _schemas(window)
        if schemas is not None and after is not None and after < schemas:
            raise FleetmemError(f"the graph had {schemas} schemas, and the new version sees {after}")
    except BaseException as error:
        failure = Obstacle(check="version", message=f"the bank could not be opened safely: {error}")
        supervisor.start_guard.upgrade_refusal = (
            error.obstacle if isinstance(error, RunnerRefusedError) else failure
        )
        supervisor.configure(before)
        if window.standby:
            await window.standby.kill("was no longer needed")
        raise
    # A crash between these two leaves the new spec on the old bank, which waits for the next `apply`.
    supervisor.adopt(applied)
    supervisor.start_guard.upgrade_refusal = None
    window.note(outcome=Outcome.DONE, work_done=True)


async def _schemas(window: Window) -> int | None:
    runner = window.parts.supervisor.runner
    graph = (await runner.facts()).graph if runner else None
    return sum(count.schemas for count in graph.schemas) if graph else None
