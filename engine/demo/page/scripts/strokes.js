// The lines that are drawn over the points, in the form that `Renderer.setLines` takes.

import { contains, edges, heading, placeOn, plus } from "./geometry.js";
import { scene } from "./scene.js";

const INK = "#1b2230";
const VOTE_COLOR = "#e11d48";

/** An arrow on the top face that points to the front. */
function frontArrow(box) {
  if (Number.isNaN(box.facing)) return [];
  const middle = placeOn(box, [0, 0, 1]), length = Math.min(box.size[0], box.size[1]) / 2;
  const tip = plus(middle, heading(box.facing), 0.9 * length);
  const barbs = [-2.6, 2.6].map(angle => plus(tip, heading(box.facing + angle), 0.45 * length));
  return [middle, ...barbs].map(from => [from, tip]);
}

function voting(pairs, color) {
  return [
    { segments: pairs, color, width: 1, opacity: 0.4 },
    { segments: pairs.map(([, vote]) => [vote, vote]), color, width: 4 },
  ];
}

function attention(box) {
  return (scene.partners[box.id] ?? []).flatMap(({ place, weight }) => [
    { segments: [[box.center, place]], color: INK, width: 1 + 8 * weight },
    { segments: [[place, place]], color: INK, width: 8 },
  ]);
}

export function strokesOf(session, hovered) {
  const { shown, selected, view } = session;
  const strokes = shown.map(box => {
    const stands = box === selected || box === hovered;
    return {
      segments: [...edges(box), ...frontArrow(box)],
      color: session.colorOf(box),
      width: stands ? 3.4 : box.isTrue ? 1.5 : 2.1,
      opacity: selected && !stands ? 0.55 : 1,
      dash: box.isTrue ? 6 : 0,
    };
  });
  if (view.showsVotes) {
    strokes.push(...voting(scene.votes.filter(([seed]) => session.isInStorey(seed)), VOTE_COLOR));
  }
  if (selected) {
    strokes.push(...voting(scene.votes.filter(([, vote]) => contains(selected, vote)), INK));
    strokes.push(...attention(selected));
    strokes.push({ segments: frontArrow(selected), color: INK, width: 3.4 });
  }
  return strokes;
}
