const PATHS = {
  approvals: "M3 11l2.5-7h9L17 11v5H3zM3 11h4l1 2h4l1-2h4",
  agents: "M4 4h12a1 1 0 011 1v8a1 1 0 01-1 1H9l-4 3v-3H4a1 1 0 01-1-1V5a1 1 0 011-1zM7.5 9h.01M12.5 9h.01",
  contexts: "M10 3l7 3.5L10 10 3 6.5zM3 10l7 3.5 7-3.5M3 13.5L10 17l7-3.5",
  streams: "M3 5h.01M7 5h10M3 10h.01M7 10h10M3 15h.01M7 15h6",
  repl: "M4 5.5L8.5 10 4 14.5M10.5 15H16",
  secrets: "M5 9h10v8H5zM7 9V6.5a3 3 0 016 0V9M10 12.5v1",
  rules: "M10 2.5l6 2.2V10c0 3.5-2.5 6-6 7.5C6.5 16 4 13.5 4 10V4.7zM7.5 10l2 2 3-4",
  tokens: "M9.2 10.8a3.5 3.5 0 11-.01-.01L16 4M13.5 6.5l2 2",
  usage: "M4 16v-5M8 16V4M12 16V8M16 16v-3",
  projects: "M3 5h5l1.5 2H17v9H3z",
  runs: "M3 5h7M6 10h8M11 15h6",
  people: "M8 9a2.7 2.7 0 100-5.4A2.7 2.7 0 008 9zM3 16.5a5 5 0 0110 0M13 4a2.7 2.7 0 010 4.8M15 12.3a5 5 0 012 4.2",
  permissions: "M5 3h10v14H5zM7.5 10l2 2 3-4",
  accounts: "M8.5 11.5l3-3M9 6l1.3-1.3a3.5 3.5 0 015 5L14 11M11 14l-1.3 1.3a3.5 3.5 0 01-5-5L6 9",
  attach: "M15.5 9.5l-5.6 5.6a3.5 3.5 0 01-5-5l6-6a2.3 2.3 0 013.3 3.3l-5.9 5.9a1.1 1.1 0 01-1.6-1.6L12 6.4",
  fork: "M10 17v-6M10 11L5 6V3M10 11l5-5V3",
  budgets:
    "M10 3a7 7 0 100 14 7 7 0 000-14zM12.2 7.8c-.4-.6-1.2-1-2.2-1-1.2 0-2.1.6-2.1 1.5 0 2.2 4.3 1.1 4.3 3.3 0 1-1 1.6-2.2 1.6-1 0-1.9-.4-2.3-1.1M10 5.5v9",
  start: "M5 17V3.5M5 4h10l-2.2 3.2L15 10.5H5",
  search: "M13 13a5.3 5.3 0 11.01-.01L17 17",
  menu: "M3 5h14M3 10h14M3 15h14",
  plus: "M10 4v12M4 10h12",
  check: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5L5 15",
  up: "M10 16V4M5 9l5-5 5 5",
  down: "M10 4v12M5 11l5 5 5-5",
  back: "M12 4l-6 6 6 6",
  open: "M8 5l5 5-5 5",
  copy: "M7 7h9v10H7zM4 13V3h9",
  pin: "M7 3h6M8 3v5l-3 4h10l-3-4V3M10 12v5",
  stop: "M10 3a7 7 0 100 14 7 7 0 000-14zM8 8h4v4H8zM9.3 9.3h1.4v1.4H9.3z",
  theme: "M10 3a7 7 0 100 14 7 7 0 000-14zM10 3v14M10 7h6M10 10h7M10 13h6",
  out: "M8 4H4v12h4M8.5 10H17M14 6.5l3 3.5-3 3.5",
};

export type IconName = keyof typeof PATHS;

export function icon(name: IconName) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  svg.appendChild(document.createElementNS(svg.namespaceURI, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
