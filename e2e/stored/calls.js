// The calls that both runtimes make on probe.js.

export default async (itx) => {
  const { tools, counter } = itx;
  const failure = (call) => call.then(String, (error) => error.message);
  const tally = await tools.tally();
  return [
    await tools.greet("Ada"),
    await tools.digest("héllo"),
    await tools.parse("https://EXAMPLE.com:443/a/../b c?x=1&y=%C3%A9"),
    await tools.echo("text"),
    [await tally.add(2), await tally.add(3)],
    await failure(tools.fail()),
    [await counter.increment(), await counter.increment(41)],
    await counter.query("SELECT 1 AS one, 2.5 AS real, ? AS text, NULL AS none, json_array(?) AS json", "é", "x"),
    await counter.query("CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('a quick fox')"),
    await counter.query("SELECT body FROM notes WHERE notes MATCH ?", "quick"),
    (await failure(counter.query("SELECT * FROM missing"))).includes("no such table: missing"),
    await counter.blob(),
    await counter.rollBack(),
    await counter.keyValue(),
    await counter.alarmTime(4102444800000),
  ];
};
