"""A server on rank 0 that replies to each rank when it asks, so that no rank waits for another.

It runs in a thread, and rank 0 works like the others. Only that thread calls MPI meanwhile.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Queue, SimpleQueue
from typing import Any, NamedTuple

from javelina._cluster.messages import unpack
from javelina.mpi import _wire as wire
from javelina.mpi._ranks import Ranks

# Takes a rank and its request. Returns replies by rank, and may put off some until a later call.
Handler = Callable[[int, Any], dict[int, Any]]

_HEAD_START_SECONDS = 1e-3  # A wait counts as this old at its start, and so it never spins.


class _Disconnect(NamedTuple):
    has_failed: bool


class _Server:
    def __init__(self, ranks: Ranks, handler: Handler) -> None:
        self._comm = ranks.comm
        self._handler = handler
        # Not `SimpleQueue`: its `get` can wait for ever if a short timeout passes before it sleeps.
        self.own_requests: Queue[Any] = Queue()
        self.own_replies: SimpleQueue[Any] = SimpleQueue()
        self.error: Exception | None = None
        self._connected = set(range(ranks.size))
        self._waiting: set[int] = set()
        self._sending: list[Any] = []
        self._is_closed = False

    def serve(self) -> None:
        while self._connected:
            rank, request = self._next()
            self._waiting.add(rank)
            try:
                self._handle(rank, unpack(request) if rank else request)
            except Exception as error:
                self.error = error
                self._is_closed = True
            if self._is_closed:
                self._reply(dict.fromkeys(self._waiting))
        wire.poll(lambda: wire.library().Request.Testall(self._sending))

    def _handle(self, rank: int, request: Any) -> None:
        if isinstance(request, _Disconnect):
            self._connected.remove(rank)
            self._waiting.remove(rank)
            self._is_closed |= request.has_failed
        elif not self._is_closed:
            self._reply(self._handler(rank, request))

    def _reply(self, replies: dict[int, Any]) -> None:
        for rank, reply in replies.items():
            if rank:
                self._sending += wire.post(self._comm, wire.pack(reply), rank, wire.REPLY)
            else:
                self.own_replies.put(reply)
            self._waiting.discard(rank)

    def _next(self) -> tuple[int, Any]:
        start = time.perf_counter()
        while not (arrived := wire.take(self._comm, wire.library().ANY_SOURCE, wire.REQUEST)):
            self._sending = [send for send in self._sending if not send.Test()]
            # This thread shares a core with rank 0's work, so it spins only to push a transfer.
            waited = time.perf_counter() - start + _HEAD_START_SECONDS
            pause = 0 if self._sending else wire.pause_after(waited)
            with suppress(Empty):
                return 0, self.own_requests.get(timeout=pause)
        return arrived


@contextmanager
def serving(ranks: Ranks, purpose: str, handler: Handler) -> Iterator[Callable[[Any], Any]]:
    """Yield a function that asks rank 0's handler. Once a rank has failed, every reply is None.

    The failure itself is raised by the next collective.
    """
    if wire.library().Query_thread() < wire.library().THREAD_SERIALIZED:
        raise RuntimeError(
            "Tasks, elastic averaging and Hogwild call MPI from a second thread, but MPI was "
            "started below MPI_THREAD_SERIALIZED. Leave mpi4py.rc's thread settings as they are."
        )
    ranks.meet(purpose)  # A rank that has already failed would never disconnect.
    server = _Server(ranks, handler)
    lock = threading.Lock()
    thread = threading.Thread(target=server.serve, name="javelina-server", daemon=True)

    def send(request: Any) -> None:
        if ranks.rank:
            wire.send(ranks.comm, wire.pack(request), 0, wire.REQUEST)
        else:
            server.own_requests.put(request)

    def ask(request: Any) -> Any:
        with lock:
            send(request)
            if ranks.rank:
                return unpack(wire.receive(ranks.comm, 0, wire.REPLY))
            return server.own_replies.get()

    if not ranks.rank:
        thread.start()
    has_failed = True
    try:
        yield ask
        has_failed = False
    finally:
        send(_Disconnect(has_failed))
        if not ranks.rank:
            thread.join()
    if server.error is not None:
        raise server.error
