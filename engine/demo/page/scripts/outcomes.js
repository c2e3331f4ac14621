// What became of each box. This is the rule of `utils/outcomes.py`, which a test holds it to. It is
// needed here as well because every edit can change the outcomes.

import { boxIou } from "./geometry.js";
import { scene } from "./scene.js";

export const MATCH_IOU = 0.25;
const overlapsByBox = new WeakMap(); // an edit makes a new box, so these never go stale

/** Whether the truth is complete for a class. If not, it cannot show a box to be false. */
const isLabelled = label => scene.labelledClasses?.includes(label) ?? true;

/** The true boxes that a box fits, the best first. */
function overlapsOf(box, truth) {
  if (!overlapsByBox.has(box)) {
    const reach = ({ size }) => (size[0] + size[1]) / 2;
    const isNear = object => Math.abs(object.center[0] - box.center[0]) < reach(object) + reach(box)
      && Math.abs(object.center[1] - box.center[1]) < reach(object) + reach(box);
    const overlaps = truth.filter(isNear).map(object => ({ object, iou: boxIou(box, object) }));
    overlaps.sort((a, b) => b.iou - a.iou);
    overlapsByBox.set(box, overlaps.filter(({ iou }) => iou > MATCH_IOU));
  }
  return overlapsByBox.get(box);
}

/** For the id of each box, true or not: its `mark`, the `other` box concerned, and their `iou`. */
export function markBoxes(boxes, truth) {
  const outcomes = new Map(truth.map(object => [object.id, { mark: "missed" }]));
  for (const box of boxes.toSorted((a, b) => (b.score ?? 1) - (a.score ?? 1))) {
    const overlaps = overlapsOf(box, truth);
    const own = overlaps.find(({ object }) => object.label === box.label);
    const { object, iou } = own ?? overlaps[0] ?? {};
    const before = outcomes.get(object?.id)?.mark;
    let mark = !own ? "wrong class" : before === "found" ? "false" : "found";
    if (!object) mark = isLabelled(box.label) ? "false" : "not labelled";
    outcomes.set(box.id, { mark, other: object, iou });
    if (mark === "found" || before === "missed") outcomes.set(object.id, { mark, other: box, iou });
  }
  return outcomes;
}
