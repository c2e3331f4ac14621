// An orbit camera. Pixels are CSS pixels from the view's top left corner.

import { UP, clamp, degrees, dot, heading, minus, plus, rotate } from "./geometry.js";

const FOCAL_LENGTH = 2.6; // in half heights of the view, which makes it 42° high
const STEEPEST = 1.5; // radians
const FILLED = 0.88; // how much of the view a fitted scene takes up

export class Camera {
  width = 1;
  height = 1;

  /** `extent` is the scene's diagonal, which limits zooming and clipping. */
  constructor(extent, onChange) {
    Object.assign(this, { extent, onChange });
    this.pose = { azimuth: 0, elevation: 0, isTop: false, target: [0, 0, 0], range: extent };
  }

  resize(width, height) {
    Object.assign(this, { width, height });
    this.set({});
  }

  set(changes) {
    const { target, range, isTop } = Object.assign(this.pose, changes);
    const near = range / 50, far = range + 2 * this.extent;
    const [x, y] = [FOCAL_LENGTH * this.height / this.width, FOCAL_LENGTH];
    const [scale, shift] = [(far + near) / (near - far), 2 * far * near / (near - far)];
    // The top view has no perspective, so that it reads as a plan.
    this.lens = new DOMMatrix(isTop
      ? [x / range, 0, 0, 0, 0, y / range, 0, 0, 0, 0, -1 / far, 0, 0, 0, -range / far, 1]
      : [x, 0, 0, 0, 0, y, 0, 0, 0, 0, scale, -1, 0, 0, shift, 0]);
    this.matrix = this.lens
      .translate(0, 0, -range)
      .rotate(degrees(this.elevation) - 90, 0, 0)
      .rotate(0, 0, -degrees(this.pose.azimuth))
      .translate(...target.map(value => -value));
    this.elements = this.matrix.toFloat64Array();
    this.onChange();
  }

  get elevation() {
    return this.pose.isTop ? Math.PI / 2 : this.pose.elevation;
  }

  /** At the target's distance. */
  get pixelsPerMetre() {
    return FOCAL_LENGTH * this.height / 2 / this.pose.range;
  }

  /** The directions in the scene that point to the right, upwards and out of the screen. */
  get axes() {
    const { azimuth } = this.pose, cos = Math.cos(this.elevation), sin = Math.sin(this.elevation);
    return [heading(azimuth), rotate([0, sin, cos], azimuth), rotate([0, -cos, sin], azimuth)];
  }

  /** A place's pixel, and its depth from -1 to 1. All are NaN behind the camera. */
  project(x, y, z) {
    const m = this.elements, w = m[3] * x + m[7] * y + m[11] * z + m[15];
    const row = i => w > 0 ? (m[i] * x + m[i + 4] * y + m[i + 8] * z + m[i + 12]) / w : NaN;
    return [(1 + row(0)) * this.width / 2, (1 - row(1)) * this.height / 2, row(2)];
  }

  rayThrough([column, row]) {
    const back = this.matrix.inverse();
    const [origin, end] = [-1, 1].map(depth => {
      const seen = new DOMPoint(2 * column / this.width - 1, 1 - 2 * row / this.height, depth);
      const { x, y, z, w } = back.transformPoint(seen);
      return [x / w, y / w, z / w];
    });
    return { origin, direction: minus(end, origin) };
  }

  /** The place seen at a pixel on the plane through `anchor`, or null above its horizon. */
  placeAt(pixel, anchor, normal = UP) {
    const { origin, direction } = this.rayThrough(pixel);
    const along = dot(minus(anchor, origin), normal) / dot(direction, normal);
    return along > 0 && along <= 1 ? plus(origin, direction, along) : null;
  }

  orbit(right, down) {
    const { azimuth, elevation, isTop } = this.pose, perPixel = 0.006;
    this.set({
      azimuth: azimuth - right * perPixel,
      elevation: isTop ? elevation : clamp(elevation + down * perPixel, -STEEPEST, STEEPEST),
    });
  }

  /** The scene follows the pointer. */
  pan(right, down) {
    const [x, y] = this.axes, metres = 1 / this.pixelsPerMetre;
    this.set({ target: plus(plus(this.pose.target, x, -right * metres), y, down * metres) });
  }

  /** What is under `pixel` stays there. */
  zoom(factor, [column, row] = [this.width / 2, this.height / 2]) {
    const range = clamp(this.pose.range / factor, this.extent / 1000, this.extent * 20);
    const slip = 1 - this.pose.range / range;
    this.set({ range });
    this.pan(slip * (column - this.width / 2), slip * (row - this.height / 2));
  }

  /** Centre on some places, and move as close as shows them all. */
  fit(places) {
    const axes = this.axes;
    const along = axes.map(axis => places.map(place => dot(place, axis)));
    const middle = along.map(values => (Math.min(...values) + Math.max(...values)) / 2);
    const ranges = places.map((_, index) => {
      const [x, y, nearness] = along.map((values, axis) => values[index] - middle[axis]);
      const reach = Math.max(Math.abs(x) * this.height / this.width, Math.abs(y));
      return reach * FOCAL_LENGTH / FILLED + (this.pose.isTop ? 0 : nearness);
    });
    const target = axes.reduce((sum, axis, index) => plus(sum, axis, middle[index]), [0, 0, 0]);
    this.set({ target, range: Math.max(this.extent / 1000, ...ranges) });
  }
}
