// The selected box in words and numbers, which can be typed over.

import { byId, element } from "./dom.js";
import { contains, degrees, distance, turnedTo, volume, wrapAngle } from "./geometry.js";
import { floorAt, scene, storeyAt } from "./scene.js";
import { DECIMALS, counted, metres, nameOf, outcomeText } from "./wording.js";

const QUARTER_TURN = Math.PI / 2;
const baseOf = box => box.center[2] - box.size[2] / 2;
const moved = (box, axis, by) => ({ ...box, center: box.center.with(axis, box.center[axis] + by) });

function sideField(name, axis) {
  return {
    name,
    min: 10 ** -DECIMALS,
    read: box => box.size[axis],
    write(box, length) {
      // A box grows upwards from its base, and sideways from its middle.
      const lift = axis === 2 ? (length - box.size[2]) / 2 : 0;
      return { ...moved(box, 2, lift), size: box.size.with(axis, length) };
    },
  };
}

function placeField(name, axis, read) {
  return { name, read, write: (box, value) => moved(box, axis, value - read(box)) };
}

const FIELDS = [
  {
    name: "Yaw, °",
    decimals: 0,
    read: box => degrees(box.yaw),
    write: (box, angle) => turnedTo(box, angle / degrees(1)),
  },
  sideField("Length, m", 0),
  sideField("Width, m", 1),
  sideField("Height, m", 2),
  placeField("x, m", 0, box => box.center[0] + scene.origin[0]),
  placeField("y, m", 1, box => box.center[1] + scene.origin[1]),
  placeField("Above floor, m", 2, box => baseOf(box) - floorAt(box.center[2])),
];

/** A known class, however its case and separators are typed, or else a new one. */
function classNamed(typed, classes) {
  const name = typed.toWellFormed().replace(/[\s\p{Cc}]+/gu, " ").trim().normalize();
  const key = text => text.toLowerCase().replace(/(?<!\d)[\s_-]|[\s_-](?!\d)/g, "");
  return classes.find(known => key(known) === key(name)) ?? name;
}

/** A front is one of the four sides, or none. */
function showFacing(box) {
  const first = Number.isNaN(box.facing) ? box.yaw : box.facing;
  const sides = [0, 1, 2, 3].map(turns => wrapAngle(first + turns * QUARTER_TURN));
  const options = sides.map(angle => new Option(`${Math.round(degrees(angle))}°`, angle));
  byId("facing").replaceChildren(new Option("none", NaN), ...options);
  byId("facing").selectedIndex = Number.isNaN(box.facing) ? 0 : 1;
}

/** A partner is a proposal, which is named by the smallest box that it lies in. */
function showPartners(box, boxes) {
  const rows = (scene.partners[box.id] ?? []).map(({ place, weight }) => {
    const holders = boxes.filter(other => contains(other, place));
    const [holder] = holders.sort((a, b) => volume(a) - volume(b));
    const name = !holder ? "no box" : holder === box ? "this box" : nameOf(holder);
    const cells = [name, metres(distance(place, box.center)), weight.toFixed(2)];
    return element("tr", {}, ...cells.map(text => element("td", {}, text)));
  });
  byId("partners").tBodies[0].replaceChildren(...rows);
  byId("partners").hidden = !rows.length;
}

function factsOf(box, outcome) {
  const votes = scene.votes.filter(([, vote]) => contains(box, vote));
  return [
    outcome && outcomeText(box, outcome),
    scene.storeys.length > 1 && scene.storeys[storeyAt(box.center[2])].name,
    scene.votes.length && counted(votes.length, "vote"),
    box.isKept && "kept at any score",
  ].filter(Boolean).join(" · ");
}

export function connectInspector(session, stage) {
  const label = byId("label"), facing = byId("facing");
  const inputs = FIELDS.map(({ name, min = "", decimals = DECIMALS, write }) => {
    const step = 10 ** -decimals;
    const input = element("input", { type: "number", min, step, autocomplete: "off" });
    input.onchange = () => {
      const isValid = Number.isFinite(input.valueAsNumber) && !input.validity.rangeUnderflow;
      if (isValid) session.put(write(session.selected, input.valueAsNumber));
      else session.refresh();
    };
    byId("fields").append(element("label", {}, name, input));
    return input;
  });

  // An empty field makes the browser offer every class, and not only those like the present one.
  label.onfocus = () => Object.assign(label, { placeholder: label.value, value: "" });
  label.onblur = () => label.value = session.selected?.label ?? "";
  label.onchange = () => {
    const name = classNamed(label.value, session.classes);
    if (name && name !== session.selected.label) session.put({ ...session.selected, label: name });
  };
  facing.onchange = () => session.put({ ...session.selected, facing: Number(facing.value) });
  byId("deselect").onclick = () => session.select(null);
  byId("focus").onclick = () => stage.zoomTo(session.selected);
  byId("keep").onclick = () => session.put(session.selected);
  byId("adopt").onclick = () => session.add(session.selected);
  byId("delete").onclick = () => session.remove(session.selected);

  session.listeners.push(() => {
    const box = session.selected;
    byId("inspector").hidden = !box;
    if (!box) return;
    byId("selected-name").textContent = nameOf(box);
    byId("selected-facts").textContent = factsOf(box, session.outcomes.get(box.id));
    label.list.replaceChildren(...session.classes.toSorted().map(name => new Option(name)));
    label.value = box.label;
    FIELDS.forEach(({ read, decimals = DECIMALS }, index) => {
      inputs[index].value = read(box).toFixed(decimals);
    });
    showFacing(box);
    showPartners(box, session.kept);
    byId("fields").disabled = byId("delete").hidden = Boolean(box.isTrue);
    byId("keep").hidden = Boolean(box.isTrue || box.isKept);
    byId("adopt").hidden = !box.isTrue;
  });
}
