# An example fleet: five agents on three machines. Check it with `fleetmem validate`.
# docs/inventory.md lists every key, and `fleetmem init` writes a smaller file to start from.
version: 1
user: me                          # whose agents these are

vault:                            # optional; else VAULT_ADDR, VAULT_TOKEN and the other usual variables
  address: https://vault.example:8200
  approle:
    role_id: env:FLEET_ROLE_ID
    secret_id: file:~/.config/fleetmem/secret-id

sidecar:                          # for every host; a host's own `sidecar` is merged over it, key by key
  version: 2.0.6
  mode: ultra                     # lite, pro or ultra; only ultra has the graph and digests
  redact: true                    # keys and tokens in a conversation become [redacted]
  llm:
    model: deepseek-v4-pro
    base_url: https://gateway.example/v1
    api_key: vault:secret/fleet/gateway#api_key   # always a reference, never the key
    thinking: {write: false, digest: true}
    price: {input: 0.50, output: 1.00}            # per million tokens
  embedder:                       # base_url and api_key default to the llm's
    model: qwen3-embedding-8b
    dims: 4096                    # a bank keeps the width of its first boot

hosts:                            # one host is one sidecar
  atlas:
    ssh: me@atlas.example         # reached with your own ssh, keys and config
    groups: [bots]                # further names for --limit
  pi:
    ssh: pi
    groups: [bots]
    sidecar: {mode: pro}
  here:                           # no `ssh`: this machine
    supervisor: process           # or systemd, the default
    data_dir: ~/.hy_memory        # a bank that already exists

profiles:                         # what a Hermes profile holds
  assistant:
    model:
      name: deepseek-v4-pro
      base_url: https://gateway.example/v1
      api_key: vault:secret/fleet/agents#api_key
    memory_char_limit: 2200
    archive: review               # evicted entries wait for `fleetmem archive promote`; or auto, or off

agents:
  ops: {host: atlas, profile: assistant}       # agent_id ops, user_id me-ops, home ~/.hermes/profiles/ops
  research: {host: atlas, profile: assistant}
  household: {host: pi, profile: assistant}
  scripts: {host: pi}                          # no profile: only a namespace, for any other client
  main:                                        # an agent that already has memories keeps its ids
    host: here
    profile: assistant
    user_id: me
    agent_id: hermes
    home: ~/.hermes

notify:                           # Apprise URLs; one that holds a credential is given as a reference
  - ntfy://ntfy.example/fleet?mode=private
