"""Appends an event: append.py STREAM TYPE JSON"""

import sys

from connect import AUTH, CONTEXT, connect
from itx.streams.v1.event_pb2 import EventInput
from itx.streams.v1.streams_pb2 import AppendRequest, AppendResponse
from itx.streams.v1.streams_pb2_grpc import StreamsServiceStub


def append(path: str, event_type: str, payload: str) -> None:
    streams = StreamsServiceStub(connect())
    request = AppendRequest(namespace=CONTEXT, path=path, events=[EventInput(type=event_type, payload=payload)])
    reply: AppendResponse = streams.Append(request, metadata=AUTH)
    print(reply.events[0].offset)


if __name__ == "__main__":
    append(*sys.argv[1:])
