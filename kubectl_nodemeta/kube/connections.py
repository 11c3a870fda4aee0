"""Connections to one server, kept open between requests and shared by threads.

They are the standard library's, since loading urllib3 takes half as long as all of `kubectl get`.
"""

import http.client
import selectors
import socket
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nodemeta.connection.credentials import Credentials
from nodemeta.connection.urls import Address

# Seconds. A server nearby answers a dozen small reads in this time, each sooner than a handshake.
_PATIENCE = 0.02


class Connection(http.client.HTTPConnection):
    auto_open = 0  # http.client would open a closed connection again without TLS.

    def is_usable(self) -> bool:
        """An idle connection has nothing to read, unless the server has closed it."""
        if not self.sock:
            return False
        with selectors.DefaultSelector() as selector:
            selector.register(self.sock, selectors.EVENT_READ)
            return not selector.select(0)


class Pool:
    def __init__(self, credentials: Credentials, connect_timeout: float) -> None:
        self.credentials = credentials
        self._connect_timeout = connect_timeout
        self._idle: deque[Connection] = deque()
        self._turn = threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Reads that come at once share a connection, unless the server is far or slow."""
        has_turn = self._turn.acquire(timeout=0 if self._idle else _PATIENCE)
        try:
            yield
        finally:
            if has_turn:
                self._turn.release()

    def take(self) -> Connection | None:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            if connection.is_usable():
                return connection
            connection.close()

    def give_back(self, connection: Connection) -> None:
        self._idle.append(connection)

    def close(self) -> None:
        while connection := self.take():
            connection.close()

    def open(self) -> Connection:
        server, proxy = self.credentials.server, self.credentials.proxy
        connection = Connection(server.host, server.port)
        connection.sock = self._tunnel(proxy) if proxy else self._direct()
        return connection

    def _direct(self) -> socket.socket:
        server, tls = self.credentials.server, self.credentials.tls
        # As bytes, or `socket` would load the IDNA codec even for an IP address.
        host: Any = server.host.encode() if server.host.isascii() else server.host
        plain = socket.create_connection((host, server.port), self._connect_timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if server.scheme == "http":
            return plain
        return tls.wrap_socket(plain, server_hostname=tls.server_name or host)

    def _tunnel(self, proxy: Address) -> Any:
        from python_socks import ProxyError, ProxyType
        from python_socks.sync.v2 import Proxy

        server, tls = self.credentials.server, self.credentials.tls
        through = Proxy(
            ProxyType.SOCKS5 if proxy.is_socks else ProxyType.HTTP,
            proxy.host,
            proxy.port,
            username=proxy.username or None,
            password=proxy.password if proxy.username else None,
            rdns=True,
            proxy_ssl=tls if proxy.scheme == "https" else None,  # As kubectl: the cluster's CA.
        )
        try:
            stream = through.connect(server.host, server.port, timeout=self._connect_timeout)
        except ProxyError as error:
            raise ConnectionError(f"the proxy {proxy} refused: {error}") from None
        if server.scheme == "https":
            stream = stream.start_tls(tls.server_name or server.host, tls)
        return stream.socket
