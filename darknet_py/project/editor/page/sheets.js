// Reads images' labels, and holds on to those that have been edited.

import { call } from "./api.js";
import { toEdges } from "./geometry.js";
import { newId } from "./state.js";

/** @type {Map<number, Sheet>} */
export const edited = new Map();

/** Reads the labels. An edited sheet stays in use unless its file has changed since. @param {number} index */
export async function openSheet(index) {
  const version = edited.get(index)?.version;
  /** @type {LabelFile} */
  const file = await call("labels", { index });
  const known = edited.get(index);
  if (known && (known.content !== known.saved || known.version !== version || version === file.version)) return known;
  edited.delete(index);
  const boxes = file.rows.map(([classId, ...box], row) => ({
    id: newId(),
    classId,
    edges: toEdges(box),
    row,
    moved: false,
  }));
  const content = { boxes, reviewed: false };
  return /** @type {Sheet} */ ({ index, file, version: file.version, content, saved: content });
}

/** @param {Sheet} sheet */
export function isChecked({ content, file }) {
  return content.reviewed || (file.source !== null && !file.uncheckedFrom);
}
