"""A box's private network, which has a loopback and nothing else, and relays into and out of it."""

import contextlib
import ctypes
import fcntl
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 0x1


class Network:
    """A network namespace held by one thread. Sockets and processes made by `call` belong to it."""

    def __init__(self):
        self._thread = ThreadPoolExecutor(1, "box-network")
        self.call(_enter_new_network)

    def call(self, function, *arguments, **keywords):
        return self._thread.submit(function, *arguments, **keywords).result()

    def socket(self):
        return self.call(socket.socket)

    def close(self):
        self._thread.shutdown()


def _enter_new_network():
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


class Relay:
    """Joins a loopback port in one network to one in another. `near` and `far` make their sockets."""

    def __init__(self, near, port, far, far_port):
        self._far, self._far_port = far, far_port
        self._listener = near()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.bind(("127.0.0.1", port))
        self._listener.listen(128)
        self._open = set()
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def close(self):
        """Refuse new connections, and cut the open ones."""
        _hang_up(self._listener)
        self._accepting.join()
        self._listener.close()
        for connection in list(self._open):
            _hang_up(connection)

    def _accept(self):
        with contextlib.suppress(OSError):  # close() ends the loop
            while True:
                ends = self._listener.accept()[0], self._far()
                self._open.update(ends)
                threading.Thread(target=self._join, args=ends, daemon=True).start()

    def _join(self, caller, callee):
        with caller, callee:
            if callee.connect_ex(("127.0.0.1", self._far_port)) == 0:
                for end in (caller, callee):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                replies = threading.Thread(target=_copy, args=(callee, caller), daemon=True)
                replies.start()
                _copy(caller, callee)
                replies.join()
        self._open -= {caller, callee}


def _copy(source, sink):
    try:
        while chunk := source.recv(1 << 18):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        _hang_up(source)
        _hang_up(sink)


def _hang_up(connection):
    with contextlib.suppress(OSError):  # It is closed already.
        connection.shutdown(socket.SHUT_RDWR)
