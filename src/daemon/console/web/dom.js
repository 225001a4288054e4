// Small helpers for the page. Text only ever enters it as text, never as markup.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** A button, an input or a select. @param {string} id */
export const control = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @param {string} id */
export const dialog = (id) => /** @type {HTMLDialogElement} */ (byId(id));

/** @typedef {Record<string, string | number>} Attributes */

/** @template {Element} E @param {E} element @param {Attributes} attributes */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {(Node | string)[]} children */
export function html(tag, attributes, ...children) {
  const element = set(document.createElement(tag), attributes);
  element.append(...children);
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {(Node | string)[]} children */
export function svg(tag, attributes, ...children) {
  const element = set(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  element.append(...children);
  return element;
}

/** Leaves an element alone if nothing differs, so that screen readers speak only of changes.
 * @param {string} id @param {(Node | string)[]} children */
export function fill(id, ...children) {
  const element = byId(id);
  const fresh = /** @type {Element} */ (element.cloneNode());
  fresh.append(...children);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

/** @param {string} id @param {[name: string, value: string, style?: string][]} figures */
export function fillFigures(id, figures) {
  const pair = figures.map(([name, value, style = ""]) => [html("dt", {}, name), html("dd", { class: style }, value)]);
  fill(id, ...pair.map((children) => html("div", {}, ...children)));
}

/** Makes a grid of buttons one tab stop, within which the arrow keys move. @param {HTMLElement} grid */
export function rove(grid) {
  const cells = () => /** @type {HTMLElement[]} */ ([...grid.children]);
  /** @param {EventTarget | null} stop */
  const stopAt = (stop) => cells().forEach((cell) => (cell.tabIndex = cell === stop ? 0 : -1));
  grid.addEventListener("focusin", (event) => stopAt(event.target));
  new MutationObserver(() => stopAt(grid.querySelector(":focus") ?? grid.firstChild)).observe(grid, { childList: true });
  grid.addEventListener("keydown", (event) => {
    const all = cells();
    const at = all.findIndex((cell) => cell === event.target);
    const row = all.filter((cell) => cell.offsetTop === all[0].offsetTop).length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row, Home: -at, End: all.length - 1 - at };
    const step = Object.entries(steps).find(([key]) => key === event.key);
    if (!step) return;
    event.preventDefault();
    all[at + step[1]]?.focus();
  });
}

/** @param {number} radians */
export const degrees = (radians) => ((Math.round((radians * 180) / Math.PI) % 360) + 360) % 360;
