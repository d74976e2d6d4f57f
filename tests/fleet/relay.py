"""A TCP relay in front of the store, which can hold back one request to stop a task at an exact point."""

import contextlib
import re
import socket
import socketserver
import threading
from dataclasses import dataclass, field

from tests.fleet.processes import LOOPBACK, free_port


@dataclass
class Hold:
    request: re.Pattern
    reached: threading.Event = field(default_factory=threading.Event)
    over: threading.Event = field(default_factory=threading.Event)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 128

    def __init__(self, upstream_port):
        super().__init__((LOOPBACK, free_port()), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        self._upstream = (LOOPBACK, upstream_port)
        self._holds = ()

    @contextlib.contextmanager
    def serving(self):
        with self:
            threading.Thread(target=self.serve_forever, daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()

    @contextlib.contextmanager
    def holding(self, request_line):
        """Requests that match never reach the store. Yields an event that the first of them sets."""
        hold = Hold(re.compile(request_line.encode()))
        self._holds += (hold,)
        try:
            yield hold.reached
        finally:
            self._holds = tuple(other for other in self._holds if other is not hold)
            hold.over.set()

    def finish_request(self, client, address):
        with contextlib.suppress(OSError), socket.create_connection(self._upstream) as store:
            threading.Thread(target=self._forward, args=(store, client), daemon=True).start()
            self._forward(client, store)

    def _forward(self, source, target):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                if hold := next((hold for hold in self._holds if hold.request.match(chunk)), None):
                    hold.reached.set()
                    hold.over.wait()
                    break
                target.sendall(chunk)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
