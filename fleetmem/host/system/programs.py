"""Runs a program on the host, and turns its failure into a sentence."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from fleetmem.host.call import HostError

# The operator's shell may hold a Vault token or keys, so the node gets only these.
SETTINGS = ("TZ", "SSL_CERT_FILE", "SSL_CERT_DIR")  # a unit keeps these too
_INHERITED = ("HOME", "PATH", "LANG", *SETTINGS)


def bare_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def run(
    what: str,
    command: Sequence[object],
    timeout: float,
    stdin: str = "",
    environment: Mapping[str, str] | None = None,
    as_owner_of: os.stat_result | None = None,
) -> str:
    """Returns its output. `what` completes "could not ..."."""
    other = as_owner_of if as_owner_of and as_owner_of.st_uid != os.getuid() else None
    try:
        done = subprocess.run(
            [str(word) for word in command],
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            env=environment,
            cwd="/",
            user=other and other.st_uid,
            group=other and other.st_gid,
            extra_groups=other and [],
        )
    except subprocess.TimeoutExpired:
        raise HostError(f"could not {what} within {timeout:.0f} s.") from None
    except OSError as error:
        raise HostError(f"could not {what}: {error}") from error
    if done.returncode:
        last_lines = "\n  ".join(done.stderr.strip().splitlines()[-6:])
        raise HostError(f"could not {what} (status {done.returncode}):\n  {last_lines}")
    return done.stdout
