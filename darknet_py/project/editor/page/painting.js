// Paints the stage. The image has a canvas of its own, so that dragging a box does not paint it again.

import { classId, colourOf } from "./classes.js";
import { byId, isolated } from "./dom.js";
import { toEdges } from "./geometry.js";
import { shownProposals } from "./proposals.js";
import { className, state } from "./state.js";
import { openSuspect } from "./suspects.js";
import { extent, toScreen, view } from "./view.js";

const MOST_TAGS = 40; // With more boxes, only the selected one has its name.
const TAG_HEIGHT = 18;

/** @type {unknown[]} */
let painted = [];

/** Returns a canvas's context, cleared and in CSS pixels. @param {string} id */
function cleared(id) {
  const canvas = /** @type {HTMLCanvasElement} */ (byId(id));
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  return pen;
}

export function paintImage() {
  const { clientWidth, clientHeight } = byId("stage");
  const wanted = [state.image, view.left, view.top, view.scale, clientWidth, clientHeight, devicePixelRatio];
  if (wanted.every((each, index) => each === painted[index])) return;
  painted = wanted;
  const pen = cleared("photo");
  pen.imageSmoothingEnabled = view.scale < 4;
  if (state.image) pen.drawImage(state.image, view.left, view.top, ...extent());
}

export function paintBoxes() {
  const pen = cleared("boxes");
  const { sheet, draft, selected } = state;
  if (!sheet || !state.image || state.boxesHidden) return;
  pen.font = "600 12px system-ui, sans-serif";
  const proposals = shownProposals();
  const tagged = sheet.content.boxes.length + proposals.length <= MOST_TAGS;
  for (const { id, name, edges, confidence } of proposals) {
    const tag = tagged || id === selected ? `${isolated(name)} ${Math.round(100 * confidence)}%` : "";
    outline(pen, edges, colourOf(classId(name)), { tag, dashed: true, lit: id === selected });
  }
  for (const box of sheet.content.boxes) {
    if (box.id !== selected)
      outline(pen, box.edges, colourOf(box.classId), { tag: tagged ? className(box.classId) : "" });
  }
  const found = openSuspect()?.detection;
  if (found) {
    const tag = `${isolated(found.name)} ${Math.round(100 * (found.confidence ?? 0))}%`;
    outline(pen, toEdges(found.box), colourOf(found.class_id), { tag, dashed: true, lit: !selected, below: true });
  }
  const box = sheet.content.boxes.find((each) => each.id === selected);
  if (box) {
    const edges = draft?.id === selected ? draft.edges : box.edges;
    outline(pen, edges, colourOf(box.classId), { tag: className(box.classId), lit: true });
    handles(pen, edges);
  }
  if (draft && !draft.id) outline(pen, draft.edges, colourOf(state.classId), { lit: true });
  if (state.crosshair) crosshair(pen, state.crosshair);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Edges} edges
 * @param {string} colour
 * @param {{tag?: string, dashed?: boolean, lit?: boolean, below?: boolean}} style
 */
function outline(pen, edges, colour, { tag, dashed, lit, below }) {
  const [left, top, right, bottom] = toScreen(edges);
  const rectangle = /** @type {const} */ ([left, top, right - left, bottom - top]);
  if (lit) {
    Object.assign(pen, { fillStyle: colour, globalAlpha: 0.18 }).fillRect(...rectangle);
    pen.globalAlpha = 1;
  }
  pen.setLineDash(dashed ? [7, 5] : []);
  Object.assign(pen, { strokeStyle: "#0008", lineWidth: 3.5 }).strokeRect(...rectangle);
  Object.assign(pen, { strokeStyle: colour, lineWidth: 2 }).strokeRect(...rectangle);
  pen.setLineDash([]);
  if (!tag || right < 0 || bottom < 0) return;
  const [x, y] = [Math.max(left - 1, 0), below ? bottom + 1 : Math.max(top - TAG_HEIGHT - 1, 0)];
  pen.fillStyle = dashed ? "#111d" : colour;
  pen.fillRect(x, y, pen.measureText(tag).width + 12, TAG_HEIGHT);
  pen.fillStyle = dashed ? colour : "#111";
  pen.fillText(tag, x + 6, y + 13);
}

/** @param {CanvasRenderingContext2D} pen @param {Edges} edges */
function handles(pen, edges) {
  const [left, top, right, bottom] = toScreen(edges);
  Object.assign(pen, { fillStyle: "#fff", strokeStyle: "#111", lineWidth: 1 });
  for (const x of [left, right]) {
    for (const y of [top, bottom]) {
      pen.fillRect(x - 4, y - 4, 8, 8);
      pen.strokeRect(x - 4, y - 4, 8, 8);
    }
  }
}

/** @param {CanvasRenderingContext2D} pen @param {Point} point */
function crosshair(pen, point) {
  const [x, y] = toScreen([...point, ...point]);
  const [width, height] = extent();
  for (const [colour, thickness] of /** @type {const} */ ([
    ["#0004", 3],
    [state.drawing ? "#fff" : "#fff7", 1],
  ])) {
    pen.fillStyle = colour;
    pen.fillRect(x - thickness / 2, view.top, thickness, height);
    pen.fillRect(view.left, y - thickness / 2, width, thickness);
  }
}
