"""A healthy year: the real controller over simulated nodes and a simulated clock, with restarts."""

import random
import tempfile
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from apscheduler.triggers.cron import CronTrigger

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
            sizes[day] = sim.state.path.stat().st_size
        sim.close()

    print(f"A simulated year in {ZONE}: {PASSES_A_DAY} passes a day, {restarts} restarts, both clock changes")
    for host, cron in SCHEDULES.items():
        digests, baseline = sim.nodes[host].digests, _apscheduler_runs(cron)
        print(f'  digests at "{cron}": {digests} (target 365; APScheduler\'s own cron trigger: {baseline})')
    print(f"  alerts: {len(notices)} (target 0)")
    print(
        f"  state after 365 days: {sizes[365] // 1024} KiB (target: no growth; after 60: {sizes[60] // 1024} KiB)"
    )


def _apscheduler_runs(cron):
    trigger, runs = CronTrigger.from_crontab(cron, timezone=ZONE), 0
    now, previous = datetime.fromtimestamp(START, ZoneInfo(ZONE)), None
    while (
        previous := trigger.get_next_fire_time(previous, now)
    ).timestamp() < START + 365 * 86400 and runs < 999:
        now, runs = datetime.fromtimestamp(previous.timestamp() + 1, ZoneInfo(ZONE)), runs + 1
    return runs


if __name__ == "__main__":
    run()
