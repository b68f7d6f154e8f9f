"""Provides stats.mean and stats.max until it is stopped: provide.py"""

import json
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from connect import AUTH, CONTEXT, connect
from itx.registry.v1.registry_pb2_grpc import RegistryServiceStub
from itx.registry.v1.session_pb2 import Call, Error, Provide, Result, SessionRequest, SessionResponse

METHODS: dict[str, Callable[[list[float]], float]] = {"mean": statistics.mean, "max": max}


def answer(call: Call) -> Result:
    name = ".".join(call.path)
    if name not in METHODS:
        return Result(id=call.id, error=Error(code="NOT_FOUND", message=f"stats has no {name!r}"))
    try:
        return Result(id=call.id, value=json.dumps(METHODS[name](*json.loads(call.args)), allow_nan=False))
    except Exception as error:
        return Result(id=call.id, error=Error(message=str(error)))


def provide() -> None:
    registry = RegistryServiceStub(connect())
    outbox: SimpleQueue[SessionRequest] = SimpleQueue()
    stats = Provide(id=1, ref=CONTEXT, name="stats", instructions="mean(numbers) and max(numbers)")
    outbox.put(SessionRequest(provides=[stats]))
    frames: Iterator[SessionResponse] = registry.Session(iter(outbox.get, None), metadata=AUTH)
    with ThreadPoolExecutor() as pool:
        for frame in frames:
            for result in frame.results:
                if result.HasField("error"):
                    sys.exit(result.error.message)
                print("providing stats", flush=True)
            for call in frame.calls:
                print(*call.path, call.args, flush=True)
                pool.submit(lambda call: outbox.put(SessionRequest(results=[answer(call)])), call)
            if frame.released:  # It was revoked or replaced.
                return


if __name__ == "__main__":
    provide()
