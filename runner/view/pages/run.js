// One run: its heading, its actions and its tabs.

import { address, follow, get, oneAtATime, post } from "./api.js";
import { checks } from "./checks.js";
import { cost } from "./cost.js";
import { badge, bar, chip, dollars, duration, empty, facts, fill, gap, h, moment, reported, soft, withQuery } from "./dom.js";
import { diff, files } from "./files.js";
import { prompt, steps } from "./steps.js";
import { terminal } from "./terminal.js";
import { tried } from "./tried.js";

/**
 * @typedef {object} View What a tab is given.
 * @property {Record<string, string>} query
 * @property {AbortSignal} signal
 * @property {(path: string, query?: Record<string, unknown>) => Promise<any>} ask Calls the run's part of the API.
 * @property {(tab: string, query?: Record<string, unknown>) => string} link
 * @property {() => boolean} isLive
 */
/** @typedef {(root: HTMLElement, view: View) => () => Promise<void>} Tab It returns what draws it anew. */

/** Each tab's title, and the parts of the run's state that it shows. @type {Map<string, [string, Tab, string[]]>} */
export const TABS = new Map([
  ["tried", ["What it tried", tried, ["audit", "steps"]]],
  ["steps", ["Steps", steps, ["steps"]]],
  ["terminal", ["Terminal", terminal, ["terminal"]]],
  ["diff", ["Diff", diff, ["diff"]]],
  ["files", ["Files", files, ["diff", "logs"]]],
  ["prompt", ["Prompt", prompt, ["steps"]]],
  ["checks", ["Checks", checks, ["logs", "diff"]]],
  ["cost", ["Cost", cost, ["steps"]]],
]);

/** @type {import("./main.js").Page} */
export async function run(root, { words: [id, tab = "tried"], query, signal }) {
  const link = (/** @type {string} */ name, more = {}) => withQuery(`#/run/${id}/${name}`, { part: query.part, ...more });
  await mount(root, id, tab, query, signal, link, tabBar(tab, link));
}

/** @param {string} current @param {(tab: string) => string} link */
export const tabBar = (current, link) =>
  h("nav", { "aria-label": "Parts of the run" }, [...TABS].map(([name, [title]]) => h("a", { href: link(name), "aria-current": name === current && "page" }, title)));

/**
 * Shows a run's heading and one tab, and keeps both up to date.
 * @param {HTMLElement} root @param {string} id @param {string} tab @param {Record<string, string>} query
 * @param {AbortSignal} signal @param {View["link"]} link @param {HTMLElement | null} tabs
 */
export async function mount(root, id, tab, query, signal, link, tabs) {
  let detail = await get(`/runs/${id}`);
  query.part ||= detail.parts.at(-1) ?? "";
  const isLive = () => ["running", "grading"].includes(detail.run.status);
  const ask = (/** @type {string} */ path, more = {}) => get(`/runs/${id}${path}`, { part: query.part, ...more });
  const [head, seal, changes, body] = [h("div"), h("span", { "data-seal": "" }, soft("checking…")), h("div"), h("div")];
  const [, make, parts] = TABS.get(tab) ?? ["", tried, []];
  const pane = h("div");
  const draw = make(pane, { query, signal, ask, link, isLive });
  const refresh = oneAtATime(() => draw().then(() => pane.isConnected || fill(body, pane), (error) => fill(body, empty(error.message))));
  const drawHead = () => fill(head, heading(detail, seal, !!tabs), changes,
    detail.parts.length > 0 && bar(soft("Step of the task:"), detail.parts.map((/** @type {string} */ part) => chip(part, link(tab, { part }), part === query.part))));
  const verify = oneAtATime(async () => {
    const found = await ask("/seal");
    fill(seal, badge(found.status));
    fill(changes, found.changes.map((/** @type {string} */ it) => h("p", { class: "warn" }, it)),
      found.pruned > 0 && h("p", { class: "warn" }, "Its logs, steps and artifacts were removed by ", h("code", {}, "examroom gc"), "."));
    if (found.status === "pending" && !isLive() && !signal.aborted) setTimeout(verify, 500);
  });
  const reread = oneAtATime(async () => {
    detail = await get(`/runs/${id}`);
    drawHead();
  });
  fill(root, head, tabs, body);
  drawHead();
  await refresh();
  verify();
  if (!isLive()) return;
  /** @type {any} */
  let known = {};
  follow(`/runs/${id}/events`, { part: query.part }, signal, {
    state: async (state) => {
      if (state.parts > detail.parts.length) return dispatchEvent(new HashChangeEvent("hashchange"));
      const was = known;
      known = state;
      const hasMoved = JSON.stringify(state.run) !== JSON.stringify(was.run);
      if (hasMoved) await reread();
      if (hasMoved || parts.some((part) => state[part] !== was[part])) refresh();
    },
    end: verify,
  });
}

/** @param {any} detail @param {HTMLElement} seal @param {boolean} isAlone */
function heading({ run, result, damage, job, order }, seal, isAlone) {
  const isOver = ["passed", "failed", "error"].includes(run.status);
  const regrade = () => post(`/runs/${run.id}/regrade`).then(() => (location.hash = "#/launches"));
  return [
    bar(isAlone ? h("h1", {}, run.task) : h("h2", {}, h("a", { href: `#/run/${run.id}` }, run.task)), badge(run.status), soft(run.reason), gap(), isAlone && [
      job && h("button", { click: () => post(`/jobs/${job}/skip`) }, "Stop"),
      order && result.task_checksum && run.agent !== "regrade" && chip("Restart", withQuery("#/start", { like: run.id })),
      isOver && h("button", { click: regrade }, "Regrade"),
      !["running", "grading"].includes(run.status) && h("a", { class: "button", href: address(`/runs/${run.id}/export`), download: "" }, "Export"),
    ]),
    facts([
      ["Agent", run.arm],
      ["Reward", run.reward != null && h("span", {}, run.reward.toFixed(2), result.untrusted && [" ", badge("untrusted")])],
      ["Integrity", run.integrity && badge(run.integrity)],
      ["Seal", seal],
      ["Cost", result?.usage && reported(run.cost_usd, dollars)],
      ["Time", run.seconds != null && duration(run.seconds)],
      ["Started", run.started_at && moment(run.started_at)],
      ["Ran without", result?.without.length > 0 && badge("error", result.without.join(", "))],
      ["Earlier verdict", result?.regrades && badge(result.regrades.status)],
      ["Folder", h("code", {}, run.path || ".")],
    ]),
    damage && h("p", { class: "bad" }, damage),
    run.status === "unfinished" && h("p", { class: "warn" }, "This run was stopped or killed before it had a result."),
    result?.detail && h("p", { class: "soft" }, result.detail.slice(0, 600)),
  ];
}
