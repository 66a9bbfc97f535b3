// The changes that can be made to an image's boxes.

import { classCount, pickClass } from "./classes.js";
import { between, iou, shifted } from "./geometry.js";
import { commit } from "./history.js";
import { toast } from "./notices.js";
import { accept, reject, selectedProposal, shownProposals } from "./proposals.js";
import { isChecked, openSheet } from "./sheets.js";
import { changed, newId, selectedBox, state } from "./state.js";
import { extent, reveal } from "./view.js";

const SAME_OBJECT = 0.5;

function boxes() {
  return state.sheet?.content.boxes ?? [];
}

/** Whether a box is at least half a pixel of the image each way. @param {Edges} edges */
function hasSize([left, top, right, bottom]) {
  return !!state.image && (right - left) * state.image.width >= 0.5 && (bottom - top) * state.image.height >= 0.5;
}

/** @param {Edges} edges @param {number} classId @returns {Box} */
function newBox(edges, classId) {
  return { id: newId(), classId, edges, row: null, moved: true };
}

/** Adds a box of the current class. The very first box asks for a class. @param {Edges} edges */
export async function addBox(edges) {
  if (!hasSize(edges)) return;
  const classId = classCount() ? state.classId : await pickClass();
  if (classId === null) return;
  const box = newBox(edges, classId);
  commit([...boxes(), box]);
  state.selected = box.id;
}

/** @param {number} id @param {Edges} edges @param {string} [run] */
export function reshape(id, edges, run) {
  const same = boxes()
    .find((box) => box.id === id)
    ?.edges.every((edge, side) => edge === edges[side]);
  if (hasSize(edges) && !same)
    commit(
      boxes().map((box) => (box.id === id ? { ...box, edges, moved: true } : box)),
      run,
    );
}

/** Moves the selected box, or some of its sides. @param {Point} by @param {number[]} sides */
export function nudge(by, sides) {
  const box = selectedBox();
  if (!box) return;
  const stretched = between(box.edges.map((edge, side) => edge + (sides.includes(side) ? by[side % 2] : 0)));
  reshape(box.id, sides.length ? stretched : shifted(box.edges, by), `nudge ${box.id}`);
}

/** Gives a class to the selection and to the boxes that are drawn next. @param {number | null} classId */
export async function chooseClass(classId) {
  if (classId === null || classId >= classCount()) return;
  const [chosen, proposal] = [selectedBox(), selectedProposal()];
  state.classId = classId;
  if (proposal) await accept([proposal], classId);
  else if (chosen && chosen.classId !== classId)
    commit(boxes().map((box) => (box === chosen ? { ...box, classId } : box)));
  changed();
}

export function remove() {
  const proposal = selectedProposal();
  if (proposal) return reject(proposal);
  commit(boxes().filter((box) => box.id !== state.selected));
  state.selected = 0;
}

/** @param {Box} box */
export function duplicate(box) {
  const [width, height] = extent();
  const copy = newBox(
    shifted(box.edges, [(box.edges[2] < 1 ? 12 : -12) / width, (box.edges[3] < 1 ? 12 : -12) / height]),
    box.classId,
  );
  commit([...boxes(), copy]);
  state.selected = copy.id;
}

/** Copies the boxes of the image before this one by name, except where this one has a box already. */
export async function copyPrevious() {
  const { sheet } = state;
  if (!sheet?.index) return toast("No image comes before this one.");
  const { content, file } = await openSheet(sheet.index - 1);
  if (sheet !== state.sheet) return;
  const free = content.boxes.filter(({ edges }) => boxes().every((box) => iou(box.edges, edges) <= SAME_OBJECT));
  if (free.length) commit([...boxes(), ...free.map((box) => newBox(box.edges, box.classId))]);
  toast(`Boxes copied from ${file.name}: ${free.length}`);
}

export function markChecked() {
  if (!state.sheet || isChecked(state.sheet)) return;
  const left = shownProposals().length;
  if (left) toast(`Checked without the proposals that were not accepted (${left}). Ctrl+Z goes back.`);
  commit(boxes());
}

export function markEmpty() {
  if (boxes().length) commit([]);
  else markChecked();
}

/** Selects the next or the previous box: first the labels, and then the proposals. @param {number} by */
export function selectNext(by) {
  const every = [...boxes(), ...shownProposals()];
  const now = every.findIndex((each) => each.id === state.selected);
  const next = every.at(now < 0 ? Math.min(by, 0) : (now + by) % every.length);
  if (!next) return;
  state.selected = next.id;
  reveal(next.edges);
}
