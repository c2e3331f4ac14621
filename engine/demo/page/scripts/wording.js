// How boxes are put into words.

import { scene } from "./scene.js";

// Objects much smaller than furniture are measured more finely.
export const DECIMALS = scene.scale < 0.5 ? 3 : 2;

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
export const metres = length => `${length.toFixed(DECIMALS)} m`;
export const sizeText = box => `${box.size.map(side => side.toFixed(DECIMALS)).join(" × ")} m`;
export const scoreText = box => box.isTrue ? "" : box.score?.toFixed(2) ?? "added";
export const nameOf = box => box.isTrue ? `true ${box.label}` : `${box.label} ${scoreText(box)}`;

/** The mark and its reason. */
export function outcomeText(box, { mark, other, iou }) {
  if (!other) return mark;
  if (mark === "false") return "false: a second box on one object";
  if (mark === "found") return `found, IoU ${iou.toFixed(2)}`;
  return `wrong class: ${box.isTrue ? "called" : "labelled"} ${other.label}`;
}
