export const $ = (id) => document.getElementById(id);

// Strings become text nodes, so a name is never read as markup.
export function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// An unchanged text is left alone, or a screen reader would say it again at every frame.
export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export function number(value) {
  const size = Math.abs(value);
  const digits = size && size < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: size < 10 ? 2 : size < 100 ? 1 : 0 };
  return (value + 0).toLocaleString("en", digits).replace("-", "−");
}

const CAPS = { up: "↑", down: "↓", left: "←", right: "→", space: "Space", enter: "Enter" };
export const keycap = (key) => element("kbd", "", CAPS[key] ?? key.toUpperCase());
