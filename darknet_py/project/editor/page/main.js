// Starts the page, keeps its place, and follows the server's work.

import { call } from "./api.js";
import { classCount } from "./classes.js";
import { byId, field } from "./dom.js";
import { listenToKeys } from "./keyboard.js";
import { attempt, raise, settle } from "./notices.js";
import { paintBoxes, paintImage } from "./painting.js";
import { renderPanels, renderZoom } from "./panels.js";
import { listenToPointers } from "./pointer.js";
import { filter, followServer, goTo, openQueue, resume } from "./queue.js";
import { startSaving } from "./saving.js";
import { refresh } from "./showing.js";
import { changed, onChange, state } from "./state.js";

const POLL_MILLISECONDS = 700;
const REORDER_MILLISECONDS = 5000;

let reorderedAt = 0;
let remembered = "";

async function readStatus() {
  const { classes } = state.status;
  /** @type {Status} */
  const status = await call("status");
  // An answer may be older than a class that has just been added.
  state.status = state.status.classes === classes ? status : { ...status, classes: state.status.classes };
  changed();
}

async function poll() {
  const { work, problem } = state.status;
  try {
    await readStatus();
    const busy = state.status.work.length > 0;
    const due = busy ? !state.stops.length || performance.now() - reorderedAt > REORDER_MILLISECONDS : work.length > 0;
    if (due || state.queue === "suspects") {
      reorderedAt = performance.now();
      await followServer();
    }
    if (state.status.problem && state.status.problem !== problem) raise("error", state.status.problem);
    settle("server");
  } catch (error) {
    raise("server", /** @type {Error} */ (error).message, {});
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

/** The tab has its own place, for a reload. The server has the latest of any tab, for a restart. */
function rememberPlace() {
  const { sheet, queue, classId, threshold } = state;
  /** @type {Place} */
  const place = { image: sheet?.file.name, queue, classId, threshold, ...filter };
  if (remembered === JSON.stringify(place)) return;
  remembered = JSON.stringify(place);
  sessionStorage.setItem(location.pathname, remembered);
  call("remember", place).catch(() => {}); // The poll tells of a server that has gone.
}

function listenToMenus() {
  const on = (/** @type {string} */ id, /** @type {(value: string) => unknown} */ action) => {
    field(id).onchange = () => {
      const { value } = field(id);
      byId("stage").focus();
      attempt(() => action(value));
    };
  };
  on("queue", (queue) => openQueue(queue, queue === "all" ? state.sheet?.index : null));
  on("position", (typed) => goTo(Number.parseInt(typed.replace(/\D/g, ""), 10) - 1 || 0));
  for (const [id, key] of [
    ["kind", "kind"],
    ["class", "name"],
  ]) {
    on(id, (value) => {
      Object.assign(filter, { [key]: value });
      return openQueue("suspects");
    });
  }
  field("position").onfocus = () => field("position").select();
  field("threshold").onpointerup = () => setTimeout(() => byId("stage").focus());
  field("threshold").oninput = () => {
    state.threshold = Number(field("threshold").value) / 100;
    changed();
  };
}

async function start() {
  const { title, id, model, status, place: last } = await call("start");
  /** @type {Place} */
  const place = JSON.parse(sessionStorage.getItem(location.pathname) ?? "null") ?? last;
  document.title = `${title} · darknet-py label`;
  Object.assign(state, { status, model: model ?? "", threshold: Number(place.threshold) || state.threshold });
  state.classId = Math.max(Math.min(Number(place.classId) || 0, classCount() - 1), 0);
  if (!model) document.querySelector("option[value=suspects]")?.remove();
  if (status.problem) raise("error", status.problem);
  for (const paint of [paintImage, paintBoxes, renderZoom]) onChange(paint, true);
  onChange(renderPanels);
  listenToPointers();
  listenToKeys();
  listenToMenus();
  addEventListener("saved", () => attempt(readStatus));
  addEventListener("focus", () => refresh().catch(() => {}));
  byId("stage").focus();
  await startSaving(id);
  await resume(place);
  onChange(rememberPlace);
  poll();
}

attempt(start);
