// What the manual's examples take for granted. An example runs in place of the last call, and its text is in vars.
export default async (itx) => {
  await itx.provideCapability({
    name: "shop",
    capability: { price: () => 1200, refund: () => "refunded" },
  });
  await itx.provideCapability({ name: "site", capability: () => new Response("Hello") });
  if (!vars.example.includes("repos.create")) await itx.repos.create({ slug: "notes" });
  const config = await itx.repos.get("config");
  await config.commitFiles({
    message: "Greet",
    changes: [{ path: "worker.ts", content: `export default { greet: () => "Hello" };` }],
  });
  return example(await itx.extend({ name: "child" }), itx.streams.get("/orders"));
};
