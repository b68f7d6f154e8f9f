/**
 * Calls `fetch` with one Request, as a shadow expects it, and heeds its signal.
 * @param {import("./handles.js").Remote} remote
 * @param {any[]} args
 * @param {import("./handles.js").Barrier} barrier
 * @returns {Promise<unknown>}
 */
export async function fetchThrough(remote, [input, init], barrier) {
  const request = new Request(input, init?.body ? { duplex: "half", ...init } : init);
  // capnweb streams every body. The door passes this one on whole however late it comes, so it can follow a redirect.
  const streams = init?.body instanceof ReadableStream || Symbol.asyncIterator in Object(init?.body);
  if (init?.body && !streams) request.headers.set("itx-whole", "1");
  const signal = init?.signal ?? input.signal;
  signal?.throwIfAborted();
  const response = remote.call([request], barrier);
  if (!signal) return response;
  return new Promise((resolve, reject) => {
    const abort = () => {
      reject(signal.reason);
      response.then((late) => late.body?.cancel()).catch(() => {});
    };
    signal.addEventListener("abort", abort);
    response.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
