"""Run by Hermes's Python: one process that serves several homes, as a gateway for all profiles does.

It reads a list of turns, each a home, a context and what is said, and prints what was recalled for each.
The environment is that of the first home throughout.
"""

import json
import os
import sys


def serve():
    turns = json.loads(os.environ["TURNS"])
    os.environ["HERMES_HOME"] = turns[0][0]

    from agent.memory_manager import MemoryManager
    from plugins.memory import load_memory_provider

    managers, recalled = {}, []
    for home, context, _ in turns:
        if (home, context) not in managers:
            manager = managers[home, context] = MemoryManager()
            manager.add_provider(load_memory_provider("fleetmem"))
            manager.initialize_all(f"session-{len(managers)}", hermes_home=home, agent_context=context)
    for home, context, said in turns:
        manager = managers[home, context]
        recalled.append(manager.prefetch_all(said))
        manager.sync_all(said, "Noted.")
        manager.flush_pending(30)
    for manager in managers.values():
        manager.shutdown_all()
    json.dump(recalled, sys.stdout)


if __name__ == "__main__":
    serve()
