# The other way to log in to Vault.
version: 1
user: sam
vault:
  approle: {role_id: env:ROLE_ID, secret_id: file:secret-id, mount: fleet}
hosts:
  pi: {ssh: pi.example, groups: [bots], sidecar: none}
