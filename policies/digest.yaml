# The defaults. A policies/digest.yaml beside your inventory overrides them key by key.

# When a round of windows starts: five cron fields in quotes, or a time of day such as 03:00.
schedule: "0 3 * * *"

# The zone that the schedule is read in, such as Europe/Berlin. null is the controller's.
timezone: null

# How many windows may be open at once in the fleet.
parallel: 1

# How long one host's digest may take.
timeout: 30m

# How late a missed round may still start.
catch_up: 3h

# Another schedule, timezone or catch_up for a host or a group, such as {pi: {schedule: "0 4 * * 0"}}.
overrides: {}
