name: fleetmem
description: Long-term memory through the gate of a fleetmem host.
kind: exclusive
