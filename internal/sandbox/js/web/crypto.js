// The global crypto.

import { bytesOf } from "../codec.js";
import { host } from "../host.js";
import { DOMException } from "./exception.js";

const MAX_RANDOM_BYTES = 65_536;

export const crypto = {
  get subtle() {
    return host.load("web/subtle.js").subtle;
  },
  /**
   * @template {ArrayBufferView} T
   * @param {T} array
   */
  getRandomValues(array) {
    if (!ArrayBuffer.isView(array) || !/int/i.test(String(Reflect.get(array, Symbol.toStringTag)))) {
      throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
    }
    if (array.byteLength > MAX_RANDOM_BYTES) {
      throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
    }
    host.randomFill(bytesOf(array));
    return array;
  },
  randomUUID() {
    const hex = host.randomId();
    const variant = "89ab"[Number.parseInt(hex[16], 16) & 3];
    return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20)}`;
  },
};
