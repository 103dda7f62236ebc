"""A healthy year: the real controller over simulated nodes and a simulated clock, with restarts."""

import random
import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from apscheduler.triggers.cron import CronTrigger

from benchmarks.figures import Figure
from fleetmem.protocol.events import Usage, Work
from tests.support.simulation import START, Simulation

ZONE = "Europe/Berlin"
# The hour that is skipped and repeated, the night after the change, and the default.
SCHEDULES = {"gap": "30 2 * * *", "midnight": "30 0 * * *", "usual": "0 3 * * *"}
PASSES_A_DAY = 12


def run():
    rng, sizes, notices, restarts = random.Random(0), {}, [], 0
    digest = {"timezone": ZONE, "overrides": {host: {"schedule": cron} for host, cron in SCHEDULES.items()}}
    with tempfile.TemporaryDirectory() as folder:
        sim = Simulation(Path(folder), tuple(SCHEDULES), digest=digest, alerts={"daily_budget": 5})
        for day in range(1, 366):
            for _ in range(PASSES_A_DAY):
                for node in sim.nodes.values():
                    node.writes(rng.uniform(13, 30), work=rng.choice([Work.RECONCILED, Work.EXTRACTED]))
                    node.usage = [
                        *node.usage[-200:],
                        Usage(hour=sim.now, agent="ops", stage="extract", cost=0.01),
                    ]
                notices += sim.passes(1, every=86400 / PASSES_A_DAY)
                if rng.random() < 0.01:
                    sim.restart()
                    restarts += 1
            if day in (60, 365):
                sizes[day] = _sizes(sim.state.path, Path(folder, f"packed-{day}"))
        sim.close()

    yield Figure(f"a year in {ZONE}", f"{PASSES_A_DAY} passes a day, {restarts} restarts, both clock changes")
    for host, cron in SCHEDULES.items():
        digests = sim.nodes[host].digests
        result = f"{digests}; APScheduler's own cron trigger, {_apscheduler_runs(cron)}"
        yield Figure(f'digests at "{cron}"', result, "365", digests == 365)
    looks = [node.deep_looks for node in sim.nodes.values()]
    yield Figure(
        "deep looks at a host",
        f"{min(looks)} to {max(looks)}",
        "360 to 365",
        min(looks) >= 360 and max(looks) <= 365,
    )
    yield Figure("alerts", str(len(notices)), "0", not notices)
    (file_then, then), (file_now, now) = sizes.values()
    result = f"{then} to {now} KiB, in a file of {file_then} to {file_now} KiB"
    yield Figure("state, from day 60 to day 365", result, "no growth", now <= then)


def _sizes(file, packed):
    """In KiB: of the file, and of what it holds. As rows come and go, SQLite leaves a few pages part empty."""
    with closing(sqlite3.connect(file)) as db:
        db.execute("VACUUM INTO ?", (str(packed),))
    return file.stat().st_size // 1024, packed.stat().st_size // 1024


def _apscheduler_runs(cron):
    trigger, runs = CronTrigger.from_crontab(cron, timezone=ZONE), 0
    now, previous = datetime.fromtimestamp(START, ZoneInfo(ZONE)), None
    while (
        previous := trigger.get_next_fire_time(previous, now)
    ).timestamp() < START + 365 * 86400 and runs < 999:
        now, runs = datetime.fromtimestamp(previous.timestamp() + 1, ZoneInfo(ZONE)), runs + 1
    return runs
