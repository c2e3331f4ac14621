// The list of the boxes that are shown.

import { byId, colored, element } from "./dom.js";
import { clamp } from "./geometry.js";
import { counted, scoreText, sizeText } from "./wording.js";

const ROWS_AT_ONCE = 200; // a building's thousands of rows would slow every change

export function connectList(session, stage) {
  const list = byId("list");
  let length = ROWS_AT_ONCE, lastSelectedId = null;

  function rowOf(box) {
    const row = element(
      "li",
      { id: `box${box.id}`, role: "option", ariaSelected: box === session.selected },
      colored(element("span", { className: "swatch" }), session.colorOf(box)),
      element("span", { className: "name", title: box.label }, box.label),
      element("span", { className: "detail" }, session.markOf(box) ?? sizeText(box)),
      element("span", {}, scoreText(box)),
    );
    row.classList.toggle("true", Boolean(box.isTrue));
    row.onclick = () => {
      list.focus({ preventScroll: true });
      session.select(box);
    };
    row.onpointerenter = () => stage.hover(box);
    return row;
  }

  // Taking the focus commits what was being typed, which would replace the row in mid-click.
  list.onmousedown = event => event.preventDefault();
  list.onpointerleave = () => stage.hover(null);
  list.onkeydown = event => {
    const { shown, selected } = session, step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    session.select(shown[clamp(shown.indexOf(selected) + step, 0, shown.length - 1)]);
  };
  byId("more").onclick = () => {
    length += ROWS_AT_ONCE;
    session.refresh();
  };

  session.listeners.push(() => {
    const { shown, kept, selected } = session, own = shown.filter(box => !box.isTrue).length;
    const listed = shown.filter((box, index) => index < length || box === selected);
    const rows = listed.map(rowOf), firstTrue = listed.findIndex(box => box.isTrue);
    const heading = counted(shown.length - own, "true box", "true boxes");
    if (firstTrue >= 0) rows.splice(firstTrue, 0, element("li", { role: "presentation" }, heading));
    list.replaceChildren(...rows);
    list.setAttribute("aria-activedescendant", selected ? `box${selected.id}` : "");
    byId("empty").hidden = kept.length > 0;
    byId("more").hidden = shown.length <= length;
    byId("count").textContent = (own < kept.length ? `${own.toLocaleString("en")} of ` : "")
      + counted(kept.length, "box", "boxes");
  });

  // Last of all, since the inspector takes its room from the list or lies above it.
  session.listeners.push(() => queueMicrotask(() => {
    const id = session.selected?.id;
    if (id !== undefined && id !== lastSelectedId) {
      byId(`box${id}`).scrollIntoView({ block: "nearest" });
      byId("inspector").scrollIntoView({ block: "start" });
    }
    lastSelectedId = id;
  }));
}
