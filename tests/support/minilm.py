"""The real all-MiniLM-L6-v2 behind an OpenAI-compatible embeddings route on loopback.

Run as a script, this file is the server. It needs onnxruntime, tokenizers and huggingface_hub, which come with
Hy-Memory, so it runs in that environment.
"""

import base64
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPOSITORY, MODEL, DIMS = "Xenova/all-MiniLM-L6-v2", "all-MiniLM-L6-v2", 384


@dataclass(frozen=True)
class MiniLm:
    url: str

    @property
    def embedder(self):
        """The inventory's `sidecar.embedder`."""
        return {"model": MODEL, "dims": DIMS, "base_url": self.url, "api_key": "none"}


@contextlib.contextmanager
def running_minilm():
    from tests.support.tools import TOOLS, hy_python, unavailable

    command = [hy_python("2.0.6"), "-I", __file__, TOOLS / "models"]
    env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # Leaving the block closes the server's stdin, which ends it.
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, env=env, text=True, stderr=log, **pipes) as server,
    ):
        port = server.stdout.readline().strip()
        if not port:
            log.seek(0)
            unavailable(f"could not load {REPOSITORY}: {log.read()[-2000:]}")
        yield MiniLm(f"http://127.0.0.1:{port}/v1")


def _load(cache):
    import numpy
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json", cache_dir=cache))
    if hasattr(tokenizer, "compile"):  # since tokenizers 1.0
        tokenizer = tokenizer.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    weights = hf_hub_download(REPOSITORY, "onnx/model.onnx", cache_dir=cache)
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def embed(text):
        """The mean of the tokens' vectors, at length one, and the number of tokens."""
        ids = numpy.array([[token for token in tokenizer.encode(text).ids if token][:256]])  # 0 is padding
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return (mean / numpy.linalg.norm(mean)).astype("<f4"), ids.size

    return embed


def _serve(cache):
    embed = _load(cache)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if self.path != "/v1/embeddings":
                self.send_error(404)
                return
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            texts = [asked["input"]] if isinstance(asked["input"], str) else asked["input"]
            vectors, counts = zip(*map(embed, texts), strict=True)
            packed = asked.get("encoding_format") == "base64"
            sent = [base64.b64encode(v.tobytes()).decode() if packed else v.tolist() for v in vectors]
            data = [{"object": "embedding", "index": n, "embedding": v} for n, v in enumerate(sent)]
            usage = {"prompt_tokens": sum(counts), "total_tokens": sum(counts)}
            body = json.dumps({"object": "list", "model": MODEL, "data": data, "usage": usage}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _serve(sys.argv[1])
else:
    import pytest

    @pytest.fixture(scope="module")
    def minilm():
        with running_minilm() as server:
            yield server
