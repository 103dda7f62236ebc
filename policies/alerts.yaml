# The defaults. A policies/alerts.yaml beside your inventory overrides them key by key.

# How often the controller looks at the fleet.
interval: 30s

# A sidecar that has lost its models still reports success. The only sign is that writes get faster.
fast_writes:
  ratio: 0.25   # too fast is under this share of the usual time
  baseline: 20  # writes that must be known before there is a usual time
  recent: 5     # how many of the latest writes are compared with it
