// Turns the mouse, a pen and fingers into drawing, moving, resizing, panning and zooming.

import { stopDrawing } from "./crosshair.js";
import { byId } from "./dom.js";
import { addBox, reshape } from "./editing.js";
import { area, between, clamp, shifted } from "./geometry.js";
import { attempt } from "./notices.js";
import { accept, selectedProposal, shownProposals } from "./proposals.js";
import { changed, moved, selectedBox, state } from "./state.js";
import { pan, toImage, toScreen, zoom } from "./view.js";

const stage = byId("stage");

/** The pointers that are down, on the screen. @type {Map<number, Point>} */
const pointers = new Map();
/** What one pointer has taken hold of. No `box` means that it draws, and no `sides` that it moves the box.
 * @type {{from: Point, start: Point, sheet: Sheet | null, box?: Box, sides: number[]} | null} */
let drag = null;

/** @param {MouseEvent} event @returns {Point} */
function placeOf(event) {
  const { left, top } = stage.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

/** The distance in CSS pixels within which a pointer touches something. @param {PointerEvent} event */
function reachOf(event) {
  return event.pointerType === "touch" ? 16 : 6;
}

/** Returns the smallest of the boxes under a place. @template {Box | Proposal} T @param {T[]} boxes @param {Point} place */
function smallestAt(boxes, [x, y]) {
  const under = boxes.filter(({ edges }) => {
    const [left, top, right, bottom] = toScreen(edges);
    return x >= left - 3 && x <= right + 3 && y >= top - 3 && y <= bottom + 3;
  });
  return under.sort((a, b) => area(a.edges) - area(b.edges)).at(0);
}

/** Returns the sides of a box that are within reach. A small box keeps its middle for moving. @param {Box} box @param {Point} place @param {number} reach */
function sidesAt(box, place, reach) {
  const edges = toScreen(box.edges);
  if (place.some((value, axis) => value < edges[axis] - reach || value > edges[axis + 2] + reach)) return [];
  return [0, 1, 2, 3].filter((side) => {
    const axis = side % 2;
    const inwards = (place[axis] - edges[side]) * (side < 2 ? 1 : -1);
    return inwards < Math.min(reach, (edges[axis + 2] - edges[axis]) / 4);
  });
}

/** @param {PointerEvent} event @returns {{box?: Box, sides: number[]}} */
function gripAt(event) {
  if (state.drawing || state.boxesHidden) return { sides: [] };
  const [place, reach, selected] = [placeOf(event), reachOf(event), selectedBox()];
  const holdsSelected = selected && (sidesAt(selected, place, reach).length || smallestAt([selected], place));
  const box = holdsSelected ? selected : smallestAt(state.sheet?.content.boxes ?? [], place);
  return { box, sides: box ? sidesAt(box, place, reach) : [] };
}

/** @param {PointerEvent} event */
function hover(event) {
  const { box, sides } = gripAt(event);
  const compass = [1, 3, 0, 2]
    .filter((side) => sides.includes(side))
    .map((side) => "wnes"[side])
    .join("");
  stage.style.cursor = compass ? `${compass}-resize` : box ? "move" : "crosshair";
  const [x, y] = toImage(placeOf(event));
  state.crosshair = box ? null : [clamp(x), clamp(y)];
}

/** @param {PointerEvent} event */
function press(event) {
  stage.focus();
  stage.setPointerCapture(event.pointerId);
  const from = placeOf(event);
  pointers.set(event.pointerId, from);
  const draws = pointers.size === 1 && event.button === 0 && state.image;
  drag = draws ? { from, start: toImage(from), sheet: state.sheet, ...gripAt(event) } : null;
  state.draft = null;
  moved();
}

/** @param {PointerEvent} event */
function move(event) {
  const [place, before] = [placeOf(event), pointers.get(event.pointerId)];
  moved();
  if (!before) return hover(event);
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  pointers.set(event.pointerId, place);
  if (drag) return stretch(event, drag);
  pan([(place[0] - before[0]) / pointers.size, (place[1] - before[1]) / pointers.size]);
  if (other)
    zoom(distance(place, other) / (distance(before, other) || 1), [
      (place[0] + other[0]) / 2,
      (place[1] + other[1]) / 2,
    ]);
}

/** @param {Point} a @param {Point} b */
function distance(a, b) {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
}

/** @param {PointerEvent} event @param {NonNullable<typeof drag>} held */
function stretch(event, { from, start, box, sides }) {
  if (!state.draft && distance(from, placeOf(event)) < reachOf(event) / 2) return;
  const point = toImage(placeOf(event));
  /** @type {Point} */
  const by = [point[0] - start[0], point[1] - start[1]];
  let edges = between([...start, ...point]);
  if (box && sides.length)
    edges = between(box.edges.map((edge, side) => edge + (sides.includes(side) ? by[side % 2] : 0)));
  else if (box) edges = shifted(box.edges, by);
  const id = box?.id ?? 0;
  Object.assign(state, { draft: { id, edges }, selected: id, crosshair: null, boxesHidden: false });
}

/** @param {PointerEvent} event */
function release(event) {
  if (drag && event.type === "pointerup" && drag.sheet === state.sheet) {
    stretch(event, drag);
    const { draft } = state;
    if (draft?.id) reshape(draft.id, draft.edges);
    else if (draft) attempt(() => addBox(draft.edges).then(changed));
    else state.selected = smallestAt([...(state.sheet?.content.boxes ?? []), ...shownProposals()], drag.from)?.id ?? 0;
    stopDrawing();
  }
  pointers.delete(event.pointerId);
  drag = state.draft = null;
  changed();
}

/** Lets go of whatever is being dragged, and leaves it as it was. */
export function cancelDrag() {
  drag = null;
  pointers.clear();
}

export function listenToPointers() {
  stage.addEventListener("pointerdown", press);
  stage.addEventListener("pointermove", move);
  stage.addEventListener("pointerup", release);
  stage.addEventListener("pointercancel", release);
  stage.addEventListener("pointerleave", () => {
    if (!state.drawing) state.crosshair = null;
    moved();
  });
  stage.addEventListener("contextmenu", (event) => event.preventDefault());
  stage.addEventListener("dblclick", () => {
    const proposal = selectedProposal();
    if (proposal) attempt(() => accept([proposal]));
  });
  const wheel = (/** @type {WheelEvent} */ event) => {
    event.preventDefault();
    // A pinch on a touchpad comes as small steps of the wheel, with Ctrl.
    const steps = clamp(event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1), -150, 150);
    zoom(Math.exp(-steps / 500), placeOf(event));
  };
  stage.addEventListener("wheel", wheel, { passive: false });
}
