# With approle.yaml and policies/, this uses every key of the release.
version: 1
user: sam
x-gateway: &gateway https://gateway.example/v1
vault:
  address: https://vault.example:8200
  token: file:token
  ca_file: ca.pem
  namespace: home
replica:
  url: s3://backups/fleet
  endpoint: http://nas.example:8333
  region: home
  access_key: vault:secret/fleet/s3#id
  secret_key: vault:secret/fleet/s3#key
  passphrase: vault:secret/fleet/s3#passphrase
console: {password: env:CONSOLE_PASSWORD, listen: [127.0.0.2], url: https://fleet.example, currency: EUR}
sidecar:
  version: 2.0.6
  mode: ultra
  redact: true
  store: {kind: qdrant, url: "https://qdrant.example:6333", api_key: env:STORE_KEY}
  llm:
    model: chat
    base_url: *gateway
    api_key: vault:secret/fleet/gateway#api_key
    min_output_tokens: 12000
    max_output_tokens: 24000
    thinking: {write: false, digest: true, style: reasoning_effort}
    headers: {x-bf-vk: "vault:secret/fleet/gateway#virtual_key", X-Title: homelab}
    proxy: http://proxy.example:3128
    ca_file: gateway-ca.pem
    timeout: 10m
    price: {input: 0.50, output: 1.00}
  embedder:
    model: embedder
    dims: 1024
    base_url: https://embedder.example/v1
    api_key: none
    headers: {X-Title: vectors}
    proxy: http://proxy.example:3129
    ca_file: gateway-ca.pem
    timeout: 2m
    price: {input: 0.01}
  collection: memories
  recall: {intentions: 5}
  env: {MEMORY_LANGUAGE: en}
hosts:
  atlas: {ssh: sam@atlas.example, groups: [bots], shared_user: true, listen: [100.64.0.7], spend_limit: 2.00}
  pi:
    ssh: ssh://pi@pi.example:2222
    replica: {url: /mnt/nas/fleet}
    sidecar:
      version: 1.2.21
      mode: pro
      llm: {api_key: "host-file:~/key"}
      env: {MEMORY_LANGUAGE: null}
      store: {kind: faiss}
  here:
    supervisor: process
    root: /srv/fleetmem
    port: 19600
    data_dir: ~/.hy_memory
    python: /opt/hy/bin/python
    replica: none
    sidecar: {mode: lite, collection: notes}
  legacy: {ssh: legacy.example, managed: false, sidecar: {collection: legacy}}
  desk: {ssh: desk.example, sidecar: none}
profiles:
  assistant:
    hermes: ~/.hermes/hermes-agent/venv/bin/hermes
    provider: hy-memory
    model: {name: chat, base_url: *gateway, api_key: env:AGENT_KEY}
    memory_char_limit: 2200
    user_char_limit: 1400
    nudge_interval: 4
    archive: auto
    archive_delay: 5m
    wiki:
      path: ~/vault
      domains: [home, work]
      server: [mcp-server-filesystem]
      health: "06:15"
      curator: 30 4 * * 6
      digest: off
      stale_days: 60
    write_turn_window: 2
    soul: souls/assistant.md
    skills: [~/skills]
    mcp_servers:
      notes:
        command: notes-server
        args: [--stdio]
        env: {NOTES_FOLDER: /srv/notes}
        secrets: {NOTES_TOKEN: env:NOTES_TOKEN}
        tools: [search]
      remote: {url: https://mcp.example/mcp}
    secrets: {TELEGRAM_BOT_TOKEN: env:BOT_TOKEN}
    config: {display: {skin: "off", compact: true, width: 80}}
  coder:
    provider: runtime-memory
    runtime_memory:
      store: ~/coder.db
      extract: {model: extractor, api_key: env:EXTRACT_KEY, base_url: https://extract.example}
  companion:
    provider: honcho
    honcho: {base_url: https://honcho.example, api_key: env:HONCHO_KEY, workspace: family}
  plain: {provider: none}
  own: {provider: fleetmem, recall_characters: 3000}
agents:
  ops: {host: atlas, profile: assistant}
  main: {host: atlas, profile: assistant, user_id: sam-ops, agent_id: hermes, home: ~/.hermes}
  scripts: {host: pi, wait_for_store: true, client: openclaw}
  scout: {host: atlas, profile: own, token: env:SCOUT_TOKEN, spend_limit: 0.50}
  coder: {host: desk, profile: coder}
  companion: {host: desk, profile: companion}
  plain: {host: desk, profile: plain}
notify:
  - ntfy://ntfy.example/fleet?mode=private
  - env:PAGER_URL
