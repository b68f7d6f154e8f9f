// Files on their way to an agent, and those that it has.

import { get } from "../api/rest.ts";
import { el, fill, h } from "../ui/dom.ts";
import { icon } from "../ui/icons.ts";
import { acting, iconButton, muted, toast } from "../ui/parts.ts";
import type { Store } from "../ui/store.ts";
import { bytesOf } from "../ui/value.ts";
import type { AttachmentRef } from "./api.ts";

const MIB = 1 << 20;
const IMAGE = /^image\/(png|jpeg|gif|webp)$/;
const PREVIEW_PX = 640;

function sizeOf(bytes: number) {
  const [unit, length] = bytes >= MIB ? ["MiB", MIB] : bytes >= 1024 ? ["KiB", 1024] : ["B", 1];
  return `${Number((bytes / length).toFixed(1))} ${unit}`;
}

const label = (name: string, size: number) => [icon("attach"), el("span.name", name), muted(sizeOf(size))];

/** The server has the same limits. These spare a long upload that it would refuse. */
function objectionTo(files: File[]) {
  const large = files.find(({ size }) => size > 10 * MIB);
  if (large) return `${large.name} has ${sizeOf(large.size)}, and the limit for a file is 10 MiB.`;
  if (files.reduce((sum, { size }) => sum + size, 0) > 16 * MIB) return "A message's files may have 16 MiB together.";
  return files.length > 20 && "A message may have 20 files.";
}

/** Adds files to those that are chosen, or says why it cannot. */
export function choose(chosen: Store<File[]>, more: Iterable<File>) {
  const all = [...chosen.value, ...more];
  const objection = objectionTo(all);
  if (objection) toast(objection, "bad");
  else chosen.value = all;
}

/** The files that are chosen, each of which can be taken out again. */
export function chosenFiles(chosen: Store<File[]>, signal: AbortSignal) {
  const element = h("ul.files", { "aria-label": "Files to send" });
  chosen.watch(signal, (files) => {
    const without = (file: File) => () => Object.assign(chosen, { value: files.filter((other) => other !== file) });
    const remove = (file: File) => iconButton("close", `Remove ${file.name}`, without(file));
    fill(
      element,
      files.map((file) => el("li.file.line.framed", label(file.name, file.size), remove(file))),
    );
  });
  return element;
}

/** Returns a file as the API takes it. */
export function encode(file: File) {
  return new Promise<{ name: string; mediaType: string; data: string }>((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Attach it again.`));
    reader.onload = () => {
      const url = reader.result as string;
      const data = file.size > 0 ? url.slice(url.lastIndexOf(",") + 1) : "";
      resolve({ name: file.name, mediaType: file.type || "application/octet-stream", data });
    };
    reader.readAsDataURL(file);
  });
}

/** Whatever a file claims to be, the browser gets it as bytes to save, and never as a page. */
async function load(agentUrl: string, { id }: AttachmentRef) {
  const { data } = await get<{ data?: string }>(`${agentUrl}:attachment`, { id });
  return new Blob([bytesOf(data)], { type: "application/octet-stream" });
}

/** An image is loaded once it is in view, and painted on a canvas, since the page may load no image. */
function preview(agentUrl: string, ref: AttachmentRef) {
  const canvas = h("canvas.framed", { role: "img", "aria-label": ref.name || "An image" });
  async function paint() {
    const image = await createImageBitmap(await load(agentUrl, ref));
    const scale = Math.min(1, PREVIEW_PX / Math.max(image.width, image.height));
    [canvas.width, canvas.height] = [Math.ceil(image.width * scale), Math.ceil(image.height * scale)];
    canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
    image.close();
  }
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
    observer.disconnect();
    paint().catch(() => canvas.remove()); // It can still be saved.
  });
  observer.observe(canvas);
  return canvas;
}

/** An agent's attachments, each with a button that saves it. */
export function attached(agentUrl: string, refs: AttachmentRef[] = []) {
  const items = refs.map((ref) => {
    const name = ref.name || ref.mediaType;
    const save = acting(async () => {
      const href = URL.createObjectURL(await load(agentUrl, ref));
      h("a", { href, download: ref.name || "attachment" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
    const button = h("button.file", { title: `Save ${name}`, onclick: save }, label(name, ref.size ?? 0));
    return el("li", IMAGE.test(ref.mediaType) && preview(agentUrl, ref), button);
  });
  return items.length > 0 && el("ul.files", items);
}
