// Builds pages from nodes. Nothing is ever parsed as markup, so hostile text stays text.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */

const INVISIBLE = /[^\P{C}\n\t]|[\u2028\u2029]/gu;
/** @type {Record<string, string>} */
const TONES = {
  passed: "good", intact: "good", clean: "good", done: "good", present: "good", ready: "good", added: "good",
  failed: "bad", leaked: "bad", changed: "bad", damaged: "bad", refused: "bad", deleted: "bad",
  error: "warn", attempted: "warn", unfinished: "warn", unverified: "warn", untrusted: "warn", modified: "warn",
  running: "busy", grading: "busy", pending: "busy", stopping: "busy", live: "busy",
};

/** Spells out the characters that would hide or reorder text. @param {string} text */
export const plain = (text) =>
  text.replaceAll("\r\n", "\n").replace(INVISIBLE, (it) => `\\u{${it.codePointAt(0)?.toString(16)}}`);

/** @param {Child[]} children */
const nodes = (children) =>
  children.flat(2).flatMap((it) => (it instanceof Node ? [it] : it || it === 0 ? [new Text(plain(`${it}`))] : []));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} attributes A function is a listener, and a false value is left out.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, /** @type {EventListener} */ (value));
    else if (value || value === 0 || value === "") element.setAttribute(name, `${value}`);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** Replaces an element's children, and keeps the reader's focus, scrolling and open details. @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const key = (/** @type {Element} */ it) => it.tagName + (it.getAttribute("data-key") ?? it.getAttribute("href") ?? it.textContent);
  const focused = document.activeElement && parent.contains(document.activeElement) && key(document.activeElement);
  const open = new Set([...parent.querySelectorAll("details[open]")].map(key));
  const panes = () => [...parent.querySelectorAll(".code, .table, .tree, .step pre")];
  const scrolled = panes().map((it) => [it.scrollLeft, it.scrollTop]);
  parent.replaceChildren(...nodes(children));
  if (open.size) parent.querySelectorAll("details").forEach((it) => (it.open ||= open.has(key(it))));
  panes().forEach((it, at) => scrolled[at]?.some(Boolean) && it.scrollTo(scrolled[at][0], scrolled[at][1]));
  if (!focused) return;
  const twin = [...parent.querySelectorAll("a, button, input, select, summary, [tabindex]")].find((it) => key(it) === focused);
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
}

/** @param {string} path @param {Record<string, unknown>} query */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `${path}?${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}` : path;
}

/** @param {string} word @param {string} text */
export const badge = (word, text = word) => h("span", { class: `badge ${TONES[word] ?? "soft"}` }, text);
/** @param {Child[]} children */
export const soft = (...children) => h("span", { class: "soft" }, ...children);
/** @param {Child[]} children */
export const bar = (...children) => h("div", { class: "bar" }, ...children);
/** @param {Child[]} children */
export const empty = (...children) => h("div", { class: "card empty" }, ...children);
/** @param {Child[]} children */
export const wrap = (...children) => h("span", { class: "wrap" }, ...children);
export const gap = () => h("span", { class: "grow" });
/** @param {string} text @param {string} href @param {boolean} isCurrent */
export const chip = (text, href, isCurrent = false) =>
  h("a", { class: "button", href, "aria-current": isCurrent, "data-key": text.replace(/[\d,]+/, "") }, text);
/** @param {string} label @param {Child[]} children */
export const field = (label, ...children) => h("label", { class: "field" }, soft(label), ...children);
/** @param {[string, Leaf][]} pairs */
export const facts = (pairs) =>
  h("dl", { class: "card facts" }, pairs.map(([name, value]) => (value || value === 0) && h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** @param {Leaf[]} headings @param {Child[][]} rows */
export const table = (headings, rows) =>
  h("div", { class: "table" }, h("table", {},
    h("thead", {}, h("tr", {}, headings.map((it) => h("th", { scope: "col" }, it)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, row.map((cell) => h("td", {}, cell)))))));

/** @param {string} label @param {[string, string][]} options @param {string} chosen @param {(value: string) => void} change */
export function select(label, options, chosen, change) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  /** @type {HTMLSelectElement} */
  const element = h("select", { "aria-label": label, "data-key": label, change: () => change(element.value) }, items);
  return element;
}

/** @param {number} offset @param {number} size @param {number} total @param {(offset: number) => string} link */
export function pager(offset, size, total, link) {
  const last = Math.floor((total - 1) / size) * size;
  return total > size && bar(
    soft(`${number(offset + 1)} to ${number(Math.min(offset + size, total))} of ${number(total)}`), gap(),
    offset > 0 && [chip("First", link(0)), chip("Previous", link(Math.max(0, offset - size)))],
    offset < last && [chip("Next", link(offset + size)), chip("Last", link(last))]);
}

/** What was not measured says so. @param {number | null | undefined} value @param {(value: number) => string} format */
export const reported = (value, format = number) => (value == null ? soft("not reported") : format(value));
/** @param {number} value */
export const number = (value) => value.toLocaleString("en");
/** @param {number} value */
export const dollars = (value) => `$${value.toFixed(value < 1 ? 4 : 2)}`;
/** @param {number} value */
export const duration = (value) => (value < 120 ? `${value.toFixed(1)} s` : `${Math.floor(value / 60)} min ${Math.floor(value % 60)} s`);
/** @param {number} value */
export const size = (value) =>
  value < 1024 ? `${value} B` : value < 1 << 20 ? `${(value / 1024).toFixed(1)} KiB` : `${(value / (1 << 20)).toFixed(1)} MiB`;
/** In the reader's time zone. @param {string} time */
export const moment = (time) => new Date(time).toLocaleString("sv");
