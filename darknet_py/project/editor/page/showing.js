// Puts an image and its labels on the stage, and fetches the next images ahead of time.

import { fetchImage } from "./api.js";
import { toEdges } from "./geometry.js";
import { attempt, raise, settle } from "./notices.js";
import { askForProposals } from "./proposals.js";
import { openSheet } from "./sheets.js";
import { changed, state } from "./state.js";
import { doubtedBox, subjectOf } from "./suspects.js";
import { closeUp, fit, view } from "./view.js";

/** @type {Map<number, Promise<ImageBitmap>>} */
const images = new Map();
let latest = 0;

/** @param {number} index */
function imageAt(index) {
  const image = images.get(index) ?? fetchImage(index);
  images.set(index, image);
  image.catch(() => images.delete(index));
  return image;
}

/** Shows words in place of an image. @param {string} blank */
export function showBlank(blank) {
  latest++;
  Object.assign(state, { blank, stop: null, sheet: null, image: null, proposals: null, selected: 0 });
  settle("rows");
  changed();
}

/** @param {Stop} stop @param {Stop[]} neighbours The stops that are likely to come next. */
export async function show(stop, neighbours) {
  const turn = ++latest;
  try {
    const [sheet, image] = await Promise.all([openSheet(stop.index), imageAt(stop.index)]);
    if (turn === latest) present(stop, sheet, image);
  } catch (error) {
    if (turn === latest) showBlank(/** @type {Error} */ (error).message);
    return;
  }
  if (turn !== latest) return;
  const wanted = [stop, ...neighbours].map((each) => each.index);
  for (const [index, image] of images) {
    if (!wanted.includes(index)) {
      images.delete(index);
      image.then(
        (bitmap) => bitmap.close(),
        () => {},
      );
    }
  }
  wanted.forEach(imageAt);
  attempt(askForProposals);
}

/** Reads the labels again, in case another program has changed them while the page was out of sight. */
export async function refresh() {
  const { sheet } = state;
  const fresh = sheet && (await openSheet(sheet.index));
  if (sheet === state.sheet && sheet?.saved === sheet?.content && fresh?.version !== sheet?.version) {
    state.sheet = fresh;
    changed();
  }
}

/** A zoom stays for an image of the same size, as a video's next frame is. @param {Stop} stop @param {Sheet} sheet @param {ImageBitmap} image */
function present(stop, sheet, image) {
  const keepsView =
    !view.fitted && !state.stop?.suspect && image.width === state.image?.width && image.height === state.image.height;
  Object.assign(state, {
    stop,
    sheet,
    image,
    blank: "",
    proposals: null,
    selected: 0,
    draft: null,
    corner: null,
    drawing: false,
  });
  if (stop.suspect) {
    state.selected = doubtedBox(stop.suspect)?.id ?? 0;
    closeUp(toEdges(subjectOf(stop.suspect).box));
  } else if (!keepsView) fit();
  const { problems } = sheet.file;
  if (problems.length)
    raise("rows", `Rows that cannot be read are kept, but not shown (${problems.length}). ${problems[0]}`);
  else settle("rows");
  changed();
}
