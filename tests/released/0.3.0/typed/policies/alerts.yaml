interval: 45s
debounce: 500ms
remind: 2d
fast_writes: {ratio: 0.2, baseline: 30, recent: 4, peers: false}
token_cap: {quiet: 5h}
sidecar: {start_timeout: 4m, exits: 2, within: 2h}
backlog: {age: 20m}
recall: {failures: 4, within: 40m, probes: probes.yaml}
nothing_saved: {turns: 5, after: 3h}
memory_files: {percent: 90}
disk: {free_mb: 800}
overdue: 1w
cannot_check: 2h
deep_look: 2d
host_daily_budget: 1.5
daily_budget: 4
heartbeat: {watch: https://pulse.example/watch, digest: env:DIGEST_PULSE}
alertmanager: [https://alerts.example:9093]
overrides:
  bots:
    fast_writes: {ratio: 0.1}
    token_cap: {quiet: 1h}
    sidecar: {exits: 5}
    backlog: {age: 1h}
    recall: {failures: 9}
    nothing_saved: {turns: 2}
    memory_files: {percent: 70}
    disk: {free_mb: 100}
    overdue: 2d
    cannot_check: 3h
    deep_look: off
    host_daily_budget: 0.5
