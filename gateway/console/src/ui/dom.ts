// All of the console's HTML is made here. A string only ever becomes a text node or an attribute's value.

export type Child = Node | string | number | false | null | undefined | Child[];
type Handlers = { [Name in keyof HTMLElementEventMap as `on${Name}`]?: (event: HTMLElementEventMap[Name]) => unknown };
type Attributes = Handlers & Record<string, unknown>;
type TagOf<Selector extends string> = Selector extends `${infer Tag}.${string}` ? Tag : Selector;
type ElementOf<Tag> = Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : never;

const REORDERING = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

/** Spells a character as an escape. */
export const escaped = (character: string) =>
  character.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

function nodesOf(child: Child): (Node | string)[] {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  // Text that could reorder itself or its neighbours shows how it would.
  return child || child === 0 ? [String(child).replaceAll("\r\n", "\n").replace(REORDERING, escaped)] : [];
}

/** Makes an element such as "button.primary". An attribute that is false or absent is left out. */
export function h<Selector extends string>(selector: Selector, attributes?: Attributes, ...children: Child[]) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  if (tag === "button") element.setAttribute("type", "button");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value as EventListener);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element as ElementOf<TagOf<Selector>>;
}

/** Makes an element that has no attributes. It is apart from [h] so that data is never taken for attributes. */
export const el = <Selector extends string>(selector: Selector, ...children: Child[]) => h(selector, {}, children);

/** Replaces an element's children. */
export const fill = (element: Element, ...children: Child[]) => element.replaceChildren(...nodesOf(children));

let lastId = 0;
export const newId = () => `id${++lastId}`;

const FOCUSABLE = "a, button, input, select, textarea, summary";
const drawn = new WeakMap<Element, { key: string; state: string }>();

/**
 * Makes a container show a list. An item that has not changed keeps its element, and one that has keeps the
 * focus, so that a live update never takes the keyboard's place away.
 */
export function sync<T>(container: Element, items: T[], keyOf: (item: T) => string, draw: (item: T) => Element) {
  const before = new Map([...container.children].map((element) => [drawn.get(element)?.key, element]));
  let focus: HTMLElement | undefined;
  const after = items.map((item) => {
    const now = { key: keyOf(item), state: JSON.stringify(item) };
    const old = before.get(now.key);
    if (old && drawn.get(old)?.state === now.state) {
      if (old.contains(document.activeElement)) focus = document.activeElement as HTMLElement;
      return old;
    }
    const element = draw(item);
    drawn.set(element, now);
    const place = old ? [...old.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement as Element) : -1;
    focus ??= element.querySelectorAll<HTMLElement>(FOCUSABLE)[place];
    return element;
  });
  const kept = new Set(after);
  for (const element of [...container.children]) if (!kept.has(element)) element.remove();
  let next = container.firstElementChild;
  for (const element of after) {
    if (element === next) next = next.nextElementSibling;
    else container.insertBefore(element, next);
  }
  if (focus && focus !== document.activeElement) focus.focus({ preventScroll: true });
}

/** Returns a function that draws a container again only when what it shows has changed. */
export function view<T>(container: Element, draw: (state: T) => Child) {
  const wrapped = (state: T) => el("div.contents", draw(state));
  return (state: T) => sync(container, [state], () => "", wrapped);
}

/** Returns a function that calls another at most once a frame. */
export function eachFrame(draw: () => void) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}

/** Keeps a scrolling element at its end as its content grows, unless the reader has scrolled away. */
export function stickToEnd(scroller: HTMLElement, content: Element, signal: AbortSignal) {
  let stuck = true;
  let lastTop = 0;
  scroller.addEventListener("scroll", () => {
    const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    stuck = atEnd || (stuck && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
  });
  const observer = new ResizeObserver(() => stuck && scroller.scrollTo(0, scroller.scrollHeight));
  observer.observe(content);
  observer.observe(scroller);
  signal.addEventListener("abort", () => observer.disconnect());
  return () => {
    stuck = true;
  };
}
