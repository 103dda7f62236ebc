"""The inventory that `init` writes: one agent on this machine."""

import json

_STARTER = """\
# Put in your gateway and models, then run `fleetmem validate`, `fleetmem plan` and `fleetmem apply`.
version: 1
user: {user}  # whose agents these are

sidecar:                          # for every host; a host's own `sidecar` is merged over it
  version: 2.0.6                  # of Hy-Memory
  mode: ultra                     # lite, pro or ultra; only ultra has the graph and digests
  redact: true                    # keys and tokens in a conversation become [redacted]
  llm:
    model: deepseek-v4-pro
    base_url: https://gateway.example/v1
    api_key: env:GATEWAY_API_KEY  # or vault:MOUNT/PATH#KEY, file:PATH, host-file:PATH, or none
    # headers: {{X-Title: homelab}}   # each value is plain text or a secret reference
    # proxy: http://proxy.example:3128
    # ca_file: gateway-ca.pem       # a private certificate authority, in a file beside this one
    # timeout: 10m                  # for one call
    # thinking: {{write: false, style: thinking}}  # or reasoning_effort, chat_template, reasoning
    # price: {{input: 0.50, output: 1.00}}         # per million tokens
  embedder:                       # base_url and api_key default to the llm's
    model: qwen3-embedding-8b
    dims: 4096                    # the embedder's real width; a bank keeps that of its first boot
    # price: {{input: 0.01}}

# replica:                        # a copy off each host, from which `fleetmem recover` undoes a dead disk
#   url: s3://bucket/fleet        # or a folder on the host, such as /mnt/nas/fleet
#   endpoint: http://nas.example:8333
#   access_key: env:S3_ACCESS_KEY
#   secret_key: env:S3_SECRET_KEY
#   passphrase: env:REPLICA_PASSPHRASE  # encrypts all that leaves the host

hosts:
  here:                           # this machine; another one takes `ssh: USER@HOST`
    supervisor: systemd           # or process, where there is no systemd
    # spend_limit: 2.00             # a day, in the money of `price`; beyond it, writes and digests wait
    # listen: [100.64.0.7]          # further addresses for the gate; there every request needs a token

profiles:                         # what fleetmem puts in the Hermes home of each agent that names one
  assistant:
    provider: fleetmem            # or hy-memory (on the same memories), runtime-memory, honcho or none
    # recall_characters: 4000       # the most that is recalled into one turn

agents:
  assistant:                      # its user_id is USER-assistant, and its agent_id assistant
    host: here
    # profile: assistant            # once Hermes is installed on its host
    # token: env:ASSISTANT_TOKEN    # its memories then need this token, which reaches nothing else
    # spend_limit: 0.50

# notify:                         # where alerts go: Apprise URLs, or secret references to them
#   - ntfy://ntfy.example/fleet?mode=private

# console:                        # `fleetmem ui` opens it on this machine, with none of these
#   currency: USD                 # the unit of your prices
#   listen: [100.64.0.2]          # a further address, for a phone; there every page needs a sign-in
#   password: env:CONSOLE_PASSWORD
"""


def starter_inventory(user: str) -> str:
    return _STARTER.format(user=json.dumps(user, ensure_ascii=False))
