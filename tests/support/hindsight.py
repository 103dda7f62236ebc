"""The real Hindsight server on a PostgreSQL of its own. Its models are scripted, and it reaches nothing else."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from uv import find_uv_bin

from tests.support.hermes import offline
from tests.support.other_stores import serving_http
from tests.support.tools import built_once, conda_environment, run_installer
from tests.support.waiting import free_port, is_listening, wait_until

HINDSIGHT, POSTGRESQL, PGVECTOR = "1.2.0", "18.6", "0.8.1"
OPENAI = "2.54.0"  # Hindsight allows newer ones, which refuse the timeout that it gives them


class Hindsight:
    def __init__(self, url, extracted):
        self.bank = f"{url}/v1/default/banks/hermes"
        self._extracted = extracted

    def retain(self, facts, tags, at):
        """A conversation in which its model finds these facts: each has `what`, and may have `when` and so on."""
        self._extracted[:] = [{"fact_type": "world", "entities": []} | fact for fact in facts]
        item = {"content": f"What {tags} said at {at}.", "tags": tags, "timestamp": at}
        self._call("memories", {"items": [item]})

    def listing(self, query=""):
        return self._call(f"memories/list?{query}")

    def _call(self, route, body=None):
        request = urllib.request.Request(
            f"{self.bank}/{route}", body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300) as reply:
            return json.load(reply)


@contextlib.contextmanager
def running_hindsight(folder, embedder_url, key):
    program, port, extracted = _program(), free_port(), []
    with _postgresql(folder / "postgresql.log") as database_url, _chat_model(extracted) as model_url:
        settings = {
            "DATABASE_URL": database_url,
            "LLM_PROVIDER": "openai",
            "LLM_BASE_URL": model_url,
            "LLM_MODEL": "scripted",
            "LLM_API_KEY": key,
            "ENABLE_OBSERVATIONS": "false",
            "RERANKER_PROVIDER": "rrf",
            "EMBEDDINGS_PROVIDER": "openai",
            "EMBEDDINGS_OPENAI_BASE_URL": embedder_url,
            "EMBEDDINGS_OPENAI_MODEL": "scripted-embedder",
            "EMBEDDINGS_OPENAI_API_KEY": key,
        }
        no_downloads = {"HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DO_NOT_TRACK": "1"}
        env = {f"HINDSIGHT_API_{name}": value for name, value in settings.items()}
        env |= {"HOME": str(folder), **no_downloads, **offline(folder)}
        command = [program, "--host", "127.0.0.1", "--port", str(port)]
        with _serving(command, lambda: is_listening(port), folder / "hindsight.log", env=env, cwd=folder):
            yield Hindsight(f"http://127.0.0.1:{port}", extracted)


def _program():
    def build(folder):
        uv, packages = find_uv_bin(), (f"hindsight-api-slim=={HINDSIGHT}", f"openai=={OPENAI}")
        run_installer("Hindsight", uv, "venv", "--python", sys.executable, folder)
        run_installer("Hindsight", uv, "pip", "install", "-p", folder / "bin/python", *packages)

    return built_once(f"hindsight-{HINDSIGHT}-openai-{OPENAI}", build) / "bin/hindsight-api"


@contextlib.contextmanager
def _postgresql(log):
    """Yields its URL. It refuses to run as root, and pytest's folders are closed to other users."""
    packages = (f"postgresql=={POSTGRESQL}", f"pgvector=={PGVECTOR}")
    programs = conda_environment(f"postgresql-{POSTGRESQL}-pgvector-{PGVECTOR}", *packages) / "bin"
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="postgresql-") as data:
        options = {"cwd": data, "env": {}}
        if os.geteuid() == 0:
            shutil.chown(data, "nobody")
            options["user"] = "nobody"
        create = [
            programs / "initdb",
            "-D",
            data,
            "-U",
            "hindsight",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
        address = ["-h", "127.0.0.1", "-p", str(port)]

        def is_ready():
            return subprocess.run([programs / "pg_isready", "-q", *address]).returncode == 0

        with _serving(
            [programs / "postgres", "-D", data, "-F", "-k", "", *address], is_ready, log, **options
        ):
            yield f"postgresql://hindsight@127.0.0.1:{port}/postgres"


@contextlib.contextmanager
def _serving(command, is_ready, log, **options):
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        wait_until(lambda: process.poll() is not None or is_ready(), Path(command[0]).name, timeout=600)
        assert process.poll() is None, log.read_text()[-3000:]
        yield
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


@contextlib.contextmanager
def _chat_model(facts):
    """Yields the URL of a model that answers every prompt with what `facts` holds then."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            message = {"role": "assistant", "content": json.dumps({"facts": facts})}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

    with serving_http(Handler) as url:
        yield f"{url}/v1"
