"""These tests need a server with a model that echoes, and a member's token. e2e/python_test.go runs them."""

import asyncio
import os
import unittest
from collections.abc import Awaitable
from urllib.parse import urlsplit

from itx import ItxError, connect


class Case(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self) -> None:
        asyncio.get_running_loop().set_debug(False)
        self.project = await self.enterAsyncContext(connect())
        self.itx = await self.project.extend()

    async def fails(self, code: str, call: Awaitable[object]) -> ItxError:
        with self.assertRaises(ItxError) as caught:
            await call
        self.assertEqual(caught.exception.code, code, caught.exception)
        return caught.exception


class Network:
    """A way to the gateway that a test can cut."""

    def __init__(self) -> None:
        self.up = True
        self._writers: list[asyncio.StreamWriter] = []

    async def __aenter__(self) -> "Network":
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self.cut()

    def cut(self) -> None:
        self.up = False
        while self._writers:
            self._writers.pop().transport.abort()

    async def _accept(self, near: asyncio.StreamReader, back: asyncio.StreamWriter) -> None:
        gateway = urlsplit(os.environ["ITX_URL"])
        far, forth = await asyncio.open_connection(gateway.hostname, gateway.port)
        self._writers += [back, forth]
        if not self.up:
            self.cut()

        async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            while data := await reader.read(1 << 16):
                writer.write(data)
            writer.close()

        await asyncio.gather(copy(near, forth), copy(far, back), return_exceptions=True)
