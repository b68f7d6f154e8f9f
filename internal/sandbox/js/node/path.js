// node:path, for POSIX. The working directory is the root.

export const sep = "/";
export const delimiter = ":";

/** @param {string} path */
function segmentsOf(path) {
  if (typeof path !== "string") throw new TypeError('The "path" argument must be of type string');
  const segments = [];
  for (const name of path.split("/")) {
    if (name === "" || name === ".") continue;
    if (name === ".." && segments.length > 0 && segments.at(-1) !== "..") segments.pop();
    else if (name !== ".." || !isAbsolute(path)) segments.push(name);
  }
  return segments;
}

/** @param {string} path */
export const isAbsolute = (path) => path.startsWith("/");

/** @param {string} path */
export function normalize(path) {
  const inner = segmentsOf(path).join("/");
  if (isAbsolute(path) && inner === "") return "/";
  return (isAbsolute(path) ? "/" : "") + (inner || ".") + (path.endsWith("/") ? "/" : "");
}

/** @param {string[]} paths */
export const join = (...paths) => normalize(paths.filter((path) => segmentsOf(path) && path !== "").join("/"));

/** @param {string[]} paths */
export const resolve = (...paths) =>
  `/${segmentsOf(`/${paths.slice(Math.max(paths.findLastIndex(isAbsolute), 0)).join("/")}`).join("/")}`;

/** @type {(from: string, to: string) => string} */
export function relative(from, to) {
  const [up, down] = [segmentsOf(resolve(from)), segmentsOf(resolve(to))];
  let shared = 0;
  while (shared < up.length && up[shared] === down[shared]) shared++;
  return [...up.slice(shared).fill(".."), ...down.slice(shared)].join("/");
}

/** @param {string} path */
export function parse(path) {
  const root = isAbsolute(path) ? "/" : "";
  const trimmed = path.replace(/(?<!\/)\/+$/, "");
  const slash = trimmed.lastIndexOf("/");
  const base = trimmed.slice(slash + 1);
  const dot = base === ".." ? 0 : base.lastIndexOf(".");
  const ext = dot > 0 ? base.slice(dot) : "";
  return {
    root,
    dir: slash > 0 ? trimmed.slice(0, slash) : root,
    base,
    ext,
    name: base.slice(0, base.length - ext.length),
  };
}

/** @param {Partial<ReturnType<typeof parse>>} parts */
export function format({ root = "", dir, base, name = "", ext = "" }) {
  const file = base || name + (ext === "" || ext.startsWith(".") ? ext : `.${ext}`);
  return dir && dir !== root ? `${dir}/${file}` : root + file;
}

/** @param {string} path */
export const dirname = (path) => parse(path).dir || ".";

/** @param {string} path */
export const extname = (path) => parse(path).ext;

/** @param {string} path */
export function basename(path, suffix = "") {
  const { base } = parse(path);
  return base.endsWith(suffix) && (base !== suffix || path === suffix)
    ? base.slice(0, base.length - suffix.length)
    : base;
}

export const posix = {
  sep,
  delimiter,
  isAbsolute,
  normalize,
  join,
  resolve,
  relative,
  parse,
  format,
  dirname,
  extname,
  basename,
};
export default Object.assign(posix, { posix });
