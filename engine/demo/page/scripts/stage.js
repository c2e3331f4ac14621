// The 3D view: the camera, what is drawn, and what a pointer does to it.

import { Camera } from "./camera.js";
import { Captions } from "./captions.js";
import { byId, element, moveTo } from "./dom.js";
import { corners } from "./geometry.js";
import { listenForGestures } from "./gestures.js";
import { Handles } from "./handles.js";
import { boxesAt, isPointShown, newBoxAt, surfaceAt } from "./picking.js";
import { Renderer } from "./renderer.js";
import { ownPoints, scene } from "./scene.js";
import { ALL_STOREYS } from "./session.js";
import { strokesOf } from "./strokes.js";
import { nameOf, outcomeText, sizeText } from "./wording.js";

const SURROUNDINGS = 0.7 * scene.scale; // how much is shown on each side of a box that is zoomed to
const MOST_FITTED = 500; // boxes; the points alone outline a larger scene
const TOOLTIP_OFFSET = 14; // pixels

export class Stage {
  canvas = byId("view");
  captions = new Captions();
  hovered = null;

  constructor(session) {
    const { canvas } = this, { view } = session;
    this.session = session;
    this.camera = new Camera(scene.extent, () => this.#schedule());
    this.handles = new Handles(session, this.camera);
    this.#startRenderer();
    // A phone takes the graphics away from a page that is out of sight.
    canvas.addEventListener("webglcontextlost", event => event.preventDefault());
    canvas.addEventListener("webglcontextrestored", () => this.#startRenderer());

    const measure = () => this.camera.resize(canvas.clientWidth, canvas.clientHeight);
    measure();
    new ResizeObserver(measure).observe(canvas);
    this.camera.set(view.pose ?? this.#anglesFor(false));
    if (!view.pose) this.fit();
    view.pose = this.camera.pose;

    listenForGestures(canvas, this.camera, {
      onTap: pixel => session.isAdding ? this.#addAt(pixel) : this.#selectAt(pixel),
      onDoubleTap: pixel => this.#centreOn(pixel),
      onHover: pixel => {
        this.hover(pixel && !session.isAdding ? this.#boxesAt(pixel)[0] : null, pixel);
      },
    });
    session.listeners.push(() => {
      if (session.selected) this.lastSelected = session.selected;
      this.hover(null);
      this.#restroke();
    });
  }

  /** Without WebGL there is no renderer, and the panels still work. */
  #startRenderer() {
    const gl = this.canvas.getContext("webgl2", { alpha: false, antialias: false });
    this.renderer = gl && new Renderer(gl, scene.cloud);
    this.#restroke();
  }

  #restroke() {
    this.hasStaleLines = true;
    this.#schedule();
  }

  /** Nothing is drawn unless something has changed, and then once a frame at most. */
  #schedule() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.renderer) this.#draw();
    });
  }

  #draw() {
    const { session, camera, renderer } = this, { selected, view: { storey, cut } } = session;
    if (this.hasStaleLines) renderer.setLines(strokesOf(session, this.hovered));
    this.hasStaleLines = false;
    const tint = selected && { color: session.colorOf(selected), run: ownPoints(selected) };
    renderer.draw(camera, { storey, cut, selected, ...tint });
    const controls = [document.querySelector("nav"), byId("hint")].map(part => ({
      left: part.offsetLeft, right: part.offsetLeft + part.offsetWidth,
      top: part.offsetTop, bottom: part.offsetTop + part.offsetHeight,
    }));
    this.captions.draw(session, camera, [...controls, ...this.handles.draw()]);
  }

  /** A plan lies square to the walls. Several storeys are seen more from the side than one is. */
  #anglesFor(isTop) {
    const isStack = scene.storeys.length > 1 && this.session.view.storey === ALL_STOREYS;
    const azimuth = scene.wallAngle + (isTop ? 0 : 0.35);
    return { isTop, azimuth, elevation: isStack ? 0.4 : 0.92 };
  }

  showStorey(storey) {
    this.session.update({ storey });
    this.camera.set({ elevation: this.#anglesFor(false).elevation });
    this.fit();
  }

  fit() {
    const { session } = this, points = scene.outline.filter(place => isPointShown(place, session));
    const places = [...points, ...session.shown.slice(0, MOST_FITTED).flatMap(corners)];
    this.camera.fit(places.length ? places : scene.outline);
  }

  zoomTo(box) {
    this.camera.fit(corners({ ...box, size: box.size.map(side => side + 2 * SURROUNDINGS) }));
  }

  toggleTop() {
    this.camera.set(this.#anglesFor(!this.camera.pose.isTop));
    if (this.session.selected) this.zoomTo(this.session.selected);
    else this.fit();
    this.session.refresh();
  }

  /** Make a box stand out. With a pixel, it is also described there. */
  hover(box = null, pixel = null) {
    const { session, camera } = this, tooltip = byId("tooltip");
    if (box !== this.hovered) this.#restroke();
    this.hovered = box;
    this.canvas.style.cursor = session.isAdding ? "crosshair" : box ? "pointer" : "";
    tooltip.hidden = !box || !pixel;
    if (tooltip.hidden) return;
    const outcome = session.outcomes.get(box.id);
    const lines = [nameOf(box), sizeText(box), ...(outcome ? [outcomeText(box, outcome)] : [])];
    tooltip.replaceChildren(...lines.map(line => element("div", {}, line)));
    const room = [camera.width - tooltip.offsetWidth, camera.height - tooltip.offsetHeight];
    moveTo(tooltip, pixel.map((value, axis) => Math.min(value + TOOLTIP_OFFSET, room[axis])));
  }

  #boxesAt(pixel) {
    const { shown } = this.session, captioned = this.captions.boxAt(pixel);
    return shown.includes(captioned) ? [captioned] : boxesAt(pixel, this.camera, shown);
  }

  /** Each further click on one spot selects the next box there. */
  #selectAt(pixel) {
    const boxes = this.#boxesAt(pixel);
    this.session.select(boxes[(boxes.indexOf(this.session.selected) + 1) % boxes.length]);
  }

  /** The new box takes after the last one selected, since missed objects often come in rows. */
  #addAt(pixel) {
    const place = surfaceAt(pixel, this.camera, this.session);
    if (place) this.session.add(newBoxAt(place, this.lastSelected));
  }

  #centreOn(pixel) {
    const target = surfaceAt(pixel, this.camera, this.session);
    if (!target) return;
    this.camera.set({ target });
    this.camera.zoom(1.6);
  }
}
