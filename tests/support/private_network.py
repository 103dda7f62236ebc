"""A private certificate authority, and a real proxy that wants a password."""

import contextlib
import socket
import ssl
import subprocess

from tests.support.tools import apt_program
from tests.support.waiting import free_port, wait_until


def private_authority(folder, name="ca"):
    """The authority's PEM file, and a server's context with a certificate from it for 127.0.0.1."""

    def certify(file, *options):
        request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-subj", f"/CN={file}", "-keyout", f"{file}.key", "-out", f"{file}.pem"]
        command = [apt_program("openssl"), *request, *files, *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    certify(name)
    signed = ("-CA", f"{name}.pem", "-CAkey", f"{name}.key")
    certify(f"{name}-server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / f"{name}-server.pem", folder / f"{name}-server.key")
    return folder / f"{name}.pem", context


@contextlib.contextmanager
def running_proxy(folder, user, password):
    """tinyproxy. Yields its address, and the file in which it logs each request."""
    port, log, config = free_port(), folder / "proxy.log", folder / "proxy.conf"
    config.write_text(f"Listen 127.0.0.1\nPort {port}\nLogLevel Connect\nBasicAuth {user} {password}\n")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [apt_program("tinyproxy", "tinyproxy-bin"), "-d", "-c", config]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as proxy:
        try:
            wait_until(listens, "the proxy")
            yield f"127.0.0.1:{port}", log
        finally:
            proxy.kill()
