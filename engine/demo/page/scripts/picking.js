// What lies under a pixel of the view.

import { isHit, volume } from "./geometry.js";
import { floorAt, scene } from "./scene.js";

const PICK_RADIUS = 7; // pixels
const NEW_SIDE = 0.6 * scene.scale; // of a new box with no other to take after

/** The smallest first, since a large box often holds small ones. True boxes come last. */
export function boxesAt(pixel, camera, boxes) {
  const ray = camera.rayThrough(pixel);
  return boxes.filter(box => isHit(box, ray))
    .sort((a, b) => Boolean(a.isTrue) - Boolean(b.isTrue) || volume(a) - volume(b));
}

export const isPointShown = (place, session) =>
  session.isInStorey(place) && place[2] - floorAt(place[2]) <= session.view.cut;

/** The nearest point that is shown there, or else the place on the floor, if any. */
export function surfaceAt(pixel, camera, session) {
  const { xyz } = scene.cloud;
  let nearest = null, least = 1;
  for (let i = 0; i < xyz.length; i += 3) {
    const [column, row, depth] = camera.project(xyz[i], xyz[i + 1], xyz[i + 2]);
    const isUnder = (column - pixel[0]) ** 2 + (row - pixel[1]) ** 2 < PICK_RADIUS ** 2;
    if (!isUnder || depth < -1 || depth >= least) continue;
    const place = [...xyz.subarray(i, i + 3)];
    if (isPointShown(place, session)) [nearest, least] = [place, depth];
  }
  const { floor } = scene.storeys[Math.max(0, session.view.storey)];
  return nearest ?? camera.placeAt(pixel, [0, 0, floor]);
}

/** A box like `model`, or a plain one. It stands on the floor unless `place` is well above it. */
export function newBoxAt([x, y, z], model) {
  const { label = "object", size = [NEW_SIDE, NEW_SIDE, NEW_SIDE], yaw = 0 } = model ?? {};
  const floor = floorAt(z), stands = z - floor < 1.5 * size[2];
  return { label, size, yaw, facing: NaN, center: [x, y, stands ? floor + size[2] / 2 : z] };
}
