// What the page shows. Whoever changes it calls `changed`, and the page follows in the next frame.

export const state = {
  /** @type {Status} */
  status: { images: 0, checked: 0, classes: [], counts: [], work: [], problem: "", searches: 0 },
  /** The name of the model, if there is one. */
  model: "",
  queue: "unchecked",
  /** @type {Stop[]} */
  stops: [],
  position: 0,
  /** The stop that is on the screen, which lags `position` while an image loads. @type {Stop | null} */
  stop: null,
  /** @type {Sheet | null} */
  sheet: null,
  /** @type {ImageBitmap | null} */
  image: null,
  /** What is said in place of an image. */
  blank: "",
  /** Null until the model has answered. @type {Proposal[] | null} */
  proposals: null,
  threshold: 0.25,
  /** The id of a box or a proposal, or 0. */
  selected: 0,
  /** The class of the next box. */
  classId: 0,
  /** Whether the next drag draws, even on top of a box. */
  drawing: false,
  /** @type {Point | null} */
  crosshair: null,
  /** The first corner of a box that is drawn with the keys. @type {Point | null} */
  corner: null,
  /** The box that is being drawn, or the new place of the box `id`. @type {{id: number, edges: Edges} | null} */
  draft: null,
  boxesHidden: false,
};

/** @type {{render: () => void, moves: boolean}[]} */
const renderers = [];
let due = false;
let onlyMoved = true;
let lastId = 0;

export function newId() {
  return ++lastId;
}

/** @param {number} classId */
export function className(classId) {
  return state.status.classes[classId] ?? String(classId);
}

export function selectedBox() {
  return state.sheet?.content.boxes.find((box) => box.id === state.selected);
}

/** @param {() => void} render @param {boolean} moves Whether it must follow every move of the pointer. */
export function onChange(render, moves = false) {
  renderers.push({ render, moves });
}

export function changed() {
  onlyMoved = false;
  moved();
}

/** Says that only the view, the crosshair or the draft has changed, which the panels need not follow. */
export function moved() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    const chosen = renderers.filter((each) => each.moves || !onlyMoved);
    due = false;
    onlyMoved = true;
    for (const { render } of chosen) render();
  });
}
