"""What a runner is told as it starts. It reads this as its `Settings`."""

import os

from fleetmem.host.layout import BankFiles, Layout
from fleetmem.node.meter.server import Meter
from fleetmem.protocol.spec import HostSpec


def runner_config(spec: HostSpec, layout: Layout, meter: Meter) -> dict[str, object]:
    sidecar = spec.sidecar
    return {
        "node_pid": os.getpid(),
        "data_dir": str(BankFiles(spec.data_dir).folder),
        "home": str(layout.runner_home),
        "mode": sidecar.mode,
        "llm_model": sidecar.llm.model,
        "embedder_model": sidecar.embedder.model,
        "dims": sidecar.embedder.dims,
        "collection": sidecar.collection,
        "intentions": sidecar.intentions,
        "env": sidecar.env,
        "meter_url": meter.url,
        "meter_token": meter.token,
    }
