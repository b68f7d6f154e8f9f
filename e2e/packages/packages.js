// The ordinary job of each package. `base` is the URL of server.js.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import Anthropic from "@anthropic-ai/sdk";
import { TZDate, tzName } from "@date-fns/tz";
import { Octokit } from "@octokit/rest";
import { streamText } from "ai";
import { Hono } from "hono";
import { streamSSE } from "hono/streaming";
import * as jose from "jose";
import { DateTime, Duration } from "luxon";
import OpenAI, { toFile } from "openai";
import Papa from "papaparse";
import { z } from "zod";

const messages = [{ role: "user", content: "Hi" }];

export const cases = {
  async openai({ base }) {
    const client = new OpenAI({ baseURL: `${base}/openai`, apiKey: "key" });
    const parts = [];
    for await (const chunk of await client.chat.completions.create({ model: "m", messages, stream: true })) {
      parts.push(chunk.choices[0].delta.content ?? null);
    }
    return [parts, await client.files.create({ file: await toFile(Buffer.from("é"), "a.txt"), purpose: "batch" })];
  },
  async anthropic({ base }) {
    const client = new Anthropic({ baseURL: `${base}/anthropic`, apiKey: "key" });
    return (await client.messages.stream({ model: "m", max_tokens: 9, messages }).finalMessage()).content;
  },
  async ai({ base }) {
    const model = createOpenAICompatible({ name: "local", baseURL: `${base}/openai`, apiKey: "key" })("m");
    const result = streamText({ model, messages });
    return [await result.toUIMessageStreamResponse().text(), await result.text, await result.finishReason];
  },
  async hono() {
    const app = new Hono();
    app.post("/form/:id", async (c) => {
      const { name, file } = await c.req.parseBody();
      return c.json([c.req.param("id"), name, file.name, await file.text()]);
    });
    app.get("/events", (c) =>
      streamSSE(c, async (stream) => {
        await stream.writeSSE({ event: "tick", data: "a\nb" });
        await stream.sleep(1);
        await stream.writeSSE({ id: "2", data: "é" });
      }),
    );
    const body = new FormData();
    body.set("name", "Ada");
    body.set("file", new Blob(["text"]), "a.txt");
    return [
      await (await app.request("/form/7", { method: "POST", body })).json(),
      await (await app.request("/events")).text(),
    ];
  },
  luxon() {
    const time = DateTime.fromISO("2027-03-14T01:30", { zone: "America/New_York", locale: "en-US" }).plus({ hours: 1 });
    const texts = [
      time.toISO(),
      time.toLocaleString(DateTime.DATETIME_FULL),
      time.toLocaleString(DateTime.DATETIME_HUGE),
      time.setZone("Asia/Kolkata").setLocale("fr").toFormat("cccc d LLLL yyyy HH:mm ZZ"),
      time.toRelative({ base: time.plus({ days: 3 }) }),
      DateTime.fromFormat("3 März 2027", "d MMMM yyyy", { locale: "de", zone: "utc" }).toISO(),
      Duration.fromObject({ days: 1, hours: 5 }, { locale: "en-US" }).toHuman(),
    ];
    return texts.map((text) => text.replaceAll("\u202f", " "));
  },
  dateFns() {
    const date = new TZDate(2027, 2, 28, 0, 30, "Europe/Berlin");
    date.setHours(4);
    return [
      date.toISOString(),
      date.withTimeZone("Asia/Kathmandu").toString().slice(0, 33),
      tzName("Europe/Berlin", date),
    ];
  },
  async jose() {
    const out = [];
    for (const alg of ["RS256", "ES256"]) {
      const { publicKey, privateKey } = await jose.generateKeyPair(alg, { extractable: true });
      const key = await jose.importPKCS8(await jose.exportPKCS8(privateKey), alg);
      const token = await new jose.SignJWT({ sub: "é" }).setProtectedHeader({ alg }).sign(key);
      const keys = jose.createLocalJWKSet({ keys: [await jose.exportJWK(publicKey)] });
      out.push(
        (await jose.jwtVerify(token, keys)).payload,
        await jose.jwtVerify(token.replace(".e", ".f"), keys).catch((e) => e.code),
      );
    }
    return out;
  },
  async octokit({ base }) {
    const log = { debug() {}, info() {}, warn() {}, error() {} };
    const octokit = new Octokit({ baseUrl: `${base}/github`, auth: "key", log });
    const issues = await octokit.paginate(octokit.rest.issues.listForRepo, { owner: "o", repo: "r" });
    return [issues, await octokit.rest.repos.get({ owner: "o", repo: "none" }).catch((error) => error.status)];
  },
  papaparse() {
    const { data } = Papa.parse('\ufeffname,n\r\n"a, ""b""\nc",1.5\r\né,2', { header: true, dynamicTyping: true });
    return [data, Papa.unparse(data)];
  },
  zod() {
    const schema = z.object({ email: z.email(), site: z.url(), tags: z.array(z.string().min(2)).default([]) });
    const { issues } = schema.safeParse({ email: "a", site: "b", tags: ["c"] }).error;
    return [
      schema.parse({ email: "a@b.co", site: "https://b.co" }),
      issues.map((issue) => issue.message),
      z.toJSONSchema(schema),
    ];
  },
};
