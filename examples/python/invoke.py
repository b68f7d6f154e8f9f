"""Calls a capability: invoke.py NAME [JSON...]"""

import sys

import grpc

from connect import AUTH, CONTEXT, connect
from itx.registry.v1.registry_pb2 import InvokeRequest, InvokeResponse
from itx.registry.v1.registry_pb2_grpc import RegistryServiceStub


def invoke(name: str, *args: str) -> None:
    registry = RegistryServiceStub(connect())
    request = InvokeRequest(ref=CONTEXT, path=name.split("."), args=f"[{','.join(args)}]")
    try:
        reply: InvokeResponse = registry.Invoke(request, metadata=AUTH, timeout=30)
    except grpc.RpcError as error:
        sys.exit(error.details())
    print(reply.result)


if __name__ == "__main__":
    invoke(*sys.argv[1:])
