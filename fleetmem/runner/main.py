"""The runner's life: warm up, wait, open the bank, serve, close."""

import gc
import os
import socket
from pathlib import Path
from typing import NoReturn

from .channel import Channel, leave
from .errors import StartCheck, StartError
from .hy_memory import names
from .logs import describe, log, start_logging
from .settings import RunnerSettings
from .stores.choice import libraries_of, vector_store_class


def _isolate(settings: RunnerSettings) -> None:
    environment = settings.environment()
    os.environ.clear()
    os.environ.update(environment)
    os.umask(0o077)
    empty = Path(settings.home, "cwd")  # Chroma reads a .env in the working directory
    empty.mkdir(parents=True, exist_ok=True)
    os.chdir(empty)


def _run(channel: Channel, listener: socket.socket) -> None:
    settings = RunnerSettings.parse(channel.read_config())
    channel.follow(settings.node_pid)
    _isolate(settings)
    start_logging(settings.env.get("MEMORY_LOG_LEVEL"))
    gc.disable()  # imports make no garbage, and collecting during them costs a fifth of their time
    store = vector_store_class(settings.store)
    names.load(store, libraries_of(settings.store))

    # These import Hy-Memory's own dependencies, which `load` has just shown to be there.
    from . import activity, models
    from .attempts.registry import Attempts
    from .bank import Bank
    from .hy_memory import adaptations
    from .repair.run import BankRepair
    from .server import Server

    models.refuse_other_connections(settings.meter_url, settings.store.url if settings.store else None)
    models.route_model_calls(settings)
    activity.follow_background_work()
    store.watch()
    adaptations.adapt()
    gc.freeze()
    gc.enable()
    channel.say("warm")

    channel.wait_for_open()
    if settings.repair:
        counts = BankRepair(settings, settings.repair, lambda line: channel.say("progress", line=line)).run()
        channel.say("mended", **counts)
        return
    bank = Bank(settings)
    attempts = Attempts(bank)
    channel.say("serving")
    try:
        Server(bank, attempts).serve(listener, channel.stop_fd)
        attempts.close()
        bank.close()
    except Exception as error:  # noqa: BLE001
        log.exception("the runner failed (%s)", describe(error))
        leave(1)


def main(listen_fd: int) -> NoReturn:
    channel = Channel()
    try:
        _run(channel, socket.socket(fileno=listen_fd))
    except StartError as error:
        refusal = error
    except Exception as error:  # noqa: BLE001
        log.exception("the runner cannot start")
        refusal = StartError(StartCheck.SIDECAR, f"the runner cannot start ({describe(error)})")
    else:
        leave(0)
    channel.say("failed", check=refusal.check, message=str(refusal), graph_dims=refusal.graph_dims)
    leave(1)
