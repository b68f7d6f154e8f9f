// For Node.js. It needs the npm package esbuild.

import type { At, CodeSource, Itx, Listing, Provision } from "./itx.js";

/** Bundles a local module with all that it imports, npm packages included. */
export function bundle(file: string | URL): Promise<CodeSource>;

/** Bundles a local module, and provides it: as a stateful object if `className` is given, and else as a worker. */
export function provideModule(
  itx: Itx,
  options: At & Listing & { file: string | URL; className?: string; entrypoint?: string; props?: object },
): Promise<Provision>;
