"""Prints the events that a subscription has not acknowledged yet, and acknowledges them: pull.py STREAM KEY"""

import sys

from connect import AUTH, CONTEXT, connect
from itx.streams.v1.streams_pb2 import AckRequest, PullRequest, PullResponse, SubscribeRequest
from itx.streams.v1.streams_pb2_grpc import StreamsServiceStub
from itx.streams.v1.subscription_pb2 import Receiver


def pull(path: str, key: str) -> None:
    streams = StreamsServiceStub(connect())
    # Setting the same subscription again changes nothing, so each run goes on where the last one stopped.
    subscription = SubscribeRequest(
        namespace=CONTEXT, path=path, key=key, start="beginning", receiver=Receiver(pull=True)
    )
    streams.Subscribe(subscription, metadata=AUTH)
    while True:
        # A worker that stays would set `wait_ms`, and go on after an empty batch.
        batch: PullResponse = streams.Pull(PullRequest(namespace=CONTEXT, path=path, key=key), metadata=AUTH)
        if not batch.events:
            return
        for event in batch.events:
            print(event.offset, event.type, event.payload, flush=True)
        streams.Ack(AckRequest(namespace=CONTEXT, path=path, key=key, receipt=batch.receipt), metadata=AUTH)


if __name__ == "__main__":
    pull(*sys.argv[1:])
