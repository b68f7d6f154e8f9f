"""A context's tools in the loop of the OpenAI Agents SDK, against a model on loopback."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner
from openai import AsyncOpenAI
from support import Case


def next_message(messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Searches, calls what it finds, tells the user of an approval, and waits for it when they reply."""

    def use(name: str, **arguments: Any) -> dict[str, Any]:
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}]}

    replies = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    if not replies:
        return use("search", query="refund")
    if "hits" in replies[-1]:
        return use("exec_typescript", code=f"async (itx) => itx.{replies[-1]['hits'][0]['name']}({{ amount: 80 }})")
    if messages[-1]["role"] == "user":
        return use("wait", executionId=replies[-1]["executionId"])
    return {"content": json.dumps(replies[-1])}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", **next_message(request["messages"])},
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "1", "created": 0, "model": "m", "choices": [choice]}).encode())


class Tools(Case):
    async def test_an_agent_loop_calls_a_gated_tool(self) -> None:
        server = self.enterContext(HTTPServer(("127.0.0.1", 0), Model))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addAsyncCleanup(asyncio.to_thread, server.shutdown)
        client = await self.enterAsyncContext(
            AsyncOpenAI(base_url=f"http://127.0.0.1:{server.server_port}", api_key="-")
        )
        config = RunConfig(model=OpenAIChatCompletionsModel("m", client), tracing_disabled=True)
        refunds = []

        @self.itx.function("shop.refund")
        async def refund(*, amount: int) -> str:
            """Refunds an order."""
            refunds.append(amount)
            return f"refunded {amount}"

        await self.itx.gate("shop.refund", "hold", condition="args[0].amount > 50")
        agent = Agent(name="support", tools=self.itx.openai_tools())

        first = await Runner.run(agent, "Refund my order.", run_config=config)
        held = json.loads(first.final_output)
        self.assertEqual((held["state"], refunds), ("waiting-for-approval", []))
        [approval] = await self.project.approvals.list(state="pending")
        self.assertEqual(([approval["id"]], approval["call"]["args"]), (held["approvalIds"], [{"amount": 80}]))

        await self.project.approvals.decide(approval["id"], "approve")
        second = await Runner.run(
            agent, [*first.to_input_list(), {"role": "user", "content": "Now?"}], run_config=config
        )
        self.assertEqual((json.loads(second.final_output)["result"], refunds), ("refunded 80", [80]))

    async def test_a_model_is_confined_and_is_told_of_its_mistakes(self) -> None:
        tools = {tool.name: tool for tool in self.project.tools()}

        async def use(name: str, arguments: Any) -> Any:
            return json.loads(await tools[name].call(arguments))

        owner = await use("exec_typescript", {"code": "async (itx) => itx.egress.setRules([])"})
        self.assertEqual(owner["error"]["code"], "FORBIDDEN")
        for arguments in ("{", "[]", {}, {"code": 1}, {"code": "x", "waitMs": 10**30}):
            self.assertEqual((await use("exec_typescript", arguments))["error"]["code"], "BAD_REQUEST")
        self.assertIn("cut", await use("exec_typescript", {"code": "async () => 'x'.repeat(100000)"}))
        self.assertIn("streams", (await use("describe", ""))["capabilities"])
        self.assertEqual((await use("describe", {"name": "streams"}))["name"], "streams")
