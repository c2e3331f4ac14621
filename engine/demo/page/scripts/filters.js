// The controls that choose what is shown.

import { byId, colored, element } from "./dom.js";
import { MATCH_IOU } from "./outcomes.js";
import { scene } from "./scene.js";
import { metres } from "./wording.js";

/** A row for each name, with a checkbox, a count, and a button that shows it alone. */
class Toggles {
  rows = new Map();

  /** `setting` is the view's list of the names that are hidden. */
  constructor(session, setting, list, showAll) {
    Object.assign(this, { session, setting, list, showAll });
    showAll.onclick = () => this.#hide([]);
  }

  #hide(names) {
    this.session.update({ [this.setting]: names });
  }

  #makeRow(name) {
    const box = element("input", { type: "checkbox", autocomplete: "off" });
    const count = element("span", { className: "detail" });
    const only = element("button", { className: "link", ariaLabel: `Only ${name}` }, "only");
    const text = element("span", { className: "name", title: name }, name);
    const row = element("li", {}, element("label", {}, box, text, count), only);
    box.onchange = () => {
      const others = this.session.view[this.setting].filter(other => other !== name);
      this.#hide(box.checked ? others : [...others, name]);
    };
    only.onclick = () => this.#hide([...this.rows.keys()].filter(other => other !== name));
    this.rows.set(name, { row, box, count });
    this.list.append(row);
  }

  /** Each entry has a `name`, a `color` and a `count`, and may be `isAbsent`. */
  show(entries) {
    const hidden = this.session.view[this.setting];
    for (const { row } of this.rows.values()) row.hidden = true;
    for (const entry of entries) {
      if (!this.rows.has(entry.name)) this.#makeRow(entry.name);
      const { row, box, count } = this.rows.get(entry.name);
      colored(row, entry.color).hidden = entry.isAbsent;
      box.checked = !hidden.includes(entry.name);
      count.textContent = entry.count;
    }
    this.showAll.disabled = !hidden.length;
  }
}

export function connectFilters(session) {
  const { view } = session, [score, cut] = [byId("score"), byId("cut")];
  const classes = new Toggles(session, "hiddenClasses", byId("classes"), byId("all-classes"));
  const marks = new Toggles(session, "hiddenMarks", byId("marks"), byId("all-marks"));
  const switches = byId("switches").querySelectorAll("input");
  const isOffered = {
    showsTruth: scene.hasTruth, colorsByMark: scene.hasTruth, showsVotes: scene.votes.length > 0,
  };

  byId("notes").textContent = scene.notes.join(" ");
  byId("comparison").hidden = !scene.hasTruth;
  byId("comparison").title = `A box fits an object if their IoU is above ${MATCH_IOU}`;
  score.min = Math.floor(100 * scene.lowestScore + 1e-6) / 100;
  score.oninput = () => {
    session.update({ threshold: Math.max(score.valueAsNumber, scene.lowestScore) });
  };
  Object.assign(cut, { min: 0, max: scene.cloud.tallest });
  cut.oninput = () => session.update({ cut: cut.valueAsNumber });
  for (const input of switches) {
    input.parentElement.hidden = isOffered[input.name] === false;
    input.onchange = () => session.update({ [input.name]: input.checked });
  }

  session.listeners.push(() => {
    score.value = view.threshold;
    byId("score-value").value = view.threshold.toFixed(3).replace(/0$/, "");
    cut.value = view.cut;
    byId("cut-value").value = cut.ariaValueText = `${metres(view.cut)} above floor`;
    for (const input of switches) input.checked = view[input.name];

    const byClass = Map.groupBy(session.inStorey, box => box.label);
    classes.show(session.classes.toSorted((a, b) => a.localeCompare(b)).map(name => ({
      name,
      color: session.classColor(name),
      count: byClass.get(name)?.filter(box => !box.isTrue).length,
      isAbsent: !byClass.has(name),
    })));

    // A true box counts only if it was missed. Otherwise its detection stands for both.
    const counted = session.inStorey.filter(box => !view.hiddenClasses.includes(box.label)
      && (!box.isTrue || session.markOf(box) === "missed"));
    const byMark = Map.groupBy(counted, box => session.markOf(box));
    marks.show(Object.entries(scene.markColors)
      .map(([name, color]) => ({ name, color, count: byMark.get(name)?.length ?? 0 })));
  });
}
