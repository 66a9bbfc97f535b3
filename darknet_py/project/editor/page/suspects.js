// The suspect on the screen: what is wrong, and its mend.

import { call } from "./api.js";
import { isolated } from "./dom.js";
import { iou, toEdges } from "./geometry.js";
import { commit, perform } from "./history.js";
import { newId, state } from "./state.js";

const UNMOVED = 0.999;
const SAME_OBJECT = 0.5;

export const MENDS = { missing: "Add box", wrong_class: "Reclassify", off: "Move box", nothing: "Delete box" };

/** Returns the label that is in doubt, or the model's box if the label is missing. @param {Suspect} suspect */
export function subjectOf(suspect) {
  return /** @type {NamedBox} */ (suspect.label ?? suspect.detection);
}

/** @param {Suspect} suspect */
export function describe({ kind, label, detection }) {
  const [own, found] = [isolated(label?.name ?? ""), isolated(detection?.name ?? "")];
  return {
    missing: `This ${found} has no label.`,
    wrong_class: `This ${own} looks like ${found}.`,
    off: `The box of this ${own} is off.`,
    nothing: `The model sees no ${own} here.`,
  }[kind];
}

/** Returns the box that a suspect doubts, if it is still as it was. @param {Suspect} suspect */
export function doubtedBox({ label }) {
  const boxes = state.sheet?.content.boxes ?? [];
  return label && boxes.find((box) => box.classId === label.class_id && iou(box.edges, toEdges(label.box)) > UNMOVED);
}

/** Returns the suspect on the screen, unless it has been mended or dismissed. */
export function openSuspect() {
  const suspect = state.stop?.suspect;
  if (!suspect || suspect.dismissed || !state.sheet) return undefined;
  const edges = toEdges(subjectOf(suspect).box);
  const stands = suspect.label
    ? doubtedBox(suspect)
    : state.sheet.content.boxes.every((box) => iou(box.edges, edges) <= SAME_OBJECT);
  return stands ? suspect : undefined;
}

/** @param {Suspect} suspect */
export function mend(suspect) {
  const [boxes, doubted] = [state.sheet?.content.boxes ?? [], doubtedBox(suspect)];
  if (!suspect.detection) return commit(boxes.filter((box) => box !== doubted));
  const [classId, edges] = [suspect.detection.class_id, toEdges(suspect.detection.box)];
  if (!doubted) return commit([...boxes, { id: newId(), classId, edges, row: null, moved: true }]);
  const change = suspect.kind === "wrong_class" ? { classId } : { edges, moved: true };
  commit(boxes.map((box) => (box === doubted ? { ...box, ...change } : box)));
}

/** @param {Suspect} suspect */
export function dismiss(suspect) {
  const setter = (/** @type {boolean} */ dismissed) => async () => {
    await call("dismiss", { search: suspect.search, rank: suspect.rank, dismissed });
    suspect.dismissed = dismissed;
  };
  return state.stop && perform({ stop: state.stop, undo: setter(false), redo: setter(true) });
}
