"""The one error of the SDK."""

from typing import Any

import grpc

_CODES = {
    grpc.StatusCode.NOT_FOUND: "NOT_FOUND",
    grpc.StatusCode.UNIMPLEMENTED: "NOT_FOUND",
    grpc.StatusCode.PERMISSION_DENIED: "FORBIDDEN",
    grpc.StatusCode.INVALID_ARGUMENT: "BAD_REQUEST",
    grpc.StatusCode.ABORTED: "CONFLICT",
    grpc.StatusCode.UNAVAILABLE: "UNAVAILABLE",
    grpc.StatusCode.CANCELLED: "UNAVAILABLE",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "LIMIT_EXCEEDED",
    grpc.StatusCode.DEADLINE_EXCEEDED: "TIMEOUT",
    grpc.StatusCode.FAILED_PRECONDITION: "CAPABILITY_ERROR",
    grpc.StatusCode.UNAUTHENTICATED: "UNAUTHENTICATED",
}


class ItxError(Exception):
    """A failure with one of itx's codes, such as NOT_FOUND. After UNAVAILABLE, a call may have taken effect.

    An error that came as a value has the `name` of its JavaScript class, and may have no code.
    """

    def __init__(self, code: str, message: str, details: dict[str, Any] | None = None, name: str = "Error") -> None:
        super().__init__(code, message)
        self.code, self.message, self.details, self.name = code, message, details or {}, name

    def __str__(self) -> str:
        return f"{self.code or self.name}: {self.message}"


def from_rpc(error: grpc.aio.AioRpcError) -> ItxError:
    return ItxError(_CODES.get(error.code(), "INTERNAL"), error.details() or error.code().name)


class Closed(ItxError):
    """The program closed the connection, so no retry can succeed."""

    def __init__(self) -> None:
        super().__init__("UNAVAILABLE", "the connection is closed")
