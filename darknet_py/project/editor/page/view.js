// Where the image lies on the stage: its zoom and its pan.

import { byId } from "./dom.js";
import { clamp, toCentred } from "./geometry.js";
import { moved, state } from "./state.js";

const MARGIN = 16;
const LARGEST_SCALE = 64;
const stage = byId("stage");

/** The image's corner on the stage, and the size of one of its pixels, in CSS pixels. */
export const view = { left: 0, top: 0, scale: 1, fitted: true };

/** @returns {Point} The image's size on the screen. */
export function extent() {
  return [(state.image?.width ?? 1) * view.scale, (state.image?.height ?? 1) * view.scale];
}

/** @returns {Point} */
export function middle() {
  return [stage.clientWidth / 2, stage.clientHeight / 2];
}

/** @param {Point} onScreen @returns {Point} */
export function toImage([x, y]) {
  const [width, height] = extent();
  return [(x - view.left) / width, (y - view.top) / height];
}

/** @param {Edges} edges @returns {Edges} */
export function toScreen([left, top, right, bottom]) {
  const [width, height] = extent();
  return [view.left + left * width, view.top + top * height, view.left + right * width, view.top + bottom * height];
}

function fittingScale() {
  const { width, height } = state.image ?? { width: 1, height: 1 };
  return Math.max(Math.min((stage.clientWidth - 2 * MARGIN) / width, (stage.clientHeight - 2 * MARGIN) / height), 1e-4);
}

/** @param {number[]} point @param {Point} onScreen */
function place([x, y], onScreen) {
  const [width, height] = extent();
  Object.assign(view, { left: onScreen[0] - x * width, top: onScreen[1] - y * height });
  pan([0, 0]);
}

export function fit() {
  view.scale = fittingScale();
  place([0.5, 0.5], middle());
  view.fitted = true;
}

/** @param {number} factor @param {Point} about The place on the screen that stays still. */
export function zoom(factor, about = middle()) {
  const point = toImage(about);
  view.scale = clamp(view.scale * factor, Math.min(fittingScale() / 2, 1), Math.max(fittingScale(), LARGEST_SCALE));
  place(point, about);
}

/** Moves the image, some of which always stays in sight. @param {Point} by */
export function pan([x, y]) {
  const [width, height] = extent();
  view.left = clamp(view.left + x, 2 * MARGIN - width, stage.clientWidth - 2 * MARGIN);
  view.top = clamp(view.top + y, 2 * MARGIN - height, stage.clientHeight - 2 * MARGIN);
  view.fitted = false;
  moved();
}

/** Zooms in on a box, unless it is large enough as the whole image is shown. @param {Edges} edges */
export function closeUp(edges) {
  fit();
  const [left, top, right, bottom] = toScreen(edges);
  const factor = Math.min(stage.clientWidth / (right - left), stage.clientHeight / (bottom - top)) / 5;
  if (factor < 1.5) return;
  view.scale = Math.min(view.scale * factor, Math.max(view.scale, 8));
  place(toCentred(edges), middle());
}

/** Pans to a box whose centre is out of sight. @param {Edges} edges */
export function reveal(edges) {
  const [x, y] = toCentred(toScreen(edges));
  if (x !== clamp(x, 0, stage.clientWidth) || y !== clamp(y, 0, stage.clientHeight)) place(toCentred(edges), middle());
}

new ResizeObserver(() => (view.fitted ? fit() : moved())).observe(stage);
