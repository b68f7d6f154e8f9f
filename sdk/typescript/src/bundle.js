import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import { isBuiltin } from "node:module";
import { basename, dirname, extname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** @type {Record<string, import("esbuild").Loader>} */
const loader = {
  ...{ ".js": "js", ".mjs": "js", ".cjs": "js", ".jsx": "jsx" },
  ...{ ".ts": "ts", ".mts": "ts", ".cts": "ts", ".tsx": "tsx", ".json": "json" },
  ...{ ".txt": "text", ".html": "text", ".sql": "text", ".md": "text" },
};

/** @type {Record<string, string | undefined>} */
const ENCODING_OF_MARK = { fffe: "utf-16le", feff: "utf-16be" };

/**
 * Reads a file that is UTF-8, or UTF-16 with a byte order mark.
 * @param {string} path
 */
async function readText(path) {
  const bytes = await readFile(path);
  const encoding = ENCODING_OF_MARK[bytes.toString("hex", 0, 2)];
  if (!encoding && (!isUtf8(bytes) || bytes.includes(0))) {
    const lines = bytes.toString("latin1").split("\n");
    const line = 1 + lines.findIndex((text) => text.includes("\0") || !isUtf8(Buffer.from(text, "latin1")));
    throw new Error(`${path}, line ${line}: the text is not UTF-8; save it as UTF-8`);
  }
  return new TextDecoder(encoding).decode(bytes);
}

/**
 * Reads the user's own files as `itx deploy` does. esbuild would take any bytes for UTF-8.
 * @type {import("esbuild").Plugin}
 */
const asSaved = {
  name: "as saved",
  setup(build) {
    build.onLoad({ filter: /./, namespace: "file" }, async ({ path, with: attributes }) => {
      const known = loader[extname(path).toLowerCase()];
      if (!known || /[\\/]node_modules[\\/]/.test(path) || (attributes.type ?? "json") !== "json") return undefined;
      return { contents: await readText(path), loader: known };
    });
  },
};

/**
 * Resolves Node's modules as `itx deploy` does: to the sandbox's own, or to the project's readable-stream.
 * @param {string} project
 * @returns {import("esbuild").Plugin}
 */
const nodeModules = (project) => ({
  name: "node modules",
  setup(build) {
    build.onResolve({ filter: /^(node:)?[a-z_/]+$/ }, async ({ path, kind }) => {
      const name = path.replace(/^node:/, "");
      if (/^(buffer|crypto|events|path|process|util)$/.test(name)) return { path: name, namespace: "node" };
      if (name === "stream" || name === "stream/promises") {
        const found = await build.resolve("readable-stream", { kind: "require-call", resolveDir: project });
        if (found.path) return { path: name, namespace: "node" };
      }
      if (name === path || !isBuiltin(path)) return undefined;
      if (kind !== "import-statement") return { path, namespace: "node" };
      const remedy = name.startsWith("stream") ? "; run npm install readable-stream" : "";
      return { errors: [{ text: `the sandbox does not have the module "${path}"${remedy}` }] };
    });
    build.onLoad({ filter: /./, namespace: "node" }, ({ path }) => {
      const streams = {
        stream: 'require("readable-stream")',
        "stream/promises": 'require("readable-stream").promises',
      };
      const module = Reflect.get(streams, path) ?? `process.getBuiltinModule("${path}")`;
      const missing = `throw new Error("the sandbox does not have the module ${path}")`;
      return { contents: path.startsWith("node:") ? missing : `module.exports = ${module}`, resolveDir: project };
    });
  },
});

/** @type {typeof import("../bundle.js").bundle} */
export async function bundle(file) {
  const path = file instanceof URL ? fileURLToPath(file) : resolve(file);
  const { outputFiles } = await build({
    entryPoints: [path],
    absWorkingDir: dirname(path),
    bundle: true,
    write: false,
    format: "esm",
    platform: "browser",
    target: "es2024",
    conditions: ["workerd", "worker"],
    external: ["cloudflare:workers"],
    loader,
    plugins: [asSaved, nodeModules(dirname(path))],
    logLevel: "silent",
  });
  const mainModule = `${basename(path)}.bundle.js`;
  return { type: "inline", mainModule, modules: { [mainModule]: outputFiles[0].text } };
}

/** @type {typeof import("../bundle.js").provideModule} */
export async function provideModule(itx, { file, className, entrypoint, props, ...listing }) {
  const type = className ? "dynamic-durable-object" : "dynamic-worker";
  const capability = { type, source: await bundle(file), className, entrypoint, props };
  return itx.provideCapability({ ...listing, capability });
}
