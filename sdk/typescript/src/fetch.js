/**
 * Calls `fetch` with one Request, as a shadow expects it, and heeds its signal.
 * @param {import("./handles.js").Remote} remote
 * @param {any[]} args
 * @param {import("./handles.js").Barrier} barrier
 * @returns {Promise<unknown>}
 */
export async function fetchThrough(remote, [input, init], barrier) {
  const request = new Request(input, init?.body ? { duplex: "half", ...init } : init);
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
