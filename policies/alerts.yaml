# The defaults. A policies/alerts.yaml beside your inventory overrides them key by key.

# How often the controller looks at the fleet.
interval: 30s

# How long a fault must last before it fires, or be gone before it resolves. null is a third of the interval.
debounce: null

# How often a firing alert is sent again.
remind: 24h

# A sidecar that has lost its models still reports success. The only sign is that writes get faster.
fast_writes:
  ratio: 0.25   # too fast is under this share of the usual time
  baseline: 20  # writes that must be known before there is a usual time
  recent: 5     # how many of the latest writes are compared with it
  peers: true   # also compare with the other hosts that use the same models

token_cap:
  quiet: 6h     # token_cap_hit resolves after this long without a hit

sidecar:
  start_timeout: 3m  # sidecar_down fires when a runner takes longer than this to start,
  exits: 3           # or dies this often
  within: 1h         # in this time, although it comes back

backlog:
  age: 15m      # writes_backlog fires when the oldest write has waited this long, and the queue is not shrinking

recall:
  failures: 3   # recall_failing fires when a runner that serves leaves this many searches unanswered
  within: 30m   # in this time
  probes: null  # it also fires when a question of this suite fails, which is put daily: probes.yaml, say

nothing_saved:
  turns: 3      # nothing_saved fires when this many of an agent's latest turns have not reached its memory,
  after: 1h     # or one has not for this long

memory_files:
  percent: 80   # memory_nearly_full fires when an agent's MEMORY.md or USER.md is this full

disk:
  free_mb: 500  # disk_low fires when less is free than this, plus twice the size of the bank

# How long after a scheduled round digest_overdue and backup_overdue fire, if there was none.
overdue: 8h

# How long a check may stay unknown before cannot_check fires, unless another alert explains it.
cannot_check: 1h

# How often the controller looks at what only `verify --deep` can see. A look costs a few model calls. Or: off
deep_look: 1d

# What the fleet, and what any one host, may spend in a day, in the money of sidecar.llm.price.
daily_budget: null
host_daily_budget: null

# For a service such as healthchecks.io. Each is a URL, or a secret reference to one.
heartbeat:
  watch: null   # pinged after each whole good pass
  digest: null  # pinged at URL/start when a scheduled round starts, then at URL or URL/fail

# Alertmanagers that also get the alerts, such as [http://localhost:9093].
alertmanager: []

# Other thresholds for a host or a group, such as {pi: {backlog: {age: 1h}}}.
overrides: {}
