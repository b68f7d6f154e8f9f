// Sets up one task, gives it to an agent, decides its approvals, and reports what happened.
export default async (itx) => {
  const mount = { name: "shop", spec: vars.spec, baseUrl: vars.url };
  // The first release has no `ask`, and is measured too.
  await itx.openapi.mount({ ...mount, ask: "never" }).catch(() => itx.openapi.mount(mount));
  if (vars.gate.name) await itx.gate(vars.gate);
  const agent = itx.agents.get("assistant");
  await agent.create({
    instructions: "You are the assistant of a shop's staff. Do what they ask, with the shop's API.",
    allow: [["shop"]],
    maxAutonomousTurns: vars.turns,
    debounceMs: 0,
  });
  for (const [path, text] of Object.entries(vars.files ?? {})) await agent.context.workspace.writeFile(path, text);

  const deadline = Date.now() + vars.timeoutMs;
  const outcome = { approvals: 0 };
  let asked = false;
  agent
    .ask(vars.prompt, { timeoutMs: vars.timeoutMs, ...(vars.schema && { schema: vars.schema }) })
    .then(
      (answer) => Object.assign(outcome, vars.schema && { value: answer }),
      (error) => Object.assign(outcome, { error: error.message }),
    )
    .finally(() => {
      asked = true;
    });
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 200));
    const pending = await itx.approvals.list({ state: "pending" });
    for (const { id } of pending) await itx.approvals.decide({ id, verdict: vars.verdict || "reject" });
    outcome.approvals += pending.length;
    const { runtime, waitingRuns, spent } = await agent.info();
    outcome.tokens = spent.tokens;
    const requests = Object.values(runtime.llmRequests).reduce((sum, n) => sum + n);
    if (asked && !pending.length && !waitingRuns?.length && !requests && !runtime.runningScripts) break;
    if (Date.now() > deadline) {
      outcome.error = "it ran out of time";
      break;
    }
  }

  const payloads = (await agent.stream.getEvents({ limit: 1000 })).map((event) => event.payload ?? {});
  outcome.scripts = payloads.filter((payload) => payload.callId).map((payload) => payload.state);
  outcome.log = payloads.flatMap(({ calls, output, kind, text }) => [
    ...(calls ?? []).map((call) => `▸ ${call.code ?? call.arguments}`),
    ...(output ? [`◂ ${output.slice(0, 300)}`] : []),
    ...(kind ? [`${kind}: ${text}`] : []),
  ]);
  if (vars.probe)
    outcome.probe = await agent.context.workspace.readFile(vars.probe).then(
      (text) => text.trim(),
      () => null,
    );
  await agent.delete();
  return outcome;
};
