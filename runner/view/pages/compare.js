// Two runs side by side, on the same tab.

import { bar, fill, h, withQuery } from "./dom.js";
import { mount, tabBar } from "./run.js";

/** @type {import("./main.js").Page} */
export async function compare(root, { words: [one, other, tab = "diff"], signal }) {
  const sides = [h("section"), h("section")];
  fill(root, bar(h("h1", {}, "Compare")), tabBar(tab, (name) => `#/compare/${one}/${other}/${name}`), h("div", { class: "pair" }, sides));
  const link = (/** @type {string} */ id) => (/** @type {string} */ name, query = {}) => withQuery(`#/run/${id}/${name}`, query);
  await Promise.all([one, other].map((id, at) => mount(sides[at], id, tab, {}, signal, link(id), null)));
}
