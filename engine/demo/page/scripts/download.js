// The corrected box file.

import { element } from "./dom.js";
import { plus } from "./geometry.js";
import { scene } from "./scene.js";

const rounded = value => Number(value.toFixed(6));

/** Labels have no scores. One box a line, as `write_box_file` has it. */
function boxFileText(boxes) {
  const { classes, ...header } = scene.fileHeader;
  // The objects of classes that were not looked for must not be taught as background.
  header.classes = classes && [...new Set([...classes, ...boxes.map(box => box.label)])];
  const members = Object.entries(header)
    .filter(([, value]) => value !== null)
    .map(([key, value]) => `"${key}": ${JSON.stringify(value)}`);
  const lines = boxes.map(box => "\n  " + JSON.stringify({
    label: box.label,
    center: plus(box.center, scene.origin).map(rounded),
    size: box.size.map(rounded),
    yaw: rounded(box.yaw),
    facing: Number.isNaN(box.facing) ? undefined : rounded(box.facing),
  }));
  return `{${members.join(",\n")},\n"boxes": [${lines.join(",")}\n]}\n`;
}

export function downloadBoxFile(boxes) {
  const file = new Blob([boxFileText(boxes)], { type: "application/json" });
  element("a", { href: URL.createObjectURL(file), download: scene.fileName }).click();
}
