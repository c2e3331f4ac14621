// The scan and its result, as `content.py` packed them. Places are relative to `scene.origin`.

import { byId } from "./dom.js";
import { distance, minus, wallAngle } from "./geometry.js";

const OUTLINE_POINTS = 3000; // enough to fit the camera to
const STRAY_SHARE = 0.003;
// A scan without colours is shaded by the height above its floor, from the first to the second.
const HEIGHT_COLORS = [[228, 224, 216], [140, 160, 192]];

function unpack(text, Type) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Type(bytes.buffer);
}

function unpackPlaces({ low, step, steps }) {
  return new Float32Array(unpack(steps, Uint16Array)).map((n, i) => low[i % 3] + n * step[i % 3]);
}

function rowsOf(values, length) {
  const row = (_, index) => [...values.subarray(length * index, length * (index + 1))];
  return Array.from({ length: values.length / length }, row);
}

const content = JSON.parse(byId("content").textContent);

export const storeyAt = z => Math.max(0, content.storeys.findLastIndex(({ low }) => z >= low));
export const floorAt = z => content.storeys[storeyAt(z)].floor;

/** Detections are numbered from 0 as in the box file, and true boxes from -1 downwards. */
function unpackBoxes(text, isTrue) {
  return rowsOf(unpack(text, Float64Array), 10).map((values, row) => {
    const [x, y, z, length, width, height, yaw, facing, score, classId] = values;
    return {
      id: isTrue ? -1 - row : row,
      label: content.classes[classId],
      center: minus([x, y, z], content.origin),
      size: [length, width, height],
      score: isTrue ? null : score,
      yaw, facing, isTrue,
    };
  });
}

function unpackCloud() {
  const xyz = unpackPlaces(content.points), count = xyz.length / 3;
  const levels = new Float32Array(2 * count); // each point's storey, and height above its floor
  let tallest = 0;
  for (let i = 0; i < count; i++) {
    const z = xyz[3 * i + 2];
    levels[2 * i] = storeyAt(z);
    levels[2 * i + 1] = z - floorAt(z);
    tallest = Math.max(tallest, levels[2 * i + 1]);
  }
  const shade = (_, i) => {
    const height = levels[2 * Math.floor(i / 3) + 1] / content.cut;
    const [low, high] = [HEIGHT_COLORS[0][i % 3], HEIGHT_COLORS[1][i % 3]];
    return low + (high - low) * Math.min(1, Math.abs(height)) ** 0.7;
  };
  const rgb = content.rgb ? unpack(content.rgb, Uint8Array) : new Uint8Array(3 * count).map(shade);
  return { xyz, rgb, levels, count, tallest, spacing: content.spacing };
}

/** An even sample of the points, without the outermost. */
function outlineOf({ xyz, count }) {
  const length = Math.min(count, OUTLINE_POINTS), start = n => 3 * Math.floor(n * count / length);
  let places = Array.from({ length }, (_, n) => [...xyz.subarray(start(n), start(n) + 3)]);
  const strays = Math.floor(STRAY_SHARE * places.length);
  for (const axis of [0, 1, 2]) {
    places = places.sort((a, b) => a[axis] - b[axis]).slice(strays, places.length - strays);
  }
  return places;
}

const cloud = unpackCloud(), outline = outlineOf(cloud);
const runStarts = unpack(content.runStarts, Uint32Array);

/** The run of points that are a detection's object. Null if unknown, or once its box has moved. */
export function ownPoints(box) {
  if (!(box.id >= 0 && box.id < runStarts.length - 1)) return null;
  const shape = ({ center, size, yaw }) => String([center, size, yaw]);
  const isAsFound = shape(box) === shape(scene.detections[box.id]);
  return isAsFound ? [runStarts[box.id], runStarts[box.id + 1]] : null;
}

export const scene = {
  ...content,
  cloud,
  digest: byId("content").dataset.digest,
  extent: distance(content.points.step, [0, 0, 0]) * 2 ** 16 + content.scale,
  outline,
  wallAngle: wallAngle(outline),
  detections: unpackBoxes(content.detections, false),
  hasTruth: content.truth !== null,
  truth: unpackBoxes(content.truth ?? "", true),
  votes: rowsOf(unpackPlaces(content.votes), 6).map(row => [row.slice(0, 3), row.slice(3)]),
  partners: content.partners.map(text => rowsOf(unpack(text, Float32Array), 4)
    .map(([x, y, z, weight]) => ({ place: [x, y, z], weight }))),
};
