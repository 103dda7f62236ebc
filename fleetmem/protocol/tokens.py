"""What an agent's token must be like. The controller refuses a bad one, and so does the node."""

import re
from collections.abc import Mapping

_USABLE = re.compile(r"[A-Za-z0-9._~+/=-]{16,512}")
ONLY_ITS_HASH = "moved"  # in the place of a reference, for an agent that has left: its token is read no more


def token_problems(tokens: Mapping[str, str]) -> dict[str, str]:
    """Both are by agent. No problem quotes a token."""
    problems = {}
    for agent, token in tokens.items():
        if not _USABLE.fullmatch(token):
            problems[agent] = (
                f"the token of {agent} is not 16 to 512 letters, digits and marks of -._~+/=. "
                "Make one with `openssl rand -hex 32`"
            )
        elif twin := next((other for other in tokens if other != agent and tokens[other] == token), None):
            problems[agent] = f"{agent} has the same token as {twin}. Give each its own"
    return problems
