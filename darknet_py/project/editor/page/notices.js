// Messages over the image: a toast that passes, and an alert that stays.

import { byId, element } from "./dom.js";

/** @typedef {{text: string, actions: Record<string, () => unknown>, tone: string}} Alert */

/** @type {Map<string, Alert>} */
const alerts = new Map();
let timer = 0;

/** @param {string} text */
export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(timer);
  timer = setTimeout(() => byId("toast").replaceChildren(), 1500 + 50 * text.length);
}

/** Shows an alert, in place of any on that topic. @param {string} topic @param {string} text @param {Alert["actions"]} [actions] */
export function raise(topic, text, actions = { Close: () => settle(topic) }, tone = "bad") {
  if (alerts.get(topic)?.text === text) return;
  alerts.set(topic, { text, actions, tone });
  render();
}

/** @param {string} topic */
export function settle(topic) {
  if (alerts.delete(topic)) render();
}

/** Runs something that the user asked for, and says why if it fails. @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    raise("error", /** @type {Error} */ (error).message);
  }
}

function render() {
  const shown = alerts.get("saving") ?? [...alerts.values()].at(-1);
  const box = byId("alert");
  box.hidden = !shown;
  if (!shown) return;
  const buttons = Object.entries(shown.actions).map(([text, action]) =>
    element("button", { type: "button", onclick: () => attempt(action) }, text),
  );
  box.dataset.tone = shown.tone;
  box.replaceChildren(element("span", {}, shown.text), ...buttons);
}
