"""The driver's stand-in for `mpiexec`, through which the ranks of a barrier fit find each other.

An MPICH rank asks its launcher for little: to store its address, to wait for the other ranks, and
to fetch theirs. It asks in lines of `name=value` words, which is version 1 of the Process
Management Interface. MPICH's own launcher would answer anyone, on every interface. This one listens
on one address, and answers only a connection that begins with the job's secret.
"""

import hmac
import os
import secrets
import socket
import socketserver
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

_GREETING_SECONDS = 30
_POLL_SECONDS = 0.02
_LINE_BYTES = 4096


class Invitation(NamedTuple):
    host: str
    port: int
    secret: str
    n_ranks: int


class _Launcher(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: str, port: int, n_ranks: int) -> None:
        self.address_family = socket.getaddrinfo(address, None)[0][0]
        super().__init__((address, port), socketserver.BaseRequestHandler)
        self.secret = secrets.token_hex()
        self._ranks: list[socket.socket] = []
        self._barrier = threading.Barrier(n_ranks)
        # Each rank counts as a host of its own, since only Spark knows where it runs.
        self._values = {"PMI_process_mapping": f"(vector,(0,{n_ranks},1))"}
        self._fixed_replies = {
            "init": "response_to_init pmi_version=1 pmi_subversion=1 rc=0",
            "get_maxes": "maxes kvsname_max=256 keylen_max=64 vallen_max=1024",
            "get_appnum": "appnum appnum=0",
            "get_my_kvsname": f"my_kvsname kvsname={uuid.uuid4().hex}",
            "get_universe_size": f"universe_size size={n_ranks}",
            "finalize": "finalize_ack",
        }

    def finish_request(self, request: socket.socket, _: object) -> None:  # type: ignore[override]
        """Any other request, such as an abort, ends the connection and with it the rank's task."""
        failures = OSError, KeyError, threading.BrokenBarrierError
        with request.makefile("rb") as lines, suppress(*failures):
            request.settimeout(_GREETING_SECONDS)
            if hmac.compare_digest(lines.readline(_LINE_BYTES).strip(), self.secret.encode()):
                request.settimeout(None)
                self._ranks.append(request)
                while not self._barrier.broken and (line := lines.readline(_LINE_BYTES)):
                    fields = dict(word.partition("=")[::2] for word in line.decode().split())
                    request.sendall(f"cmd={self._reply(fields)}\n".encode())

    def _reply(self, fields: dict[str, str]) -> str:
        match fields["cmd"]:
            case "put":
                self._values[fields["key"]] = fields["value"]
                return "put_result rc=0 msg=success"
            case "get" if fields["key"] in self._values:
                return f"get_result rc=0 msg=success value={self._values[fields['key']]}"
            case "get":
                return "get_result rc=-1 msg=key_not_found value=unknown"
            case "barrier_in":
                self._barrier.wait()
                return "barrier_out"
        return self._fixed_replies[fields["cmd"]]

    def end_job(self) -> None:
        self.shutdown()
        self._barrier.abort()
        for rank in self._ranks:
            with suppress(OSError):  # The rank has left already.
                rank.shutdown(socket.SHUT_RDWR)


def _listening(address: str, n_ranks: int) -> _Launcher:
    ports = os.environ.get("MPIEXEC_PORT_RANGE", "0:0")
    first, last = map(int, ports.split(":"))
    cause = None
    for port in range(first, last + 1):
        try:
            return _Launcher(address, port, n_ranks)
        except OSError as error:
            cause = error
    raise RuntimeError(f"barrier=True cannot listen at {address}, on the ports {ports}: {cause}")


@contextmanager
def launcher(address: str, host: str, n_ranks: int) -> Iterator[Invitation]:
    """Serve one job at `address`, which executors know as `host`. The block's end ends the job."""
    with _listening(address.strip("[]"), n_ranks) as server:
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        try:
            yield Invitation(host.strip("[]"), server.server_address[1], server.secret, n_ranks)
        finally:
            server.end_job()


def connect(invitation: Invitation) -> socket.socket:
    """A connection that MPICH can take over as `PMI_FD`."""
    try:
        connection = socket.create_connection(invitation[:2], _GREETING_SECONDS)
    except OSError as error:
        raise RuntimeError(
            f"{socket.gethostname()} cannot reach port {invitation.port} of the driver, "
            f"{invitation.host}: {error}. MPIEXEC_PORT_RANGE chooses that port."
        ) from None
    connection.settimeout(None)
    connection.sendall(f"{invitation.secret}\n".encode())
    return connection


def has_ended(connection: socket.socket) -> bool:
    """Whether the launcher has hung up. This takes nothing from the rank, which shares the line."""
    try:
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
