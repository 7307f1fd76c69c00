"""A loopback proxy in front of the tests' own PostgreSQL, which can lose a request or its answer."""

import contextlib
import select
import socket
import threading

# The message that ends a request, and so commits it.
SYNC = b"S\0\0\0\4"


class Link:
    """Each fault is a method that is given the request in place of forwarding it."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self._withheld = b""

    def lose_request(self, request):
        self.cut()

    def lose_answer(self, request):
        self.server.sendall(request)
        self.server.recv(1 << 16)
        self.cut()

    def delay_request(self, request):
        """The client sees its connection end, and the server gets the request at `deliver`."""
        self._withheld = request
        self.client.shutdown(socket.SHUT_RDWR)

    def stall(self, request):
        """The server runs the statement and keeps its locks, until `deliver` commits it."""
        assert request.endswith(SYNC)
        self.server.sendall(request.removesuffix(SYNC))
        self._withheld = SYNC

    def stall_and_hang_up(self, request):
        self.stall(request)
        self.client.shutdown(socket.SHUT_RDWR)

    def deliver(self):
        """Returns once the server has dealt with it, if it is still there."""
        with contextlib.suppress(OSError):
            self.server.sendall(self._withheld)
            self.client.sendall(self.server.recv(1 << 16))
        self.cut()

    def cut(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, server_port):
        self.is_down = False
        self.struck = []
        self._choose_fault = lambda request: None
        self._links = []
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._mutex = threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def strike(self, fault, marker, skip=0):
        """Let `skip` requests that hold `marker` pass, and give the next to `fault`."""
        faults = iter([None] * skip + [fault])
        self.strike_by(lambda request: next(faults, None) if marker in request else None)

    def strike_by(self, choose_fault):
        self._choose_fault = choose_fault

    def go_down(self):
        self.is_down = True
        for link in list(self._links):
            link.cut()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.go_down()
        for link in self._links:
            link.client.close()
            link.server.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                link = Link(client, socket.create_connection(("127.0.0.1", self._server_port)))
                self._links.append(link)
                if self.is_down:
                    link.cut()
                threading.Thread(target=self._relay, args=(link,), daemon=True).start()

    def _relay(self, link):
        with contextlib.suppress(OSError, ValueError):
            while data := (end := select.select([link.client, link.server], [], [])[0][0]).recv(1 << 20):
                with self._mutex:
                    fault = end is link.client and self._choose_fault(data)
                if fault:
                    self.struck.append(link)
                    return fault(link, data)
                (link.server if end is link.client else link.client).sendall(data)
        return link.cut()
