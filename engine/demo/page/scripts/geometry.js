// Vectors and upright boxes. A box has a `center`, a `size` and a `yaw`, as in a box file.

export const UP = [0, 0, 1];
// The bottom face counter-clockwise, then the top face above it.
const CORNER_SIGNS = [-1, 1].flatMap(z => [[-1, -1, z], [1, -1, z], [1, 1, z], [-1, 1, z]]);
const EDGES = [0, 1, 2, 3].flatMap(i => [[i, (i + 1) % 4], [i + 4, (i + 1) % 4 + 4], [i, i + 4]]);

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const plus = (a, b, times = 1) => a.map((value, axis) => value + times * b[axis]);
export const minus = (a, b) => plus(a, b, -1);
export const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);
export const distance = (a, b) => Math.hypot(...minus(a, b));
export const heading = angle => [Math.cos(angle), Math.sin(angle), 0];
export const wrapAngle = angle => Math.atan2(Math.sin(angle), Math.cos(angle));
export const degrees = angle => angle * 180 / Math.PI;
export const volume = ({ size }) => size[0] * size[1] * size[2];

/** A vector turned counter-clockwise about z. */
export function rotate([x, y, z], angle) {
  const cos = Math.cos(angle), sin = Math.sin(angle);
  return [x * cos - y * sin, x * sin + y * cos, z];
}

/** A place on a box. `signs` run from -1 to 1 along each of its own axes. */
export function placeOn(box, signs) {
  return plus(box.center, rotate(signs.map((sign, axis) => sign * box.size[axis] / 2), box.yaw));
}

const inFrameOf = (box, place) => rotate(minus(place, box.center), -box.yaw);

export const corners = box => CORNER_SIGNS.map(signs => placeOn(box, signs));

export function edges(box) {
  const places = corners(box);
  return EDGES.map(([from, to]) => [places[from], places[to]]);
}

export function contains(box, place) {
  return inFrameOf(box, place).every((value, axis) => Math.abs(value) <= box.size[axis] / 2);
}

/** The box with a new yaw. Its front turns with it. */
export function turnedTo(box, yaw) {
  return { ...box, yaw: wrapAngle(yaw), facing: wrapAngle(box.facing + yaw - box.yaw) };
}

/** The angle of the smallest rectangle around the places, up to 45°. Walls lie along it. */
export function wallAngle(places) {
  const angles = Array.from({ length: 90 }, (_, step) => (step - 45) / degrees(1));
  const spread = values => Math.max(...values) - Math.min(...values);
  const along = angle => spread(places.map(([x, y]) => x * Math.cos(angle) + y * Math.sin(angle)));
  const areas = angles.map(angle => along(angle) * along(angle + Math.PI / 2));
  return angles[areas.indexOf(Math.min(...areas))];
}

/** Whether a ray passes through a box: the stretches between each pair of faces must overlap. */
export function isHit(box, { origin, direction }) {
  const start = inFrameOf(box, origin), step = rotate(direction, -box.yaw);
  let enters = 0, leaves = Infinity;
  for (const axis of [0, 1, 2]) {
    const ends = [-1, 1].map(side => (side * box.size[axis] / 2 - start[axis]) / step[axis]);
    enters = Math.max(enters, Math.min(...ends));
    leaves = Math.min(leaves, Math.max(...ends));
  }
  return enters <= leaves;
}

/** Intersection over union of the volumes; 0 where a volume is 0. */
export function boxIou(a, b) {
  const rise = a.center[2] - b.center[2];
  const height = Math.min(rise + a.size[2] / 2, b.size[2] / 2)
    - Math.max(rise - a.size[2] / 2, -b.size[2] / 2);
  const shared = height > 0 ? height * sharedArea(a, b) : 0;
  return shared && shared / (volume(a) + volume(b) - shared);
}

/** The footprint of `a` is clipped by each side of `b` in turn. */
function sharedArea(a, b) {
  let outline = corners(a).slice(0, 4).map(corner => inFrameOf(b, corner));
  for (const [axis, side] of [[0, 1], [0, -1], [1, 1], [1, -1]]) {
    const inside = place => b.size[axis] / 2 - side * place[axis];
    outline = outline.flatMap((to, index, all) => {
      const from = all.at(index - 1), kept = inside(to) >= 0 ? [to] : [];
      if (inside(from) >= 0 === inside(to) >= 0) return kept;
      return [plus(from, minus(to, from), inside(from) / (inside(from) - inside(to))), ...kept];
    });
  }
  const strips = outline.map(([x, y], index) => {
    const [lastX, lastY] = outline.at(index - 1);
    return (lastX + x) * (y - lastY) / 2;
  });
  return Math.abs(strips.reduce((sum, strip) => sum + strip, 0));
}
