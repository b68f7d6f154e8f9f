// A context's tools in the AI SDK's own loop.

import assert from "node:assert/strict";
import { test } from "node:test";
import { generateText, stepCountIs } from "ai";
import { connectItx, toolsOf } from "../../sdk/typescript/src/index.js";

test("the AI SDK calls a gated tool", async (t) => {
  const itx = connectItx();
  t.after(() => itx[Symbol.asyncDispose]());
  const support = await itx.extend();
  const refunds = [];
  await support.provideCapability({ name: "refund", capability: (amount) => refunds.push(amount) });
  await support.gate({ name: "refund", verdict: "hold" });

  const use = (toolName, input) => ({
    type: "tool-call",
    toolCallId: toolName,
    toolName,
    input: JSON.stringify(input),
  });
  async function next({ prompt, tools }) {
    assert.deepEqual(tools.find(({ name }) => name === "exec_typescript").inputSchema.required, ["code"]);
    const report = prompt.at(-1).content[0].output?.value;
    if (!report) return use("exec_typescript", { code: "async (itx) => itx.refund(vars.n)", vars: { n: 80 } });
    if (report.state !== "waiting-for-approval") return { type: "text", text: report.state };
    assert.deepEqual(refunds, []);
    await itx.approvals.decide({ id: report.approvalIds[0], verdict: "approve" });
    return use("wait", { executionId: report.executionId });
  }
  const model = {
    specificationVersion: "v3",
    async doGenerate(call) {
      const part = await next(call);
      const finishReason = { unified: part.type === "text" ? "stop" : "tool-calls" };
      return { content: [part], finishReason, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
    },
  };

  const tools = await toolsOf(support);
  const { text, steps } = await generateText({ model, tools, prompt: "Refund", stopWhen: stepCountIs(5) });
  assert.deepEqual([text, steps.length, refunds], ["succeeded", 3, [80]]);

  const { exec_typescript } = await toolsOf(itx);
  const owner = await exec_typescript.execute({ code: "async (itx) => itx.egress.setRules([])" });
  assert.equal(owner.error.code, "FORBIDDEN");
});
