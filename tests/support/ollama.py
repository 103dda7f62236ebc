"""A real Ollama on loopback, with real models from Hugging Face, which Ollama converts itself."""

import hashlib
import json
import os
import re
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests

from tests.support.tools import built_once, conda_environment, hy_python, run_installer
from tests.support.waiting import free_port, is_listening, wait_until

VERSION = "0.24.0"


@dataclass(frozen=True)
class Model:
    name: str
    repository: str
    first_layer_only: bool = False


MINILM = Model("all-minilm", "sentence-transformers/all-MiniLM-L6-v2")
SMOLLM = Model("smollm2-135m", "HuggingFaceTB/SmolLM2-135M-Instruct")
# Its words are noise. It counts and cuts a prompt as the whole model does, with one of its thirty layers.
SMOLLM_FIRST_LAYER = Model("smollm2-first-layer", SMOLLM.repository, first_layer_only=True)
DIMS = 384

_DOWNLOAD = """
import sys, huggingface_hub
files = ["*config.json", "modules.json", "special_tokens_map.json", "tokenizer.json", "model.safetensors"]
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=files)
"""


class Ollama:
    """`folder` is its HOME, and holds its models and its log."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.address = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.address}/v1"
        self.log = self.folder / "ollama.log"
        self._process = None

    @property
    def embedder(self):
        """The inventory's `sidecar.embedder`."""
        return {"model": MINILM.name, "dims": DIMS, "base_url": self.url, "api_key": "none"}

    @property
    def llm(self):
        """The inventory's `sidecar.llm`."""
        return {"model": SMOLLM.name, "base_url": self.url, "api_key": "none"}

    def post(self, route, **request):
        with requests.Session() as session:
            session.trust_env = False  # a proxy cannot reach this machine's loopback
            return session.post(self.address + route, timeout=900, **request)

    def statuses(self, route):
        """Those of all its answers on this route, oldest first."""
        return [int(code) for code in re.findall(rf'\| (\d\d\d) \|.*"{route}"', self.log.read_text())]

    def cut_prompts(self):
        """How many it has cut to its context, by its own log."""
        return self.log.read_text().count("truncating input prompt")

    def start(self, context=8192):
        """Starts it, or starts it again on the same port. `context` is in tokens."""
        self.stop()
        program = conda_environment(f"ollama-{VERSION}", f"ollama={VERSION}=cpu*") / "bin/ollama"
        env = {
            "HOME": str(self.folder),
            "OLLAMA_MODELS": str(self.folder / "models"),
            "OLLAMA_HOST": self.address,
            "OLLAMA_CONTEXT_LENGTH": str(context),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_KEEP_ALIVE": "-1",
            "OLLAMA_FLASH_ATTENTION": "0",  # on a CPU it reads a long prompt three times more slowly
        }
        with self.log.open("a") as output:
            self._process = subprocess.Popen(
                [program, "serve"],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=0,  # each loaded model is a child, which must end with it
            )

        def listening():
            assert self._process.poll() is None, f"Ollama ended:\n{self.log.read_text()}"
            return is_listening(self.port)

        wait_until(listening, "Ollama to start")

    def stop(self):
        if self._process is not None and self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def add(self, model):
        """Links the converted model's files into this server's folder."""
        store = built_once(f"ollama-{VERSION}-{model.name}", lambda folder: _convert(model, folder))
        for file in (store / "models").rglob("*"):
            link = self.folder / file.relative_to(store)
            if file.is_file() and not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)


@contextmanager
def running_ollama(folder, *models, context=8192):
    server = Ollama(folder)
    server.folder.mkdir(parents=True, exist_ok=True)
    for model in models:
        server.add(model)
    try:
        server.start(context)
        yield server
    finally:
        server.stop()


def _convert(model, folder):
    """Through the API, since `ollama create` does not send the files of a model's subfolders."""
    with running_ollama(folder) as server, tempfile.TemporaryDirectory() as download:
        env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": f"{download}/.cache"}
        python = hy_python("2.0.6")  # Hy-Memory brings Hugging Face's client along
        run_installer(model.repository, python, "-Ic", _DOWNLOAD, model.repository, download, env=env)
        if model.first_layer_only:
            _keep_first_layer(Path(download))
        files = {
            name: _upload(server, file)
            for file in Path(download).rglob("*")
            if file.is_file() and not (name := str(file.relative_to(download))).startswith(".")
        }
        # Tests run side by side, and threads that wait for each other's core are far slower than one.
        request = {"model": model.name, "files": files, "parameters": {"num_thread": 1}, "stream": False}
        reply = server.post("/api/create", json=request)
        assert reply.json() == {"status": "success"}, reply.text
    for digest in files.values():
        (folder / "models/blobs" / digest.replace(":", "-")).unlink(missing_ok=True)


def _keep_first_layer(download):
    """A safetensors file opens with the length of its table of tensors, and then that table, as JSON."""
    config = download / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 1}))
    with (download / "model.safetensors").open("r+b") as weights:
        length = int.from_bytes(weights.read(8), "little")
        table = json.loads(weights.read(length))
        kept = {name: place for name, place in table.items() if not re.search(r"\.layers\.[1-9]", name)}
        weights.seek(8)
        weights.write(json.dumps(kept).encode().ljust(length))


def _upload(server, file):
    with file.open("rb") as content:
        digest = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}"
        content.seek(0)
        server.post(f"/api/blobs/{digest}", data=content).raise_for_status()
    return digest


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """With the embedder alone."""
    with running_ollama(tmp_path_factory.mktemp("ollama"), MINILM) as server:
        yield server
