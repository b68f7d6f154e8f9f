const THEMES = ["system", "light", "dark"];

export const theme = () => localStorage.getItem("theme") ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

export function nextTheme() {
  localStorage.setItem("theme", THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  applyTheme();
}
