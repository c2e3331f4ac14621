// Making and finding elements. Text only ever enters as text nodes, so names cannot become markup.

export const byId = id => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function colored(target, color) {
  target.style.setProperty("--color", color);
  return target;
}

export function moveTo(target, [column, row]) {
  target.style.translate = `${Math.round(column)}px ${Math.round(row)}px`;
  return target;
}
