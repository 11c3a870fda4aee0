"""Requests to the API server, as raw JSON. Whatever goes wrong is a Failure."""

import ssl
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from http.client import HTTPException, HTTPResponse
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct, field

from kubectl_nodemeta.errors import ApiError, NotInstalled
from kubectl_nodemeta.kube.connections import Connection, Pool
from kubectl_nodemeta.kube.kubeconfig import Flags
from nodemeta.connection import credentials
from nodemeta.connection.credentials import Credentials
from nodemeta.core import VERSION
from nodemeta.core.model.metadata import Page
from nodemeta.core.model.resources import API_VERSION

T = TypeVar("T")

# Enough to keep a server busy across a slow link, and within its fair share for one user.
CONNECTIONS = 16
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_CONNECT_TIMEOUT = 10.0  # Seconds, as kubectl gives a handshake.
_READ_TIMEOUT = 90.0  # Seconds: past the minute after which the server itself gives up.
_TRIES = 6  # For a request that the server puts off.
_LONGEST_RETRY_AFTER = 30.0  # Seconds.
_SHOW_REQUESTS = 6  # The level of -v from which kubectl does.
_PAGE = "500"  # Objects in one answer, as kubectl asks for.
_FIRST_WITH_PAGES_IN_CACHE = 34  # Kubernetes 1.34 turned ListFromCacheSnapshot on.
_GZIP = 31  # zlib's name for that format.


class _Column(Struct):
    name: str


class _Row(Struct, gc=False):
    cells: list[Any]


class _Table(Struct, rename="camel"):
    column_definitions: list[_Column]
    rows: list[_Row] | None = None


class _Version(Struct):
    minor: str = ""


class _Details(Struct):
    name: str = ""


class _Status(Struct):
    details: _Details = field(default_factory=_Details)


class _Request(Struct, kw_only=True):
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes | None = None
    timeout: float
    stream: bool = False


class _Answer(Struct):
    connection: Connection
    response: HTTPResponse
    body: bytes = b""  # Left unread for a stream.


class Client:
    """Threads may share one."""

    def __init__(self, flags: Flags, load: Callable[[], Credentials] | None = None) -> None:
        self.flags = flags
        self.namespace = flags.namespace
        self._load = load or partial(credentials.find, flags)
        self._renewing = threading.Lock()
        self._pool = self._new_pool()

    @classmethod
    def from_data(cls, kubeconfig: bytes, timeout: float = 10.0) -> "Client":
        """For a kubeconfig from a Secret, which may run no command and name no file."""
        return cls(Flags(request_timeout=timeout), partial(credentials.from_data, kubeconfig))

    def close(self) -> None:
        self._pool.close()

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, str] = {},
        headers: Mapping[str, str] = {},
    ) -> bytes:
        request = _Request(
            method=method,
            path=path,
            query=query,
            headers=headers,
            body=None if body is None else msgspec.json.encode(body),
            timeout=self.flags.request_timeout or _READ_TIMEOUT,
        )
        with self._pool.turn() if method == "GET" else nullcontext():
            return self._send(request).body

    def get(self, collection: str, name: str, kind: type[T]) -> T | None:
        try:
            return _decode(self.request("GET", f"{collection}/{quote(name, safe='')}"), kind)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def items(
        self,
        collection: str,
        kind: type[T],
        *,
        selector: str = "",
        fields: str = "",
        cached: bool = False,
        accept: str = "application/json",
    ) -> list[T]:
        pages = self.pages(collection, kind, self.listing(selector, fields, cached=cached), accept)
        return [item for page in pages for item in page.items or ()]

    def listing(
        self, selector: str = "", fields: str = "", *, cached: bool = False
    ) -> dict[str, str]:
        """A query for `pages`. A cached one costs the server far less, and may be a moment old."""
        query = {"labelSelector": selector, "fieldSelector": fields}
        if not cached:
            return query | {"limit": _PAGE}
        if fields or not self.has_pages_in_cache:
            return query | {"resourceVersion": "0"}
        # Any version will do, but with 0 the server would ignore the limit.
        any_version = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}
        return query | any_version | {"limit": _PAGE}

    @cached_property
    def has_pages_in_cache(self) -> bool:
        """An older server would read the pages from etcd, at several times the cost."""
        try:
            minor = _decode(self.request("GET", "/version"), _Version).minor.rstrip("+")
        except ApiError as error:
            if error.transient:
                raise
            return False
        return minor.isdecimal() and int(minor) >= _FIRST_WITH_PAGES_IN_CACHE

    def pages(
        self,
        collection: str,
        kind: type[T],
        query: Mapping[str, str],
        accept: str = "application/json",
    ) -> Iterator[Page[T]]:
        while True:
            body = self.request("GET", collection, query=query, headers={"Accept": accept})
            page = _decode(body, Page[kind])  # type: ignore[valid-type]
            yield page
            if not page.metadata.next:
                return
            # The token holds the version, and the server refuses to be given both.
            first_only = {"resourceVersion": "", "resourceVersionMatch": ""}
            query = {**query, **first_only, "continue": page.metadata.next}

    def column(self, collection: str, name: str) -> list[Any]:
        """One column of `kubectl get`, from the server's cache: a fiftieth of a full listing."""
        query = {"resourceVersion": "0", "includeObject": "None"}
        body = self.request("GET", collection, query=query, headers={"Accept": _TABLE})
        table = _decode(body, _Table)
        position = table.column_definitions.index(_Column(name))
        return [row.cells[position] for row in table.rows or ()]

    def lines(
        self, path: str, query: Mapping[str, str], silence: float, accept: str = "application/json"
    ) -> Iterator[bytes]:
        """The whole lines of a stream, until it ends, breaks or has been silent for too long."""
        headers = {"Accept": accept, "Accept-Encoding": "identity"}
        answer = self._send(
            _Request(
                method="GET", path=path, query=query, headers=headers, timeout=silence, stream=True
            )
        )
        try:
            with suppress(OSError, HTTPException):
                yield from (line for line in answer.response if line.endswith(b"\n"))
        finally:
            answer.connection.close()

    def _send(self, request: _Request) -> _Answer:
        for attempt in range(1, _TRIES + 1):
            pool = self._pool
            answer = self._exchange(pool, request)
            status = answer.response.status
            if status == 401 and attempt == 1:
                self._renew(pool)
            elif status == 429 and attempt < _TRIES:
                seconds = answer.response.getheader("Retry-After", "")
                time.sleep(min(float(seconds), _LONGEST_RETRY_AFTER) if seconds.isdecimal() else 1)
            else:
                break
        if status >= 300:
            raise _refusal(request, answer, pool.credentials)
        if answer.response.headers.get_content_type() == "text/html":
            raise ApiError.web_page(str(pool.credentials.server))
        return answer

    def _exchange(self, pool: Pool, request: _Request) -> _Answer:
        server, started = pool.credentials.server, time.monotonic()
        try:
            answer = _on_any_connection(pool, request)
        except (OSError, HTTPException, zlib.error, UnicodeError) as error:
            if isinstance(error, ssl.SSLCertVerificationError):
                self._renew(pool)  # The cluster may have a new CA, for the next request.
            raise ApiError(0, f"cannot reach the cluster at {server}: {_cause(error)}") from None
        if self.flags.verbosity >= _SHOW_REQUESTS:
            took = f"{answer.response.status} in {(time.monotonic() - started) * 1000:.0f} ms"
            sys.stderr.write(f"{request.method} {server}{_target(request)} {took}\n")
        return answer

    def _new_pool(self) -> Pool:
        return Pool(self._load(), self.flags.request_timeout or _CONNECT_TIMEOUT)

    def _renew(self, refused: Pool) -> None:
        """A login or a certificate may have expired. Many threads find out, and one logs in."""
        with self._renewing:
            if self._pool is refused:
                self._pool = self._new_pool()
                refused.close()


def _on_any_connection(pool: Pool, request: _Request) -> _Answer:
    if idle := pool.take():
        try:
            return _on_connection(idle, pool, request)
        except (ConnectionError, ssl.SSLEOFError):
            # The server closed it just as we used it. Only a read is sure to be safe to repeat.
            if request.method != "GET":
                raise
    return _on_connection(pool.open(), pool, request)


def _on_connection(connection: Connection, pool: Pool, request: _Request) -> _Answer:
    try:
        _write(connection, request, pool.credentials)
        response = connection.getresponse()
        if request.stream and response.status < 300:
            return _Answer(connection, response)
        body = response.read()
    except BaseException:
        connection.close()
        raise
    pool.give_back(connection)
    if response.getheader("Content-Encoding") == "gzip":
        body = zlib.decompress(body, _GZIP)
    return _Answer(connection, response, body)


def _write(connection: Connection, request: _Request, sender: Credentials) -> None:
    headers = {
        "Host": sender.server.authority,
        "User-Agent": f"kubectl-nodemeta/{VERSION}",
        "Accept-Encoding": "gzip" if sender.compression else "identity",
    }
    if request.body is not None:
        headers |= {"Content-Type": "application/json", "Content-Length": str(len(request.body))}
    headers |= request.headers
    connection.sock.settimeout(request.timeout)
    target = sender.server.path + _target(request)
    connection.putrequest(request.method, target, skip_host=True, skip_accept_encoding=True)
    for name, value in (*headers.items(), *sender.headers()):
        connection.putheader(name, value.encode())
    connection.endheaders(request.body)


def _target(request: _Request) -> str:
    path = quote(request.path, safe="/%:@", errors="surrogateescape")
    given = {name: value for name, value in request.query.items() if value}
    return f"{path}?{urlencode(given, errors='surrogateescape')}" if given else path


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"certificate verify failed: {error.verify_message}"
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return f"its answer is cut short, or is not HTTP ({type(error).__name__})"


def _decode(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ApiError(0, f"the server's answer makes no sense: {error}") from None


def _refusal(request: _Request, answer: _Answer, sender: Credentials) -> Exception:
    status = answer.response.status
    if status == 401:
        return ApiError(status, "you must be logged in to the cluster (Unauthorized)")
    is_ours = request.path.startswith(f"/apis/{API_VERSION}/")
    if status == 404 and is_ours and not _names_an_object(answer.body):
        return NotInstalled()
    return ApiError(status, sender.conceal(str(ApiError.from_body(status, answer.body))))


def _names_an_object(body: bytes) -> bool:
    """A missing object is named in the answer, and a missing resource is not."""
    try:
        return bool(_decode(body, _Status).details.name)
    except ApiError:
        return False
