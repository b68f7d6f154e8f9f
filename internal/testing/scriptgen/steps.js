// The start of each generated script. Every step has an id that depends on the clock, on random values and on the
// order in which the steps before it ended, so a script that is resumed wrongly makes a different call.
const seen = [];
const started = [];
let order = "";
const url = (kind, label) => `${vars.url}/${kind}?run=${vars.name}&label=${label}`;
const post = async (kind, label, id) => (await fetch(url(kind, label), { method: "POST", body: id })).text();
const append = async (path, label, id) =>
  (await itx.streams.get(`${path}/${vars.name}`).append({ type: label, payload: id }))[0].payload;
const acts = {
  post: (label, id) => post("post", label, id),
  held: (label, id) => post("held", label, id),
  get: async (label, id) => (await fetch(url("get", label), { headers: { "x-id": id } })).text(),
  stream: async (label, id) => (await fetch(url("stream", label), { headers: { "x-id": id } })).text(),
  append: (label, id) => append("effects", label, id),
  gated: (label, id) => append("gated", label, id),
  edit: async (label, id) => {
    await itx.workspace.writeFile(vars.name + label, "|");
    const { replacements } = await itx.workspace.edit({ path: vars.name + label, oldString: "|", newString: `${id}|` });
    const edited = await itx.workspace.readFile(vars.name + label);
    await itx.workspace.deleteFile(vars.name + label);
    return edited.slice(0, -replacements);
  },
  timer: (_, id) => new Promise((resolve) => setTimeout(resolve, 1 + Math.random() * 5, id)),
  sleep: (_, id) => itx.runs.sleep(vars.sleepMs).then(() => id),
  caught: (label, id) =>
    itx.nothing(id, `label=${label}`).catch((error) => (error.code === "NOT_FOUND" ? id : Promise.reject(error))),
};
globalThis.step = (kind, label) => {
  const entry = { kind, label, id: [crypto.randomUUID(), Math.random(), Date.now(), performance.now(), order].join() };
  seen.push(entry);
  const done = acts[kind](label, entry.id).then(
    (got) => Object.assign(entry, { got }),
    (error) => Object.assign(entry, { error: `${error.code} ${error.details?.reason}: ${error.message}` }),
  );
  started.push(done);
  return done.then(() => {
    order += label;
  });
};
globalThis.end = async () => {
  for (let i = 0; i < started.length; i++) await started[i];
  return seen;
};
