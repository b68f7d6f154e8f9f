"""Prints a stream's events, and then each new one: tail.py STREAM"""

import sys
from collections.abc import Iterator

from connect import AUTH, CONTEXT, connect
from itx.streams.v1.streams_pb2 import TailRequest, TailResponse
from itx.streams.v1.streams_pb2_grpc import StreamsServiceStub


def tail(path: str) -> None:
    streams = StreamsServiceStub(connect())
    # To resume after a lost connection, pass the last message's `cursor` as `after_offset`.
    messages: Iterator[TailResponse] = streams.Tail(TailRequest(namespace=CONTEXT, path=path), metadata=AUTH)
    for message in messages:
        for event in message.events:
            print(event.offset, event.type, event.payload, flush=True)


if __name__ == "__main__":
    tail(*sys.argv[1:])
