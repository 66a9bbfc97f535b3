// Binds the commands to their keys and their buttons, and lists them in the help.

import { COMMANDS, GROUPS, isEnabled } from "./commands.js";
import { byId, element } from "./dom.js";
import { attempt } from "./notices.js";
import { changed } from "./state.js";

/** Spells a key as the table of commands does. Cmd counts as Ctrl. @param {KeyboardEvent} event */
function spelling({ key, code, ctrlKey, metaKey, altKey, shiftKey }) {
  const control = ctrlKey || metaKey ? "Ctrl+" : "";
  if (key.startsWith("Arrow")) return `${control}${altKey ? "Alt+" : ""}Arrows`;
  if (altKey) return "";
  // A French keyboard has its digits under Shift, and a Russian one has no Latin letters.
  if (!control && (/^\d$/.test(key) || (/^Digit/.test(code) && !shiftKey && !/[-+=]/.test(key)))) return "1…0";
  const letter =
    /^Key/.test(code) && /^\p{L}$/u.test(key) && (/^[a-z]$/i.test(key) ? key : code.slice(3)).toLowerCase();
  const shift = shiftKey && (letter || key === "Enter") ? "Shift+" : "";
  return control + shift + (letter || (key === " " ? "Space" : key));
}

/** @param {Command} command @param {KeyboardEvent} [event] */
async function run(command, event) {
  changed();
  await attempt(() => command.run(event));
  changed();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const key = spelling(event);
  if (target.closest("dialog[open]") || event.defaultPrevented) return;
  if (key === "Escape") byId("stage").focus();
  else if (key === "Enter" && target.id === "position") return byId("stage").focus();
  else if (target.id === "position" || (target.matches("button, select, input") && /^(Space|Enter|Arrows)$/.test(key)))
    return;
  const bound = Object.values(COMMANDS).filter((each) => each.keys.includes(key));
  const command = bound.find(isEnabled);
  if (bound.length) event.preventDefault();
  if (command && (command.repeats || !event.repeat)) run(command, event);
}

/** @param {string} key */
function shown(key) {
  return key.replace(/(^|\+)([a-z])$/, (_, start, letter) => start + letter.toUpperCase()).replace(/\+(?=.)/g, " ");
}

/** @returns {[HTMLButtonElement, Command][]} */
export function commandButtons() {
  const buttons = /** @type {NodeListOf<HTMLButtonElement>} */ (document.querySelectorAll("[data-command]"));
  return [...buttons].map((button) => [button, COMMANDS[button.dataset.command ?? ""]]);
}

export function listenToKeys() {
  addEventListener("keydown", onKey);
  for (const [button, command] of commandButtons()) {
    button.title = `${command.does} (${shown(command.keys[0])})`;
    button.onclick = () => run(command);
  }
  // A button that was clicked must not keep the focus, or Space and Enter would press it again.
  const leaveButton = (/** @type {MouseEvent} */ event) => {
    if (event.detail && /** @type {HTMLElement} */ (event.target).closest("button")) byId("stage").focus();
  };
  addEventListener("click", leaveButton, true);
  const row = (/** @type {Command} */ { does, keys }) =>
    element(
      "p",
      {},
      element("span", {}, does),
      element("span", {}, ...keys.map((key) => element("kbd", {}, shown(key)))),
    );
  for (const [title, commands] of Object.entries(GROUPS)) {
    byId("keys").append(element("div", {}, element("h2", {}, title), ...Object.values(commands).map(row)));
  }
  byId("close-help").onclick = () => /** @type {HTMLDialogElement} */ (byId("help")).close();
}
