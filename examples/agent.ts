// Makes a context for an agent, and returns a token that is confined to it.

// biome-ignore lint/suspicious/noExplicitAny: a handle has whatever is provided on it.
export default async (itx: any) => {
  const agent = await itx.narrow({ name: "agent", allow: [["fetch"]] });
  await agent.gate({ name: "fetch", verdict: "hold", condition: 'args[0].method != "GET"' });
  const { context, token } = await itx.tokens.create({ context: "agent" });
  return { context, token };
};
