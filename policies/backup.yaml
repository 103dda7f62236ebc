# The defaults. A policies/backup.yaml beside your inventory overrides them key by key.

# Which snapshots stay. The journal keeps text back to the oldest one.
keep:
  daily: 7   # days that keep their latest snapshot
  weekly: 2  # weeks that keep their latest snapshot

# A folder on the controller, relative to the inventory, that gets a copy after each window.
to: null
