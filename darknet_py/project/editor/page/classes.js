// The class list, and the dialog in which a class is found or added.

import { call } from "./api.js";
import { byId, element, field, isolated } from "./dom.js";
import { raise } from "./notices.js";
import { changed, state } from "./state.js";

const MOST_CHOICES = 8;
const GOLDEN_ANGLE = 137.5; // Hues this far apart stay distinct for the longest.

/** A class that the list does not have yet, whose id is -1, is white. @param {number} id */
export function colourOf(id) {
  return id < 0 ? "#fff" : `hsl(${(48 + id * GOLDEN_ANGLE) % 360} 95% 64%)`;
}

/** Returns the id of a class, or -1. @param {string} name */
export function classId(name) {
  const { classes } = state.status;
  const exact = classes.indexOf(name);
  if (exact >= 0) return exact;
  if (!classes.length && /^\d+$/.test(name)) return Number(name);
  return classes.findIndex((each) => each.toLowerCase() === name.toLowerCase());
}

/** Labels that have no class list still have their ids. */
export function classCount() {
  return Math.max(state.status.classes.length, state.status.counts.length);
}

/** Returns the id of a class, which is added if the list lacks it. @param {string} name @returns {Promise<number>} */
export async function ensureClass(name) {
  if (classId(name) >= 0) return classId(name);
  const { id, classes, note } = await call("add_class", { name });
  state.status.classes = classes;
  if (note) raise("class", note, undefined, "note");
  changed();
  return id;
}

/** @param {number} id @param {string} name @param {(Node | string)[]} more */
export function classButton(id, name, ...more) {
  const swatch = element("i", {});
  swatch.style.background = id < 0 ? "none" : colourOf(id);
  return element("button", { type: "button", className: "class" }, swatch, element("bdi", {}, name), ...more);
}

/** Asks for a class. @returns {Promise<number | null>} Its id, or null if the user thinks better of it. */
export async function pickClass() {
  const name = await askForName();
  return name ? ensureClass(name) : null;
}

/** @returns {Promise<string>} */
function askForName() {
  const [dialog, input] = [/** @type {HTMLDialogElement} */ (byId("picker")), field("wanted")];
  /** @type {string[]} */
  let names = [];
  let current = 0;
  const list = () => {
    const typed = input.value.trim();
    const place = (/** @type {string} */ name) => name.toLowerCase().indexOf(typed.toLowerCase());
    names = state.status.classes.filter((name) => place(name) >= 0);
    if (typed) names.sort((a, b) => place(a) - place(b) || a.length - b.length);
    names = [...names.slice(0, MOST_CHOICES), ...(typed && classId(typed) < 0 ? [typed] : [])];
    const buttons = names.map((name, row) => {
      const button = classButton(classId(name), classId(name) < 0 ? `Add the class ${isolated(name)}` : name);
      return Object.assign(button, { ariaCurrent: String(row === current), onclick: () => dialog.close(name) });
    });
    byId("choices").replaceChildren(...buttons);
  };
  input.oninput = () => {
    current = 0;
    list();
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: names.length - 1, Enter: 0 }[event.key];
    if (step === undefined || !names.length || event.isComposing) return;
    event.preventDefault();
    current = (current + step) % names.length;
    if (event.key === "Enter") dialog.close(names[current]);
    else list();
  };
  input.value = dialog.returnValue = "";
  list();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue);
  });
}
