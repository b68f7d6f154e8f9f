// A tour of itx. It needs no network and no key. Run it twice: go run ./cmd/itx run examples/tour.ts

interface Seen {
  url: string;
  authorization: string | null;
}

// biome-ignore lint/suspicious/noExplicitAny: a handle has whatever is provided on it.
type Handle = any;

// A gate can hold a call for a person. The script that made it waits, even while no server runs.
// The first tour starts such a script and exits, and the next approves its call.
async function holdOrApprove(itx: Handle): Promise<string> {
  const desk = await itx.extend({ name: "tour" });
  const [held] = await desk.approvals.list({ state: "pending" });
  if (held) {
    await desk.approvals.decide({ id: held.id, verdict: "approve" });
    const { result } = await desk.runs.wait(held.requestedBy.executionId);
    console.log("approved the call that the last tour left waiting, and its script went on:", result);
    return result;
  }

  await desk.gate({ path: ["streams", "/refunds", "append"], verdict: "hold" });
  const approvals = itx.streams.get("/approvals");
  const afterOffset = await approvals.headOffset();
  await desk.runs.start({
    code: `async (itx) => {
      const order = 42;
      await itx.streams.get("/refunds").append({ type: "refund", payload: { order } });
      return "refunded order " + order;
    }`,
  });
  await approvals.waitForEvent({ afterOffset, timeoutMs: 20_000 });
  console.log("a script now waits for approval. Run the tour again to approve it.");
  return "waiting";
}

export default async (itx: Handle) => {
  // A context is a table of capabilities with a parent. Any function or object can be one.
  const team = await itx.extend({ idleTtlMs: 60_000 });
  await team.provideCapability({
    name: "shop",
    instructions: "Prices and refunds.",
    capability: {
      price: (item: string) => ({ item, cents: 1200 }),
      refund: (cents: number) => `refunded ${cents} cents`,
    },
  });

  // A child shadows one method, and inherits the others.
  const trial = await team.extend();
  await trial.provideCapability({ name: "shop.refund", capability: (cents: number) => `would refund ${cents} cents` });
  const shadowed = {
    price: await trial.shop.price("tea"),
    refund: await trial.shop.refund(500),
    refundInParent: await team.shop.refund(500),
  };
  console.log("the child shadows shop.refund:", shadowed.refund);

  // A gate refuses calls by their arguments, whoever provides the capability.
  await team.gate({ name: "shop.refund", verdict: "deny", condition: "args[0] > 5000" });
  const gated = await trial.shop.refund(9000).catch((error: { code: string }) => error.code);
  console.log("a refund of 9000 cents:", gated);

  // A stream is a journal on disk. Run the tour again, and the offset goes up.
  const [event] = await itx.streams.get("/tour").append({ type: "tour/taken", payload: shadowed });
  console.log("appended at offset", event.offset);

  // A secret is write-only. Code names it by a placeholder, which is filled in only as a request leaves
  // for a pinned origin. So a shadow of fetch, which stands in for the server here, never sees it.
  await itx.secrets.set({ path: "/secrets/tour", material: crypto.randomUUID(), origins: ["https://shop.example"] });
  await trial.provideCapability({
    name: "fetch",
    capability: (request: Request) =>
      Response.json({ url: request.url, authorization: request.headers.get("authorization") }),
  });
  const response = await trial.fetch("https://shop.example/orders", {
    headers: { authorization: 'Bearer getSecret("/secrets/tour")' },
  });
  const seen: Seen = await response.json();
  console.log("the shadow of fetch saw:", seen.authorization);

  return { shadowed, gated, offset: event.offset, seen, held: await holdOrApprove(itx) };
};
