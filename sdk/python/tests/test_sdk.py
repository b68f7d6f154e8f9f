"""The handle, against a real server."""

import asyncio
import dataclasses
from typing import Any, Literal

from support import Case, Network

from itx import ItxError, Request, Response, connect


@dataclasses.dataclass
class Line:
    sku: str
    count: int = 1


class Providing(Case):
    async def test_a_decorated_function_is_a_member(self) -> None:
        @self.itx.function("shop.refund")
        async def refund(order: str, lines: list[Line], *, why: Literal["late", "broken"] = "late") -> str:
            """Refunds some lines of an order."""
            return f"{order} {lines[0].sku} {lines[0].count} {why}"

        @self.itx.function("shop.stock", read_only=True)
        def stock(*, sku: str) -> int:
            raise ItxError("NOT_FOUND", "no such item", {"sku": sku})

        @self.itx.function
        def add(a: int, b: int = 1) -> int:
            return a + b

        hit = (await self.itx.search("refund"))[0]
        self.assertEqual(hit["instructions"], "Refunds some lines of an order.")
        self.assertEqual(
            hit["types"],
            "refund(order: string, lines: Array<{ sku: string; count?: number }>, "
            'options?: { why?: "late" | "broken" }): Promise<string>;',
        )
        self.assertEqual(await self.itx.shop.refund("7", [Line("a")], why="broken"), "7 a 1 broken")
        run = await self.itx.runs.start(
            "async (itx) => [await itx.shop.refund(vars.id, [{sku: 'b'}]), await itx.add(2)]", {"id": "8"}
        )
        self.assertEqual(await self.itx.runs.result(run), ["8 b 1 late", 3])
        self.assertEqual((await self.fails("NOT_FOUND", self.itx.shop.stock(sku="x"))).details["sku"], "x")
        error = await self.fails("BAD_REQUEST", self.itx.shop.refund("7", [{"sku": "a", "count": "2"}]))
        self.assertIn("lines.0.count", error.message)
        await self.fails("BAD_REQUEST", self.itx.shop.stock(sku="x", colour="red"))
        await self.fails("BAD_REQUEST", self.itx.add())
        await self.fails("BAD_REQUEST", self.itx.add(1, 2, 3))

    async def test_callbacks_failures_and_revoking(self) -> None:
        async def twice(function: Any) -> Any:
            return await function(await function(1))

        provision = await self.itx.provide("f", {"twice": twice, "crash": lambda: 1 / 0})
        self.assertEqual(await self.itx.f.twice(lambda n: n * 3), 9)
        async with connect(context=(await self.itx.describe())["context"]) as other:
            self.assertEqual(await other.f.twice(lambda n: n + 1), 3)
        with self.assertLogs("itx"):
            await self.fails("CAPABILITY_ERROR", self.itx.f.crash())
        await provision.revoke()
        await self.fails("NOT_FOUND", self.itx.f.crash())
        self.assertEqual(self.itx._connection._exports, {})

    async def test_a_function_takes_a_request(self) -> None:
        @self.itx.function
        def web(request: Request) -> Response:
            return Response(body=request.url)

        self.assertEqual(await (await self.itx.web(Request("http://a.test/"))).read(), b"http://a.test/")
        self.assertEqual((await self.itx.describe())["capabilities"][0]["types"], "web(request: any): Promise<any>;")

    async def test_cancelling_reaches_the_provider(self) -> None:
        started, cancelled = asyncio.Event(), asyncio.Event()

        @self.itx.function
        async def hang() -> None:
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        call = asyncio.create_task(self.itx.hang())
        await started.wait()
        call.cancel()
        await asyncio.wait_for(cancelled.wait(), 20)


class Defaults(Case):
    async def test_streams(self) -> None:
        stream = self.itx.streams.get("orders")
        await stream.append({"type": "a", "payload": {"$itx": "undefined"}}, {"type": "b"})
        self.assertEqual(await stream.head_offset(), 2)
        self.assertEqual([e["payload"] for e in await stream.get_events(event_types=["a"])], [{"$itx": "undefined"}])
        await self.fails("TIMEOUT", stream.wait_for_event(timeout_ms=1))
        self.assertIn((await stream.get_events())[0]["path"], [s["path"] for s in await self.project.streams.list()])

    async def test_a_failed_run_raises(self) -> None:
        run = await self.itx.runs.start("async (itx) => itx.missing()", key="once")
        self.assertEqual((await self.fails("NOT_FOUND", self.itx.runs.result(run))).details["executionId"], run)
        self.assertEqual([call["path"] for call in await self.itx.runs.trace(run)], [["missing"]])
        self.assertIn(run, [found["executionId"] for found in await self.itx.runs.list(state="failed")])

    async def test_agents(self) -> None:
        agent = self.project.agents.get("/agents/python")
        await agent.create(instructions="Be brief.", max_autonomous_turns=3)
        self.assertEqual(await agent.ask("hello"), "echo: hello")
        self.assertEqual((await agent.info())["config"]["maxAutonomousTurns"], 3)
        self.assertGreater(await agent.stream.head_offset(), 0)

    async def test_a_narrowed_context(self) -> None:
        await self.itx.provide("f", {"a": lambda: 1, "b": lambda: 2})
        narrowed = await self.itx.narrow(["f.a"])
        self.assertEqual(await narrowed.f.a(), 1)
        with self.assertRaises(ItxError):
            await narrowed.f.b()


class Connecting(Case):
    async def test_bad_settings(self) -> None:
        await self.fails("UNAUTHENTICATED", connect(token="wrong").__aenter__())
        self.assertRaises(ItxError, connect, "ftp://127.0.0.1")
        self.assertRaises(ItxError, connect, token="")

    async def test_provisions_and_tails_outlast_the_connection(self) -> None:
        context = (await self.itx.describe())["context"]
        stream = self.itx.streams.get("log")
        await stream.append({"type": "before"})
        async with Network() as network, connect(network.url, context=context) as far:
            called = asyncio.Event()

            async def hang() -> None:
                called.set()
                await asyncio.Event().wait()

            await far.provide("kept", lambda: "kept")
            replaced = await far.provide("replaced", lambda: "old")
            await self.itx.provide("hang", hang)
            tail = far.streams.get("log").tail()
            self.assertEqual((await anext(tail))["type"], "before")
            following, in_flight = asyncio.ensure_future(anext(tail)), asyncio.create_task(far.hang())
            await called.wait()

            network.cut()
            await self.fails("UNAVAILABLE", in_flight)
            async with asyncio.timeout(20):
                await self.fails("UNAVAILABLE", connect(network.url, offline=0.1).__aenter__())
                await stream.append({"type": "during"})
                await self.itx.provide("replaced", lambda: "new")
                network.up = True
                self.assertEqual((await following)["type"], "during")
                await replaced.wait()
                while not any(e["name"] == "kept" and e["connected"] for e in (await far.describe())["capabilities"]):
                    await asyncio.sleep(0.02)
            self.assertEqual([await self.itx.kept(), await self.itx.replaced()], ["kept", "new"])
        await self.fails("UNAVAILABLE", anext(tail))
