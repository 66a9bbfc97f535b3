// Saves each change at once. Until the server has it, the browser keeps it, even across a restart.

import { call, Refusal } from "./api.js";
import { toCentred } from "./geometry.js";
import { raise, settle } from "./notices.js";
import { edited, openSheet } from "./sheets.js";
import { changed, newId, state } from "./state.js";

const RETRY_MILLISECONDS = 2000;

/** @type {Set<Sheet>} */
export const unsaved = new Set();
/** @type {Map<Sheet, Refusal>} */
export const failures = new Map();
/** @type {Set<Sheet>} */
const underWay = new Set();
let prefix = "";

/** @param {Sheet} sheet */
export function save(sheet) {
  edited.set(sheet.index, sheet);
  unsaved.add(sheet);
  keep(sheet);
  changed();
  return send(sheet);
}

export function retry() {
  for (const sheet of unsaved) if (failures.get(sheet)?.version === undefined) send(sheet);
}

/** Saves what an earlier page of this dataset could not. @param {string} dataset */
export async function startSaving(dataset) {
  prefix = `unsaved:${dataset}:`;
  setInterval(retry, RETRY_MILLISECONDS);
  addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
  for (const key of Object.keys(localStorage).filter((each) => each.startsWith(prefix))) {
    /** @type {Sheet} */
    const sheet = JSON.parse(localStorage[key]);
    const index = await call("find", { name: sheet.file.name });
    for (const box of sheet.content.boxes) box.id = newId();
    if (index !== null) await save({ ...sheet, index });
  }
}

/** @param {Sheet} sheet */
function keep(sheet) {
  try {
    localStorage.setItem(prefix + sheet.file.name, JSON.stringify({ ...sheet, saved: null }));
  } catch {
    // The browser's storage may be full. The change is still in the page, which warns before it is closed.
  }
}

/** @param {Sheet} sheet @param {boolean} copy Whether the file has someone else's work, which must be kept. */
async function send(sheet, copy = false) {
  if (underWay.has(sheet)) return;
  underWay.add(sheet);
  try {
    while (sheet.saved !== sheet.content) {
      const { content, file } = sheet;
      sheet.saved = null; // If no answer comes, it is not known what the file holds.
      const answer = await call("save", {
        name: file.name,
        version: sheet.version,
        copy,
        source: content.reviewed ? (file.source ?? "") : file.source,
        unchecked_from: content.reviewed ? 0 : file.uncheckedFrom,
        boxes: content.boxes.map((box) => [box.classId, box.moved ? toCentred(box.edges) : null, box.row]),
      });
      Object.assign(sheet, { version: answer.version, saved: content });
      if (content !== sheet.content) keep(sheet);
    }
    forget(sheet);
    dispatchEvent(new Event("saved"));
  } catch (error) {
    failures.set(sheet, error instanceof Refusal ? error : new Refusal(String(error)));
  }
  underWay.delete(sheet);
  report();
}

/** @param {Sheet} sheet */
function forget(sheet) {
  unsaved.delete(sheet);
  failures.delete(sheet);
  localStorage.removeItem(prefix + sheet.file.name);
}

function report() {
  changed();
  const [first] = failures;
  if (!first) return settle("saving");
  const [sheet, { message, version }] = first;
  if (version === undefined) {
    const text = `Not saved. ${message} This browser keeps your changes until they can be saved.`;
    return raise("saving", text, { "Try again": retry });
  }
  raise("saving", `Your change to ${sheet.file.name} is not saved. ${message}`, {
    "Load theirs": async () => {
      forget(sheet);
      edited.delete(sheet.index);
      const theirs = await openSheet(sheet.index);
      if (state.sheet === sheet) state.sheet = theirs;
      report();
    },
    "Replace with mine": () => {
      sheet.version = failures.get(sheet)?.version ?? version;
      return send(sheet, true);
    },
  });
}
