# Alerting rules over fleetmem's /metrics. The scrape job must be named fleetmem.
# The first group watches the controller, and suits everyone. The second is for those who let Prometheus
# alert in place of `notify` and `alertmanager`; beside either, it would say everything twice.
groups:
  - name: fleetmem-controller
    rules:
      - alert: FleetmemControllerDown
        expr: up{job="fleetmem"} == 0 or absent(up{job="fleetmem"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Nothing watches the fleet. Start `fleetmem run`."}
      - alert: FleetmemControllerStalled
        expr: time() - fleetmem_last_pass_timestamp_seconds > 3 * fleetmem_watch_interval_seconds + 60
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The controller answers, but finishes no pass. See its log."}
      - alert: FleetmemMessagesUndelivered
        expr: fleetmem_undelivered_messages > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A notifier takes no messages. Run `fleetmem alerts test`."}

  - name: fleetmem-hosts
    rules:
      - alert: FleetmemHostDown
        expr: fleetmem_host_state{state="unreachable"} == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.host }} does not answer."}
      - alert: FleetmemSidecarDown
        expr: sum by (host) (fleetmem_host_state{state=~"down|lost|blocked|restarting|starting|waiting_for_secrets"}) > 0
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "No runner serves on {{ $labels.host }}. See `fleetmem status`."}
      - alert: FleetmemGatewayDown
        expr: fleetmem_gateway_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.host }} cannot use the model gateway. Writes wait in the journal."}
      - alert: FleetmemDrift
        expr: fleetmem_checks{status="fail", check!~"sidecar|token_cap|digest"} > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.check }} check fails on {{ $labels.host }}. Run `fleetmem verify`."}
      - alert: FleetmemExtractionDoubtful
        expr: fleetmem_checks{status="warn", check="extraction"} > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The model extracts badly on {{ $labels.host }}. Run `fleetmem verify`."}
      - alert: FleetmemCannotCheck
        expr: >-
          fleetmem_checks{status="unknown"} > 0
          and on (host) fleetmem_host_state{state=~"serving|unmanaged"} == 1
          unless on (host) fleetmem_gateway_up == 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.check }} check cannot look on {{ $labels.host }}. Run `fleetmem verify`."}
      # 32 hours suits a daily deep look. A host on which it is off has no such series.
      - alert: FleetmemDeepLookOverdue
        expr: time() - fleetmem_last_deep_look_timestamp_seconds > 32 * 3600 unless fleetmem_host_paused == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} has missed its deep look. Run `fleetmem verify --deep`."}
      - alert: FleetmemSpendLimitReached
        expr: fleetmem_spend_limit_reached > 0
        labels: {severity: warning}
        annotations: {summary: "Writes on {{ $labels.host }} wait for a spend limit. See `fleetmem cost`."}
      - alert: FleetmemWritesTooFast
        expr: fleetmem_writes_too_fast == 1
        labels: {severity: critical}
        annotations: {summary: "Another model may be answering {{ $labels.host }}. Run `fleetmem verify --deep`."}
      - alert: FleetmemTokenCapHit
        expr: sum by (host) (increase(fleetmem_cap_hits_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "The model ran out of output tokens on {{ $labels.host }}. See `fleetmem alerts`."}
      - alert: FleetmemWritesBacklog
        expr: >-
          fleetmem_oldest_queued_write_age_seconds > 900 and delta(fleetmem_queued_writes[10m]) >= 0
          unless fleetmem_spend_limit_reached > 0
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "Writes pile up on {{ $labels.host }}. See `fleetmem writes list`."}
      - alert: FleetmemWriteParked
        expr: fleetmem_parked_writes > 0
        labels: {severity: warning}
        annotations: {summary: "A write is parked on {{ $labels.host }}. See `fleetmem writes list`."}
      - alert: FleetmemRecallFailing
        expr: increase(fleetmem_recall_degraded_total[30m]) >= 3
        labels: {severity: critical}
        annotations: {summary: "Searches are answered by words alone on {{ $labels.host }}. See `fleetmem logs`."}
      # 32 hours suits a nightly schedule.
      - alert: FleetmemDigestOverdue
        expr: >-
          time() - fleetmem_last_good_digest_timestamp_seconds > 32 * 3600
          unless fleetmem_host_paused == 1 unless fleetmem_spend_limit_reached > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} has missed its digest. See `fleetmem history`."}
      - alert: FleetmemBackupOverdue
        expr: time() - fleetmem_last_snapshot_timestamp_seconds > 32 * 3600 unless fleetmem_host_paused == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.host }} has missed its snapshot. Run `fleetmem backup`."}
      - alert: FleetmemDiskLow
        expr: fleetmem_disk_free_bytes < 500e6
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.host }} is nearly full."}
