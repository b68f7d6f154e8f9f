"""The connection that the examples share."""

import os

import grpc

# A project's slug or id, a context's id, or "self" for the token's own.
CONTEXT: str = os.environ.get("ITX_CONTEXT", "self")
# The metadata of every call.
AUTH: list[tuple[str, str]] = [("authorization", f"Bearer {os.environ['ITX_TOKEN']}")]


def connect() -> grpc.Channel:
    """Dials ITX_URL, which is https://HOST[:PORT], or in plaintext http://HOST:PORT or HOST:PORT."""
    url = os.environ.get("ITX_URL", "127.0.0.1:7411").rstrip("/")
    options = [("grpc.max_receive_message_length", 64 << 20)]
    if url.startswith("https://"):
        return grpc.secure_channel(url.removeprefix("https://"), grpc.ssl_channel_credentials(), options)
    return grpc.insecure_channel(url.removeprefix("http://"), options)
