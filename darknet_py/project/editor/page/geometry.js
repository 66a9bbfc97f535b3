// The arithmetic of boxes.

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low = 0, high = 1) {
  return Math.min(Math.max(value, low), high);
}

/** @param {number[]} centred @returns {Edges} */
export function toEdges([x, y, width, height]) {
  return [x - width / 2, y - height / 2, x + width / 2, y + height / 2];
}

/** @param {Edges} edges */
export function toCentred([left, top, right, bottom]) {
  return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top];
}

/** Returns the box between two corners, cut down to the image. @param {number[]} corners @returns {Edges} */
export function between(corners) {
  const [x0, y0, x1, y1] = corners.map((each) => clamp(each));
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}

/** Moves a box, but no farther out of the image than it is. @param {Edges} edges @param {Point} by @returns {Edges} */
export function shifted([left, top, right, bottom], by) {
  const x = clamp(by[0], Math.min(-left, 0), Math.max(1 - right, 0));
  const y = clamp(by[1], Math.min(-top, 0), Math.max(1 - bottom, 0));
  return [left + x, top + y, right + x, bottom + y];
}

/** @param {Edges} edges */
export function area([left, top, right, bottom]) {
  return Math.max(right - left, 0) * Math.max(bottom - top, 0);
}

/** @param {Edges} a @param {Edges} b */
export function iou(a, b) {
  const shared = area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
  return shared / (area(a) + area(b) - shared || 1);
}
