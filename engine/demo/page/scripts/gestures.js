// Mouse, touch and keys on the 3D view, which move the camera or pick something.

import { distance, minus } from "./geometry.js";

const TAP_SLACK = 6; // pixels that a pointer may stray and still click
const KEY_STEP = 30; // pixels of dragging that an arrow key is worth
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 1.25, "=": 1.25, "-": 0.8 };

export function pixelOf(event, view) {
  const { left, top } = view.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** `onHover` gets null when the pointer leaves or starts to drag. */
export function listenForGestures(view, camera, { onTap, onDoubleTap, onHover }) {
  const pointers = new Map(); // the last pixel of each one that is down
  let tap = null; // where the only pointer came down, for as long as it stays there

  // A plan is slid about, and a room is turned. The other buttons and Shift do the opposite.
  function drag([right, down], isOpposite) {
    if (camera.pose.isTop === isOpposite) camera.orbit(right, down);
    else camera.pan(right, down);
  }

  function pinch(from, to, other) {
    camera.pan(...minus(to, from).map(step => step / 2));
    const middle = to.map((value, axis) => (value + other[axis]) / 2);
    camera.zoom((distance(to, other) + 1) / (distance(from, other) + 1), middle);
  }

  view.addEventListener("pointerdown", event => {
    view.focus(); // which first commits whatever was being typed
    view.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pixelOf(event, view));
    tap = pointers.size === 1 && event.button === 0 ? pixelOf(event, view) : null;
  });
  view.addEventListener("pointermove", event => {
    const from = pointers.get(event.pointerId), to = pixelOf(event, view);
    if (!from) return onHover(to);
    if (tap && distance(tap, to) < TAP_SLACK) return;
    tap = null;
    onHover(null);
    const other = [...pointers.values()].find(pixel => pixel !== from);
    if (other) pinch(from, to, other);
    else drag(minus(to, from), event.shiftKey || event.buttons > 1);
    pointers.set(event.pointerId, to);
  });
  view.addEventListener("pointerup", event => {
    if (pointers.delete(event.pointerId) && tap) onTap(tap);
  });
  view.addEventListener("pointercancel", event => pointers.delete(event.pointerId));
  view.addEventListener("pointerleave", () => onHover(null));
  view.addEventListener("dblclick", event => onDoubleTap(pixelOf(event, view)));
  view.addEventListener("contextmenu", event => event.preventDefault());

  // On the parent, so that the wheel also works over a handle. A touchpad's pinch sets Ctrl.
  view.parentElement.addEventListener("wheel", event => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    camera.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.0015)), pixelOf(event, view));
  }, { passive: false });

  view.addEventListener("keydown", event => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) drag(ARROWS[event.key].map(sign => sign * KEY_STEP), event.shiftKey);
    else if (event.key in ZOOMS) camera.zoom(ZOOMS[event.key]);
    else if (event.key === "Enter") onTap([camera.width / 2, camera.height / 2]);
    else return;
    event.preventDefault();
  });
}
