// Makes changes in a way that can be undone, on whichever image they were made.

import { toast } from "./notices.js";
import { returnTo } from "./queue.js";
import { save } from "./saving.js";
import { edited } from "./sheets.js";
import { state } from "./state.js";

/** @typedef {{stop: Stop, sheet?: Sheet, undo: () => unknown, redo: () => unknown, run?: string, at: number}} Step */

const RUN_MILLISECONDS = 800;

/** @type {Step[]} */
export const done = [];
/** @type {Step[]} */
export const undone = [];

/**
 * Gives the image these boxes, which also marks it as checked.
 * @param {Box[]} boxes
 * @param {string} [run] Quick changes that share this are undone as one.
 */
export function commit(boxes, run) {
  const { sheet, stop } = state;
  if (!sheet || !stop) return;
  const setter = (/** @type {Content} */ content) => () => {
    sheet.content = content;
    save(sheet);
  };
  const last = done.at(-1);
  const goesOn = run && last?.run === run && performance.now() - last.at < RUN_MILLISECONDS;
  const undo = (goesOn && done.pop()?.undo) || setter(sheet.content);
  perform({ stop, sheet, run, undo, redo: setter({ boxes, reviewed: true }) });
}

/** @param {Omit<Step, "at">} step */
export function perform(step) {
  done.push({ ...step, at: performance.now() });
  undone.length = 0;
  return step.redo();
}

/** @param {"undo" | "redo"} way */
export async function travel(way) {
  const [from, to] = way === "undo" ? [done, undone] : [undone, done];
  const step = from.pop();
  if (!step) return;
  if (step.sheet && edited.get(step.sheet.index) !== step.sheet) {
    return toast(`${step.sheet.file.name} has been changed elsewhere, so this step is left as it is.`);
  }
  to.push(step);
  await step[way]();
  if (step.stop !== state.stop) await returnTo(step.stop);
}
