// All that the user has chosen and corrected. Controls change it, and everything is drawn from it.

import { Edits } from "./edits.js";
import { markBoxes } from "./outcomes.js";
import { scene, storeyAt } from "./scene.js";

export const ALL_STOREYS = -1;
const STORAGE_KEY = `votelab ${scene.digest}`;

// A browser may refuse storage. The page then still works, and still warns before it closes.
function recall(storage) {
  try {
    return JSON.parse(window[storage].getItem(STORAGE_KEY)) ?? {};
  } catch {
    return {};
  }
}

function remember(storage, value) {
  try {
    window[storage].setItem(STORAGE_KEY, JSON.stringify(value));
  } catch {}
}

export class Session {
  listeners = [];
  draft = null; // a box as it is being dragged, before that becomes an edit
  isAdding = false;
  view = {
    threshold: scene.threshold,
    storey: ALL_STOREYS,
    cut: Math.min(scene.cut, scene.cloud.tallest),
    hiddenClasses: [],
    hiddenMarks: [],
    showsCaptions: true,
    showsTruth: true,
    showsVotes: false,
    colorsByMark: scene.hasTruth,
    selectedId: null,
    pose: null, // the camera's
  };

  // The view lasts as long as the tab, and corrections outlast it. Other tabs share them.
  constructor() {
    Object.assign(this.view, recall("sessionStorage"));
    this.#restoreEdits();
    addEventListener("pagehide", () => remember("sessionStorage", this.view));
    addEventListener("storage", ({ key }) => key === STORAGE_KEY && this.#restoreEdits());
    addEventListener("beforeunload", event => this.hasUnsavedEdits && event.preventDefault());
  }

  #restoreEdits() {
    const { edits, threshold, downloaded } = recall("localStorage");
    this.edits = new Edits(scene.detections, edits);
    this.downloaded = downloaded;
    if (this.edits.done) this.view.threshold = threshold;
    this.refresh();
  }

  #storeEdits() {
    const { edits, view: { threshold }, downloaded } = this;
    if (edits.steps.length) remember("localStorage", { edits, threshold, downloaded });
  }

  get #corrections() {
    return JSON.stringify([this.view.threshold, this.edits.applied]);
  }

  get hasUnsavedEdits() {
    return this.edits.done > 0 && this.downloaded !== this.#corrections;
  }

  noteDownload() {
    this.downloaded = this.#corrections;
    this.update();
  }

  /** Change the view. `pending` may set `draft` and `isAdding`, which any other update ends. */
  update(changes = {}, pending = {}) {
    Object.assign(this.view, changes);
    Object.assign(this, { draft: null, isAdding: false }, pending);
    if (!this.draft) this.#storeEdits();
    this.refresh();
  }

  /** `kept` is what the box file gets. The filters only choose which of those are `shown`. */
  refresh() {
    const { view, draft } = this, all = this.edits.boxes;
    this.classes = [...new Set([...scene.classes, ...all.map(box => box.label)])];
    this.kept = all
      .filter(box => box.isKept || box.score > view.threshold)
      .map(box => box.id === draft?.id ? draft : box);
    this.outcomes = scene.hasTruth ? markBoxes(this.kept, scene.truth) : new Map();
    this.inStorey = [...this.kept, ...scene.truth].filter(box => this.isInStorey(box.center));
    this.shown = this.inStorey.filter(box => !view.hiddenClasses.includes(box.label)
      && (box === draft || !view.hiddenMarks.includes(this.markOf(box)))
      && (view.showsTruth || !box.isTrue));
    this.selected = this.shown.find(box => box.id === view.selectedId);
    for (const listener of this.listeners) listener();
  }

  isInStorey([, , z]) {
    return this.view.storey === ALL_STOREYS || storeyAt(z) === this.view.storey;
  }

  markOf(box) {
    return this.outcomes.get(box.id)?.mark;
  }

  classColor(label) {
    const place = this.classes.indexOf(label), known = scene.classes.length;
    const spares = scene.colors.length - known;
    return scene.colors[place < known ? place : known + (place - known) % spares];
  }

  colorOf(box) {
    return this.view.colorsByMark ? scene.markColors[this.markOf(box)] : this.classColor(box.label);
  }

  select(box) {
    this.update({ selectedId: box?.id ?? null });
  }

  /** A box that the user has worked on is kept at any threshold. */
  put(box) {
    this.edits.record(box.id, { ...box, isKept: true });
    this.#reveal(box.id);
  }

  add({ label, center, size, yaw, facing }) {
    this.put({ id: this.edits.unusedId, label, center, size, yaw, facing, score: null });
  }

  remove(box) {
    this.edits.record(box.id, null);
    this.select(null);
  }

  undo() {
    if (this.edits.done) this.#reveal(this.edits.undo());
  }

  redo() {
    if (this.edits.canRedo) this.#reveal(this.edits.redo());
  }

  /** Select a box that has just changed, and lift the filters that would now hide it. */
  #reveal(id) {
    this.update({ selectedId: id });
    const { view } = this, box = this.kept.find(other => other.id === id);
    if (!box || this.selected) return;
    this.update({
      hiddenClasses: view.hiddenClasses.filter(label => label !== box.label),
      hiddenMarks: view.hiddenMarks.filter(mark => mark !== this.markOf(box)),
      storey: this.isInStorey(box.center) ? view.storey : storeyAt(box.center[2]),
    });
  }
}
