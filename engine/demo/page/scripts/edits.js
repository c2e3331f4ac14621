// The user's corrections, as a history over the detections. Boxes are replaced and never changed.

export class Edits {
  steps = []; // each gives a box's `id` and what it became: a `box`, or null if it was deleted
  done = 0; // the steps after these have been undone

  constructor(detections, { steps = [], done = 0 } = {}) {
    Object.assign(this, { detections, done });
    // JSON stores NaN as null.
    const restored = box => box && { ...box, facing: box.facing ?? NaN };
    this.steps = steps.map(({ id, box }) => ({ id, box: restored(box) }));
  }

  toJSON() {
    return { steps: this.steps, done: this.done };
  }

  get applied() {
    return this.steps.slice(0, this.done);
  }

  get boxes() {
    const boxes = [...this.detections];
    for (const { id, box } of this.applied) boxes[id] = box;
    return boxes.filter(Boolean);
  }

  get unusedId() {
    return this.applied.reduce((next, { id }) => Math.max(next, id + 1), this.detections.length);
  }

  get canRedo() {
    return this.done < this.steps.length;
  }

  record(id, box) {
    this.steps = [...this.applied, { id, box }];
    this.done++;
  }

  /** Returns the id of the box that changed, as `redo` does. */
  undo() {
    return this.steps[--this.done].id;
  }

  redo() {
    return this.steps[this.done++].id;
  }
}
