// Draws a box with the keys alone: a crosshair is moved to one corner, and then to the other.

import { addBox } from "./editing.js";
import { between, clamp } from "./geometry.js";
import { toast } from "./notices.js";
import { state } from "./state.js";
import { middle, reveal, toImage } from "./view.js";

let explained = false;

export function startDrawing() {
  const [x, y] = state.crosshair ?? toImage(middle());
  Object.assign(state, { drawing: true, selected: 0, boxesHidden: false, crosshair: [clamp(x), clamp(y)] });
  if (!explained) toast("Drag a box, or move the crosshair with the arrows and press Enter at two corners.");
  explained = true;
}

export function stopDrawing() {
  Object.assign(state, { drawing: false, corner: null, draft: null });
}

/** @param {Point} by */
export function moveCrosshair(by) {
  const [x, y] = state.crosshair ?? [0.5, 0.5];
  state.crosshair = [clamp(x + by[0]), clamp(y + by[1])];
  state.draft = state.corner && { id: 0, edges: between([...state.corner, ...state.crosshair]) };
  reveal([...state.crosshair, ...state.crosshair]);
}

export function setCorner() {
  const { corner, crosshair } = state;
  state.corner = crosshair;
  if (!corner || !crosshair) return;
  stopDrawing();
  return addBox(between([...corner, ...crosshair]));
}
