// The order in which images come, and the user's place in it.

import { call } from "./api.js";
import { filtered } from "./dom.js";
import { clamp } from "./geometry.js";
import { toast } from "./notices.js";
import { show, showBlank } from "./showing.js";
import { changed, state } from "./state.js";
import { subjectOf } from "./suspects.js";

export const filter = { kind: "", name: "" };

let search = 0; // The search that the suspects come from, or 0 while the first one goes on.
let latest = 0;

/** @returns {Promise<Stop[]>} */
async function fetchStops() {
  if (state.queue === "all") return Array.from({ length: state.status.images }, (_, index) => ({ index }));
  if (state.queue === "unchecked") return (await call("unchecked")).map((/** @type {number} */ index) => ({ index }));
  /** @type {{search: number, suspects: Suspect[]}} */
  const answer = await call("suspects");
  search = answer.search;
  const stops = answer.suspects.map((each) => ({
    index: each.index,
    suspect: { ...each, search },
    kind: each.kind,
    name: subjectOf(each).name,
  }));
  return filtered(stops, filter.kind, filter.name);
}

function whyEmpty() {
  if (state.queue === "unchecked")
    return state.status.work.length ? "Reading the labels…" : "Every image has been checked.";
  if (!search) return "The model is looking for suspects…";
  return (
    state.status.problem ||
    (filter.kind || filter.name ? "No suspect of this kind and class is left." : "No suspect is left.")
  );
}

/** @param {string} queue @param {number | null} [index] The image to start at, if the queue has it. */
export async function openQueue(queue, index) {
  const turn = ++latest;
  state.queue = queue;
  const stops = await fetchStops();
  if (turn !== latest) return;
  state.stops = stops;
  const found = Math.max(
    stops.findIndex((stop) => stop.index === index),
    0,
  );
  if (queue === "unchecked") stops.unshift(...stops.splice(found, 1));
  await goTo(queue === "unchecked" ? 0 : found);
}

/** Opens the queue of an earlier visit. Its image comes first, even if it has been checked since. @param {Place} place */
export async function resume({ image, queue, kind = "", name = "" }) {
  Object.assign(filter, { kind, name });
  const index = image ? await call("find", { name: image }) : null;
  state.queue = queue === "all" || (queue === "suspects" && state.model) ? queue : "unchecked";
  if (state.queue !== "unchecked") return openQueue(state.queue, index);
  const others = (await fetchStops()).filter((stop) => stop.index !== index);
  if (!others.length && !queue) return openQueue("all");
  state.stops = index === null ? others : [{ index }, ...others];
  await goTo(0);
}

/** @param {number} position */
export async function goTo(position) {
  state.position = clamp(position, 0, Math.max(state.stops.length - 1, 0));
  changed();
  const near = [1, 2, -1].map((step) => state.stops[state.position + step]).filter(Boolean);
  if (state.stops.length) await show(state.stops[state.position], near);
  else showBlank(whyEmpty());
}

/** @param {number} by */
export async function step(by) {
  if (state.stops[state.position + by]) await goTo(state.position + by);
  else toast(by > 0 ? "That was the last one in this queue." : "This is the first one in this queue.");
}

/** Shows an earlier stop, which may have been another queue's. @param {Stop} stop */
export function returnTo(stop) {
  if (!state.stops.includes(stop)) state.stops.splice(state.position, 0, stop);
  return goTo(state.stops.indexOf(stop));
}

/** Takes in what the server has learnt meanwhile. What has been seen keeps its order. */
export async function followServer() {
  const turn = latest;
  if (state.queue === "suspects" && state.status.searches !== search) return openQueue("suspects");
  if (state.queue !== "unchecked") return;
  const fresh = await fetchStops();
  if (turn !== latest) return;
  const seen = state.stops.slice(0, state.position + 1);
  const indices = new Set(seen.map((stop) => stop.index));
  state.stops = [...seen, ...fresh.filter((stop) => !indices.has(stop.index))];
  if (!seen.length) await goTo(0);
  changed();
}
