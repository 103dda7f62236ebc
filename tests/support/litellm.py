"""A real LiteLLM proxy on loopback, in front of model servers on loopback."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from uv import find_uv_bin

from tests.support.tools import built_once, run_installer
from tests.support.waiting import free_port, is_listening, wait_until

VERSION = "1.108.22"
MASTER_KEY = "sk-litellm-of-the-tests"
# LiteLLM fetches each of these lists at its start, unless it is told to use the one that it came with.
_BUNDLED = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


@dataclass(frozen=True)
class LiteLlm:
    url: str

    def in_front_of(self, model):
        """The inventory's `llm` or `embedder`, reached through the proxy."""
        return model | {"base_url": self.url, "api_key": "env:LITELLM_KEY"}


@contextmanager
def running_litellm(folder, *models):
    """Serves each of the `models`, which are given as an inventory gives them, under its own name."""
    folder.mkdir(parents=True, exist_ok=True)
    config, log, port = folder / "config.yaml", folder / "litellm.log", free_port()
    routes = [
        {
            "model_name": model["model"],
            "litellm_params": {
                "model": f"openai/{model['model']}",
                "api_base": model["base_url"],
                "api_key": "none",
            },
        }
        for model in models
    ]
    config.write_text(json.dumps({"model_list": routes, "litellm_settings": {"telemetry": False}}))
    env = {f"LITELLM_LOCAL_{name}": "True" for name in _BUNDLED}
    env |= {"HOME": str(folder), "HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1", "LITELLM_MASTER_KEY": MASTER_KEY}
    command = [_program(), "--config", config, "--host", "127.0.0.1", "--port", str(port)]
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
        ) as proxy,
    ):

        def listening():
            assert proxy.poll() is None, f"LiteLLM ended:\n{log.read_text()}"
            return is_listening(port)

        try:
            wait_until(listening, "LiteLLM to start", timeout=300)
            yield LiteLlm(f"http://127.0.0.1:{port}/v1")
        finally:
            proxy.kill()


def _program():
    def build(folder):
        uv, what = find_uv_bin(), f"LiteLLM {VERSION}"
        run_installer(what, uv, "venv", "--python", sys.executable, folder)
        run_installer(what, uv, "pip", "install", "-p", folder / "bin/python", f"litellm[proxy]=={VERSION}")

    return built_once(f"litellm-{VERSION}", build) / "bin/litellm"
