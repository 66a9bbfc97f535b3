// Keeps the bars and the side panel in step with the state.

import { classButton, classCount } from "./classes.js";
import { isEnabled } from "./commands.js";
import { byId, element, field } from "./dom.js";
import { chooseClass } from "./editing.js";
import { commandButtons } from "./keyboard.js";
import { attempt } from "./notices.js";
import { shownProposals } from "./proposals.js";
import { failures, unsaved } from "./saving.js";
import { isChecked } from "./sheets.js";
import { className, selectedBox, state } from "./state.js";
import { describe, MENDS, openSuspect } from "./suspects.js";
import { view } from "./view.js";

let listed = "";

/** Text that has not changed is left alone, so that a screen reader does not repeat it. @param {string} id @param {string} text */
function write(id, text, tone = "") {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).dataset.tone = tone;
}

/** @param {number} count */
function figure(count) {
  return count.toLocaleString("en");
}

export function renderZoom() {
  write("zoom", state.image ? `${Math.round(view.scale * 100)}%` : "Fit");
}

export function renderPanels() {
  renderHeader();
  renderModel();
  renderClasses();
  const { checked, images, work } = state.status;
  write("checked", `${figure(checked)} of ${figure(images)}`);
  Object.assign(byId("progress"), { max: images, value: checked });
  const job = work.at(-1);
  write("work", job ? `${job.task}: ${figure(job.done)} of ${figure(job.total)}` : "");
  write("blank", state.blank);
  byId("blank").hidden = !state.blank;
  byId("draw").ariaPressed = String(state.drawing);
  for (const [button, command] of commandButtons()) button.disabled = !isEnabled(command);
}

function renderHeader() {
  const { sheet, stops } = state;
  if (document.activeElement !== field("queue")) field("queue").value = state.queue;
  if (document.activeElement !== field("position"))
    field("position").value = String(stops.length && state.position + 1);
  write("length", `of ${figure(stops.length)}`);
  write("name", sheet?.file.name ?? "");
  if (!sheet) write("verdict", "");
  else if (isChecked(sheet)) write("verdict", sheet.content.boxes.length ? "Checked" : "No objects", "good");
  else write("verdict", sheet.file.source === null ? "Not labelled" : "Model-labelled", "warn");
  if (failures.size) write("saving", `Not saved (${unsaved.size})`, "bad");
  else write("saving", unsaved.size ? "Saving…" : "Saved");
}

function renderModel() {
  const suspect = state.stop?.suspect;
  byId("suspects").hidden = state.queue !== "suspects" && !suspect;
  byId("model").hidden = !state.model || !byId("suspects").hidden;
  const outcome = suspect?.dismissed ? " Dismissed." : openSuspect() ? "" : " Mended.";
  write("suspect", suspect ? describe(suspect) + outcome : "");
  write("mend", suspect ? MENDS[suspect.kind] : "Mend");
  write("proposed", !state.sheet ? "" : state.proposals ? figure(shownProposals().length) : "…");
  field("threshold").value = String(Math.round(state.threshold * 100));
  write("least", `${field("threshold").value}%`);
}

function renderClasses() {
  const list = byId("class-list");
  const names = Array.from({ length: classCount() }, (_, id) => className(id));
  if (listed !== JSON.stringify(names)) {
    listed = JSON.stringify(names);
    const buttons = names.map((name, id) => {
      const key = id < 10 ? [element("kbd", {}, String((id + 1) % 10))] : [];
      const button = classButton(id, name, element("span", { className: "quiet" }), ...key);
      return Object.assign(button, { title: `Class ${id}`, onclick: () => attempt(() => chooseClass(id)) });
    });
    list.replaceChildren(...buttons);
  }
  const here = names.map(() => 0);
  for (const box of state.sheet?.content.boxes ?? []) here[box.classId]++;
  const current = selectedBox()?.classId ?? state.classId;
  [...list.children].forEach((button, id) => {
    if (id === current && button.ariaCurrent === "false") button.scrollIntoView({ block: "nearest" });
    button.ariaCurrent = String(id === current);
    button.children[2].textContent = `${here[id]} / ${figure(state.status.counts[id] ?? 0)}`;
  });
}
