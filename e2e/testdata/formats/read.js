// Reads all that write.js wrote, and changes nothing that it reads.

export default async (itx) => {
  const own = async (context) => {
    const { capabilities, guards } = await context.describe();
    return [capabilities.filter((entry) => !entry.from).map(({ name, kind }) => [name, kind]), guards];
  };
  const orders = itx.streams.get("/orders");
  const again = { type: "placed", payload: { total: 2, note: "é" }, metadata: { a: 1 }, idempotencyKey: "k" };
  return {
    contexts: await itx.contexts.list(),
    entries: [await own(itx), await own(itx.contexts.get("child").contexts.get("narrow"))],
    events: [await itx.orders.getEvents(), await itx.streams.get("/copies").getEvents(), await orders.append(again)],
    subscriptions: (await orders.subscriptions()).map(({ key, receiver, condition }) => ({ key, receiver, condition })),
    schedules: await orders.schedules(),
    object: await itx.object
      .read()
      .then(([row, plain, [[key, date]], alarm]) => [row, plain, String(key), +date, alarm]),
    repo: [await itx.worker.hello(), await itx.repos.get("config").log()],
    workspace: await itx.workspace.readFile("notes/a.txt"),
    exposed: (await itx.expose.list()).map(({ url, ...exposure }) => exposure),
    secrets: (await itx.secrets.list()).map(({ revision, ...secret }) => secret),
    rules: await itx.egress.getRules(),
    operations: (await itx.search("listPets")).map((hit) => hit.name),
    approvals: await itx.approvals.list(),
    agents: [await itx.agents.list(), await itx.agents.get("/agents/ada").info().config],
    channels: (await itx.channels.list()).map(({ hookUrl, ...channel }) => channel),
    tokens: await itx.tokens.list(),
  };
};
