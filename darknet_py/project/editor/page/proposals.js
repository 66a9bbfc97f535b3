// The model's boxes for the image, which are saved only once they are accepted.

import { call } from "./api.js";
import { classId, ensureClass } from "./classes.js";
import { iou, toEdges } from "./geometry.js";
import { commit } from "./history.js";
import { changed, newId, state } from "./state.js";

// A proposal is left out if it overlaps a label by this much: one of any class, or one of its own.
const TAKEN_BY_ANY = 0.5;
const TAKEN_BY_OWN = 0.3;

/** @type {{from: unknown[], shown: Proposal[]}} */
let memo = { from: [], shown: [] };
let asking = false;

/** Asks for the proposals of the image on the screen. Images that are passed over meanwhile cost nothing. */
export async function askForProposals() {
  if (asking || !state.model) return;
  asking = true;
  try {
    while (state.sheet && !state.proposals && !state.stop?.suspect) {
      const { index } = state.sheet;
      /** @type {NamedBox[]} */
      const found = await call("proposals", { index });
      if (state.sheet?.index !== index) continue;
      state.proposals = found.map(({ name, box, confidence }) => ({
        id: newId(),
        name,
        edges: toEdges(box),
        confidence: confidence ?? 0,
      }));
      changed();
    }
  } finally {
    asking = false;
  }
}

/** Returns the proposals that are sure enough and lie where there is no label, surest first. */
export function shownProposals() {
  const boxes = state.sheet?.content.boxes ?? [];
  const from = [state.proposals, boxes, state.threshold];
  if (from.some((each, index) => each !== memo.from[index])) {
    const isFree = (/** @type {Proposal} */ { name, edges }) => {
      const own = classId(name);
      return boxes.every((box) => iou(box.edges, edges) <= (box.classId === own ? TAKEN_BY_OWN : TAKEN_BY_ANY));
    };
    memo = {
      from,
      shown: (state.proposals ?? []).filter((each) => each.confidence >= state.threshold && isFree(each)),
    };
  }
  return memo.shown;
}

export function selectedProposal() {
  return shownProposals().find((each) => each.id === state.selected);
}

/** @param {Proposal[]} proposals @param {number} [asClass] The class to give them, if not the model's. */
export async function accept(proposals, asClass) {
  const { sheet } = state;
  /** @type {Box[]} */
  const added = [];
  for (const { name, edges } of proposals) {
    added.push({ id: newId(), classId: asClass ?? (await ensureClass(name)), edges, row: null, moved: true });
  }
  if (!sheet || sheet !== state.sheet) return;
  commit([...sheet.content.boxes, ...added]);
  state.selected = added.length === 1 ? added[0].id : 0;
}

/** Hides a proposal until the image is opened again. @param {Proposal} proposal */
export function reject(proposal) {
  state.proposals = (state.proposals ?? []).filter((each) => each !== proposal);
  state.selected = shownProposals()[0]?.id ?? 0;
}
