// Captions on plates above the boxes. None covers another: one that finds no room is left out.

import { byId, colored, element, moveTo } from "./dom.js";
import { clamp, corners, placeOn } from "./geometry.js";
import { nameOf } from "./wording.js";

const MOST_COVERED = 0.09; // of the view; more would hide the scan on a phone
// In pixels. The first three follow `.caption` in the style sheet.
const PLATE = { height: 18, padding: 17, font: "12px system-ui, sans-serif", widest: 220, gap: 2 };
const SMALLEST_BOX = 16; // pixels across; a caption would hide a smaller one

const overlap = (a, b) => a.left < b.right + PLATE.gap && b.left < a.right + PLATE.gap
  && a.top < b.bottom + PLATE.gap && b.top < a.bottom + PLATE.gap;

export class Captions {
  plates = [];
  ruler = Object.assign(element("canvas").getContext("2d"), { font: PLATE.font });

  boxAt([column, row]) {
    const pixel = { left: column, right: column, top: row, bottom: row };
    return this.plates.find(plate => overlap(plate, pixel))?.box;
  }

  /** `obstacles` are rectangles to keep clear of. */
  draw(session, camera, obstacles) {
    const { shown, selected, view } = session;
    // Mistakes get the first places. A found object is named by its detection's caption.
    const isRight = box => session.markOf(box) === "found";
    const named = shown
      .filter(box => view.showsCaptions && box !== selected && !(box.isTrue && isRight(box)))
      .sort((a, b) => isRight(a) - isRight(b));

    this.plates = [];
    const taken = [...obstacles];
    let area = MOST_COVERED * camera.width * camera.height;
    for (const box of selected ? [selected, ...named] : named) {
      if (area < 0) break;
      const mark = session.markOf(box);
      const name = box.isTrue && mark === "missed" ? box.label : nameOf(box);
      const text = name + (!mark ? "" : mark === "found" ? " ✓" : ` · ${mark}`);
      const free = this.#placesFor(box, text, camera, box === selected ? 0 : SMALLEST_BOX)
        .find(place => !taken.some(other => overlap(place, other)));
      if (!free) continue;
      taken.push(free);
      area -= (free.right - free.left) * PLATE.height;
      this.plates.push({ ...free, box, text });
    }

    byId("captions").replaceChildren(...this.plates.map(({ left, right, top, box, text }) => {
      const plate = element("div", { className: "caption" }, text);
      plate.classList.toggle("true", Boolean(box.isTrue));
      plate.classList.toggle("selected", box === selected);
      plate.style.width = `${right - left}px`;
      return moveTo(colored(plate, session.colorOf(box)), [left, top]);
    }));
  }

  /** Rectangles that touch the box, the best first: above it, on its top, and below it. */
  #placesFor(box, text, camera, smallest) {
    const [column, row] = camera.project(...box.center);
    if (!(column > 0 && column < camera.width && row > 0 && row < camera.height)) return [];
    const pixels = corners(box).map(corner => camera.project(...corner));
    const [columns, rows] = [0, 1].map(axis => pixels.map(pixel => pixel[axis]));
    const [highest, lowest] = [Math.min(...rows), Math.max(...rows)];
    const across = Math.max(Math.max(...columns) - Math.min(...columns), lowest - highest);
    if (!(across >= smallest)) return [];

    const letters = Math.ceil(this.ruler.measureText(text).width);
    const width = Math.min(letters + PLATE.padding, PLATE.widest), step = PLATE.height + PLATE.gap;
    const left = clamp(column - width / 2, 0, camera.width - width);
    const [, onTop] = camera.project(...placeOn(box, [0, 0, 1]));
    const best = camera.pose.isTop ? [highest - step, lowest] : [onTop - step, onTop];
    return [...best, highest - step, row - step / 2, lowest - step, lowest, highest - 2 * step]
      .map(top => clamp(top, 0, camera.height - PLATE.height))
      .map(top => ({ left, top, right: left + width, bottom: top + PLATE.height }));
  }
}
