import { basename, dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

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
    loader: { ".html": "text", ".sql": "text", ".md": "text" },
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
