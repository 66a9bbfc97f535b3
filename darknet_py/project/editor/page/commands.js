// Everything that a key or a button does. The help is made from this table.

import { call } from "./api.js";
import { pickClass } from "./classes.js";
import { moveCrosshair, setCorner, startDrawing, stopDrawing } from "./crosshair.js";
import { byId } from "./dom.js";
import * as editing from "./editing.js";
import { clamp, toCentred } from "./geometry.js";
import { done, travel, undone } from "./history.js";
import { toast } from "./notices.js";
import { cancelDrag } from "./pointer.js";
import { accept, selectedProposal, shownProposals } from "./proposals.js";
import { openQueue, step } from "./queue.js";
import { retry, unsaved } from "./saving.js";
import { selectedBox, state } from "./state.js";
import { dismiss, mend, openSuspect } from "./suspects.js";
import { extent, fit, middle, pan, toScreen, view, zoom } from "./view.js";

/** @type {Record<string, Point>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const FAST = 16;

/** Whether the image on the screen is the one that the queue is at, so that a quick key misses no image. */
const ready = () => state.sheet && state.stop === state.stops[state.position];

/** @param {number[]} sides @returns {Command["run"]} */
const arrows = (sides) => (event) => {
  const [x, y] = ARROWS[event?.key ?? ""].map((each) => each * (event?.shiftKey ? FAST : 1));
  const [[width, height], pixel] = [extent(), Math.max(view.scale, 1)];
  /** @type {Point} */
  const by = [(x * pixel) / width, (y * pixel) / height];
  if (state.drawing) moveCrosshair(by);
  else if (selectedBox()) editing.nudge(by, sides);
  else pan([-FAST * x, -FAST * y]);
};

/** Zooms about the crosshair or the selected box. @param {number} factor */
function zoomBy(factor) {
  const { crosshair } = state;
  const edges = selectedBox()?.edges ?? (crosshair && /** @type {Edges} */ ([...crosshair, ...crosshair]));
  const [x, y] = edges ? toCentred(toScreen(edges)) : middle();
  zoom(factor, [x, y]);
}

/** @param {(suspect: Suspect) => unknown} verdict */
const judge = (verdict) => async () => {
  await verdict(/** @type {Suspect} */ (openSuspect()));
  await step(1);
};

/** @param {() => void} mark */
const markAndGo = (mark) => () => {
  mark();
  return step(1);
};

function nextQueue() {
  const queues = ["unchecked", ...(state.model ? ["suspects"] : []), "all"];
  return openQueue(queues[(queues.indexOf(state.queue) + 1) % queues.length], state.sheet?.index);
}

/** A key goes to the first of its commands that is enabled. @type {Record<string, Record<string, Command>>} */
export const GROUPS = {
  Images: {
    next: { keys: ["d"], does: "Next", run: () => step(1), repeats: true },
    previous: { keys: ["a"], does: "Previous", run: () => step(-1), repeats: true },
    check: { keys: ["Space"], does: "Mark as checked, and go on", run: markAndGo(editing.markChecked), enabled: ready },
    empty: { keys: ["n"], does: "No objects, and go on", run: markAndGo(editing.markEmpty), enabled: ready },
    queue: { keys: ["t"], does: "Next queue", run: nextQueue },
    goTo: { keys: ["g"], does: "Go to a number", run: () => byId("position").focus() },
    undo: { keys: ["Ctrl+z"], does: "Undo", run: () => travel("undo"), enabled: () => done.length, repeats: true },
    redo: {
      keys: ["Ctrl+Shift+z", "Ctrl+y"],
      does: "Redo",
      run: () => travel("redo"),
      enabled: () => undone.length,
      repeats: true,
    },
    save: {
      keys: ["Ctrl+s"],
      does: "Try to save again",
      run: () => (unsaved.size ? retry() : toast("Everything is saved.")),
    },
  },
  Boxes: {
    draw: {
      keys: ["w"],
      does: "Draw, even on another box",
      run: () => (state.drawing ? stopDrawing() : startDrawing()),
      enabled: ready,
    },
    corner: { keys: ["Enter"], does: "Set a corner, while drawing", run: setCorner, enabled: () => state.drawing },
    selectNext: { keys: ["e"], does: "Select the next", run: () => editing.selectNext(1), repeats: true },
    selectPrevious: { keys: ["q"], does: "Select the previous", run: () => editing.selectNext(-1), repeats: true },
    move: { keys: ["Arrows"], does: "Move or pan; Shift is faster", run: arrows([]), repeats: true },
    resize: { keys: ["Alt+Arrows"], does: "Move the lower right corner", run: arrows([2, 3]), repeats: true },
    digit: {
      keys: ["1…0"],
      does: "One of the first ten classes",
      run: (event) => editing.chooseClass((Number(event?.code.at(-1)) + 9) % 10),
    },
    pickClass: {
      keys: ["c", "Ctrl+e"],
      does: "Find or add a class",
      run: async () => editing.chooseClass(await pickClass()),
    },
    remove: {
      keys: ["Delete", "Backspace"],
      does: "Delete",
      run: editing.remove,
      enabled: () => selectedBox() ?? selectedProposal(),
    },
    duplicate: {
      keys: ["Ctrl+d"],
      does: "Duplicate",
      run: () => editing.duplicate(/** @type {Box} */ (selectedBox())),
      enabled: selectedBox,
    },
    copyPrevious: { keys: ["Ctrl+v"], does: "Copy the previous frame's", run: editing.copyPrevious, enabled: ready },
    cancel: {
      keys: ["Escape"],
      does: "Cancel, or select nothing",
      run: () => {
        cancelDrag();
        stopDrawing();
        state.selected = 0;
      },
    },
  },
  "The model": {
    mend: { keys: ["Enter"], does: "Mend the suspect", run: judge(mend), enabled: () => ready() && openSuspect() },
    dismiss: { keys: ["x"], does: "Dismiss the suspect", run: judge(dismiss), enabled: () => ready() && openSuspect() },
    search: {
      keys: ["r"],
      does: "Search for suspects again",
      run: () => call("suspects", { again: true }),
      enabled: () => state.queue === "suspects",
    },
    accept: {
      keys: ["Enter"],
      does: "Accept a proposal",
      run: () => accept([selectedProposal() ?? shownProposals()[0]]),
      enabled: () => shownProposals().length,
    },
    acceptAll: {
      keys: ["Shift+Enter"],
      does: "Accept all proposals",
      run: () => accept(shownProposals()),
      enabled: () => shownProposals().length,
    },
    threshold: {
      keys: [",", "."],
      does: "More or fewer proposals",
      run: (event) => {
        state.threshold = clamp(Math.round(state.threshold * 20) + (event?.key === "," ? -1 : 1), 1, 19) / 20;
      },
      repeats: true,
    },
  },
  View: {
    zoomIn: { keys: ["+", "Ctrl++"], does: "Zoom in", run: () => zoomBy(1.5), repeats: true },
    zoomOut: { keys: ["-", "Ctrl+-"], does: "Zoom out", run: () => zoomBy(1 / 1.5), repeats: true },
    fit: { keys: ["f", "Ctrl+f"], does: "Fit the image", run: fit },
    actual: { keys: ["=", "Ctrl+="], does: "Actual size", run: () => zoomBy(1 / view.scale) },
    hide: {
      keys: ["h", "Ctrl+h"],
      does: "Hide or show the boxes",
      run: () => Object.assign(state, { boxesHidden: !state.boxesHidden }),
    },
    help: { keys: ["?"], does: "This help", run: () => /** @type {HTMLDialogElement} */ (byId("help")).showModal() },
  },
};

/** @type {Record<string, Command>} */
export const COMMANDS = Object.assign({}, ...Object.values(GROUPS));

/** @param {Command} command */
export function isEnabled(command) {
  return !command.enabled || Boolean(command.enabled());
}
