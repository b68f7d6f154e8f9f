// The types of the names that the manual's examples take for granted. See given.js.
// biome-ignore-all lint/suspicious/noExplicitAny: An example's reader supplies these.

declare const itx: import("itx").Itx;
declare const child: import("itx").Itx;
declare const stream: import("itx").Stream;
declare const token: string;
declare const vars: Record<string, any>;

declare module "cloudflare:workers" {
  export const DurableObject: any;
  export const WorkerEntrypoint: any;
}
