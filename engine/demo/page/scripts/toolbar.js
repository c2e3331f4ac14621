// The buttons above and over the view, and the keys that do the same.

import { byId } from "./dom.js";
import { downloadBoxFile } from "./download.js";
import { scene } from "./scene.js";
import { ALL_STOREYS } from "./session.js";
import { counted } from "./wording.js";

function hintFor(session, stage) {
  const isTouch = matchMedia("(pointer: coarse)").matches, click = isTouch ? "Tap" : "Click";
  const { selected, isAdding } = session, { isTop } = stage.camera.pose;
  if (!stage.renderer) return "This browser has no WebGL 2, so the scan cannot be drawn.";
  if (isAdding) return `${click} the object that needs a box`;
  if (selected && !selected.isTrue) return "Dark dot moves · squares resize · yellow dot turns";
  const [drag, other] = isTop ? ["slide", "turn"] : ["turn", "slide"];
  const rest = isTouch ? "pinch to zoom" : `right-drag to ${other} · scroll to zoom`;
  return `Drag to ${drag} · ${rest} · ${click.toLowerCase()} a box to correct it`;
}

function statusOf({ edits, kept, hasUnsavedEdits }) {
  if (!edits.done) return `${counted(kept.length, "box", "boxes")}, as detected`;
  return `${counted(edits.done, "edit")}, ${hasUnsavedEdits ? "not downloaded" : "downloaded"}`;
}

export function connectToolbar(session, stage) {
  const storey = byId("storey");
  storey.hidden = scene.storeys.length === 1;
  storey.append(
    new Option("All storeys", ALL_STOREYS),
    ...scene.storeys.map(({ name }, index) => new Option(name, index)),
  );
  storey.onchange = () => stage.showStorey(Number(storey.value));

  byId("undo").onclick = () => session.undo();
  byId("redo").onclick = () => session.redo();
  byId("top").onclick = () => stage.toggleTop();
  byId("fit").onclick = () => stage.fit();
  byId("add").onclick = () => {
    session.update({}, { isAdding: !session.isAdding });
    stage.canvas.focus();
  };
  byId("download").onclick = () => {
    downloadBoxFile(session.kept);
    session.noteDownload();
  };

  addEventListener("keydown", event => {
    if (event.altKey || event.target.matches("#fields *, select")) return;
    const buttons = event.ctrlKey || event.metaKey
      ? { z: event.shiftKey ? "redo" : "undo", y: "redo", s: "download" }
      : { t: "top", f: "fit", a: "add", delete: "delete", backspace: "delete", escape: "deselect" };
    const name = buttons[event.key.toLowerCase()];
    if (!name) return;
    event.preventDefault();
    if (name === "deselect" || byId(name).checkVisibility()) byId(name).click();
  });

  session.listeners.push(() => {
    storey.value = session.view.storey;
    byId("undo").disabled = !session.edits.done;
    byId("redo").disabled = !session.edits.canRedo;
    byId("top").ariaPressed = stage.camera.pose.isTop;
    byId("add").ariaPressed = session.isAdding;
    byId("download").title = `${counted(session.kept.length, "box", "boxes")} as ${scene.fileName}`;
    byId("status").textContent = statusOf(session);
    byId("hint").textContent = hintFor(session, stage);
  });
}
