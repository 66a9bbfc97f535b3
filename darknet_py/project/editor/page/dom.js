// Builds elements, in which users' names are always text. review.html has this module too.

export const KINDS = { missing: "Missing", wrong_class: "Wrong class", off: "Box is off", nothing: "Nothing there" };

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Finds an input or a menu. @param {string} id */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Keeps a right-to-left name from reordering the text around it. @param {string} name */
export function isolated(name) {
  return `\u2068${name}\u2069`;
}

/**
 * Fills the menus of kinds and classes with these choices. Each count heeds the other menu's choice.
 * @template {{kind: string, name: string}} Item
 * @param {Item[]} items
 * @param {string} kind
 * @param {string} name
 * @returns {Item[]} The items that both choices let through.
 */
export function filtered(items, kind, name) {
  const ofKind = items.filter((each) => !kind || each.kind === kind);
  const ofClass = items.filter((each) => !name || each.name === name);
  const names = [...new Set([...items.map((each) => each.name), name])].filter(Boolean).sort();
  const classes = names.map((each) => [each, isolated(each)]);
  fillMenu(
    field("kind"),
    kind,
    [["", "Any kind"], ...Object.entries(KINDS)],
    ofClass.map((each) => each.kind),
  );
  fillMenu(
    field("class"),
    name,
    [["", "Any class"], ...classes],
    ofKind.map((each) => each.name),
  );
  return ofKind.filter((each) => !name || each.name === name);
}

/** @param {HTMLInputElement} menu @param {string} chosen @param {string[][]} options @param {string[]} values */
function fillMenu(menu, chosen, options, values) {
  const count = (/** @type {string} */ value) => values.filter((each) => !value || each === value).length;
  menu.replaceChildren(...options.map(([value, text]) => element("option", { value }, `${text} (${count(value)})`)));
  menu.value = chosen;
}
