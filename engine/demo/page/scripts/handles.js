// Knobs on the selected box that move it, turn it, and push each of its faces.

import { byId, element, moveTo } from "./dom.js";
import { distance, dot, minus, placeOn, plus, rotate, turnedTo } from "./geometry.js";
import { pixelOf } from "./gestures.js";
import { scene } from "./scene.js";

const THINNEST = 0.01 * scene.scale;
const CLOSEST = 16; // pixels between two knobs; nearer than that, the later one is hidden

// A knob sits at `signs` on the box. `drag` gives the box after a drag between two pixels.
const MOVE = {
  kind: "move",
  title: "Move",
  signs: [0, 0, 0],
  drag(box, camera, ...pixels) {
    const [from, to] = pixels.map(pixel => camera.placeAt(pixel, box.center));
    return from && to && { ...box, center: plus(box.center, minus(to, from).with(2, 0)) };
  },
};

const TURN = {
  kind: "turn",
  title: "Turn",
  signs: [1, 1, 1],
  drag(box, camera, ...pixels) {
    const pivot = placeOn(box, [0, 0, 1]);
    const [from, to] = pixels.map(pixel => camera.placeAt(pixel, pivot));
    const bearing = place => Math.atan2(place[1] - pivot[1], place[0] - pivot[0]);
    return from && to && turnedTo(box, box.yaw + bearing(to) - bearing(from));
  },
};

/** The opposite face stays where it is. */
function faceKnob(axis, side) {
  const signs = [0, 0, 0].with(axis, side);
  return {
    kind: "resize",
    title: `Change the ${["length", "width", "height"][axis]}`,
    signs,
    drag(box, camera, ...pixels) {
      // The pointer is followed on the plane along the face's normal that best faces the camera.
      const outwards = rotate(signs, box.yaw), toViewer = camera.axes[2];
      const normal = plus(toViewer, outwards, -dot(toViewer, outwards));
      const [from, to] = pixels.map(pixel => camera.placeAt(pixel, placeOn(box, signs), normal));
      if (!from || !to) return null;
      const growth = Math.max(dot(minus(to, from), outwards), THINNEST - box.size[axis]);
      const size = box.size.with(axis, box.size[axis] + growth);
      return { ...box, size, center: plus(box.center, outwards, growth / 2) };
    },
  };
}

const KNOBS = [MOVE, TURN, ...[0, 1, 2].flatMap(axis => [faceKnob(axis, 1), faceKnob(axis, -1)])];

export class Handles {
  constructor(session, camera) {
    Object.assign(this, { session, camera });
    this.knobs = KNOBS.map(knob => this.#make(knob));
    byId("handles").append(...this.knobs);
  }

  #make({ kind, title, drag }) {
    const { session, camera } = this;
    const knob = element("div", { className: `handle ${kind}`, title, hidden: true });
    let start = null;
    knob.onpointerdown = event => {
      byId("view").focus(); // which first commits whatever was being typed
      knob.setPointerCapture(event.pointerId);
      start = { box: session.selected, pixel: pixelOf(event, byId("view")) };
      this.held = knob;
      event.preventDefault();
    };
    knob.onpointermove = event => {
      const draft = start && drag(start.box, camera, start.pixel, pixelOf(event, byId("view")));
      if (draft) session.update({}, { draft });
    };
    knob.onlostpointercapture = () => {
      start = this.held = null;
      if (session.draft) session.put(session.draft);
    };
    return knob;
  }

  /** Returns the rectangles that the knobs cover. */
  draw() {
    const { camera, session: { selected, isAdding } } = this, placed = [];
    KNOBS.forEach(({ signs, kind }, index) => {
      const knob = this.knobs[index];
      knob.hidden = !selected || selected.isTrue || isAdding
        || (camera.pose.isTop && kind === "resize" && signs[2] !== 0);
      if (knob.hidden) return;
      const pixel = camera.project(...placeOn(selected, signs)).slice(0, 2);
      const isClear = pixel.every(Number.isFinite)
        && placed.every(other => distance(other, pixel) >= CLOSEST);
      knob.hidden = !isClear && knob !== this.held;
      if (!knob.hidden) placed.push(pixel);
      moveTo(knob, pixel);
    });
    const reach = CLOSEST / 2;
    return placed.map(([x, y]) => ({
      left: x - reach, right: x + reach, top: y - reach, bottom: y + reach,
    }));
  }
}
