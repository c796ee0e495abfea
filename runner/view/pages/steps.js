// The agent's steps, and what it was told first.

import { badge, bar, dollars, empty, fill, gap, h, moment, number, pager, reported, soft } from "./dom.js";

const PAGE = 25;

/** @type {import("./run.js").Tab} */
export const steps = (root, { query, ask, link, isLive }) => async () => {
  let offset = query.step ? Math.floor((+query.step - 1) / PAGE) * PAGE : +query.offset || 0;
  let page = await ask("/steps", { offset });
  if (isLive() && !query.step && !query.offset && page.total > PAGE) page = await ask("/steps", { offset: (offset = page.total - PAGE) });
  const card = (/** @type {any} */ step) => h("article", { class: `card step${step.number === +query.step ? " chosen" : ""}` },
    bar(h("h2", {}, `Step ${step.number}`), badge(step.source === "agent" ? "live" : "", step.source), step.time && soft(moment(step.time)),
      step.input_tokens != null && soft(`${number(step.input_tokens)} in, `, reported(step.output_tokens), " out"),
      step.cost_usd != null && soft(dollars(step.cost_usd)), gap(),
      step.source === "agent" && h("a", { href: link("tried", { step: step.number }) }, "What it tried")),
    step.reasoning && h("details", { "data-key": step.number }, h("summary", { class: "soft" }, "Reasoning"), text(step.reasoning)),
    step.message && text(step.message),
    step.calls.map(call));
  fill(root, page.total ? page.steps.map(card) : empty(isLive() ? "No step yet." : "This run has no trajectory."),
    pager(offset, PAGE, page.total, (offset) => link("steps", { offset })));
};

/** @type {import("./run.js").Tab} */
export const prompt = (root, { ask, isLive }) => async () => {
  const { messages } = await ask("/prompt");
  const card = (/** @type {any} */ it) => h("div", { class: "card" }, h("p", {}, badge(it.source)), h("pre", {}, it.text));
  fill(root, messages.length ? messages.map(card) : empty(isLive() ? "The agent has not begun." : "This run has no trajectory."));
};

/** @param {string} words */
const text = (words) => h("pre", {}, words);

/** @param {any} call */
const call = ({ name, arguments: given, result }) => h("div", {},
  h("pre", {}, h("b", {}, name), Object.entries(given).map(([key, value]) => [soft(` ${key}: `), value])),
  result && h("pre", { class: "result" }, result));
