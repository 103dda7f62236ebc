schedule: "30 2 * * 1-5"
timezone: Europe/Berlin
catch_up: 2h
parallel: 2
timeout: 1h30m
overrides:
  pi: {schedule: 4:15, timezone: UTC, catch_up: 0}
