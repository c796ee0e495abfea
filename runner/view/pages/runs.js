// The list of runs, and the grid of tasks by agents.

import { address, follow, get, oneAtATime } from "./api.js";
import { badge, bar, chip, dollars, duration, empty, fill, gap, h, moment, number, pager, select, soft, table, withQuery } from "./dom.js";

const PAGE = 100;
const FILTERS = { status: "Status", agent: "Agent", model: "Model", setup: "Setup", integrity: "Integrity" };
/** The runs that are ticked for comparing. @type {Set<string>} */
const ticked = new Set();

/** @type {import("./main.js").Page} */
export async function runs(root, { query, signal }) {
  const link = (/** @type {object} */ change) => withQuery("#/runs", { ...query, offset: "", ...change });
  const [counts, filters, views, body] = [h("span"), h("span", { class: "bar" }), bar(), h("div")];
  const compare = h("button", { click: () => (location.hash = `#/compare/${[...ticked].join("/")}`) });
  const countTicks = () => {
    compare.disabled = ticked.size !== 2;
    compare.textContent = ticked.size === 2 ? "Compare" : "Tick two to compare";
  };
  const change = (/** @type {Record<string, string>} */ values) => {
    history.replaceState(null, "", link(values));
    Object.assign(query, { offset: "" }, values);
    refresh();
  };
  const refresh = oneAtATime(async () => {
    const [list, grid] = await Promise.all([get("/runs", query), query.view && get("/grid", query)]);
    fill(counts, Object.entries(list.statuses).map(([status, count]) => [badge(status, `${number(count)} ${status}`), " "]));
    // A menu that is open would close.
    if (!filters.contains(document.activeElement)) {
      fill(filters, Object.entries(FILTERS).map(([name, label]) => (list.choices[name].length > 1 || !!query[name]) && select(label,
        [["", `Any ${name}`], ...list.choices[name].map((/** @type {string} */ it) => [it, it])], query[name], (value) => change({ [name]: value }))));
    }
    fill(views, chip("List", link({ view: "" }), !query.view), chip("Grid", link({ view: "grid" }), !!query.view),
      ["task", "arm"].map((name) => query[name] && chip(`${query[name]} ×`, link({ [name]: "" }))), gap(), !query.view && compare);
    const isFiltered = Object.entries(query).some(([name, value]) => value && name !== "view");
    fill(body,
      list.unreadable.map((/** @type {string} */ it) => h("p", { class: "warn" }, it)),
      list.total === 0 ? empty(isFiltered ? "No run matches." : ["There are no runs yet. ", h("a", { href: "#/start" }, "Start one"), "."])
        : grid ? gridOf(grid) : listOf(list.runs, countTicks),
      pager(+query.offset || 0, PAGE, (grid || list).total, (offset) => link({ offset })));
  });
  /** @type {HTMLInputElement} */
  const search = h("input", {
    type: "search", placeholder: "Search tasks, agents, models and reasons", "aria-label": "Search", value: query.q,
    input: () => change({ q: search.value }),
  });
  const download = (/** @type {string} */ format) => h("a", { href: address("/report", { format }), download: "" }, format.toUpperCase());
  fill(root,
    bar(h("h1", {}, "Runs"), counts, gap(), soft("Report: ", ["html", "svg", "csv", "json"].map((format) => [download(format), " "])),
      h("a", { class: "button", href: address("/export"), download: "" }, "Export all"), h("a", { class: "button primary", href: "#/start" }, "Start a run")),
    bar(search, filters), views, body);
  countTicks();
  await refresh();
  follow("/events", {}, signal, { runs: refresh });
}

/** @param {any[]} rows @param {() => void} ticks */
function listOf(rows, ticks) {
  const tick = (/** @type {any} */ run) => h("input", {
    type: "checkbox", "aria-label": `Compare ${run.path}`, "data-key": run.id, checked: ticked.has(run.id),
    change: () => (ticked.delete(run.id) || ticked.add(run.id), ticks()),
  });
  return table(["", "Task", "Status", "Agent", "Reward", "Integrity", "Cost", "Time", "Started"], rows.map((run) => [
    tick(run), h("a", { href: `#/run/${run.id}`, title: run.path }, run.task), [badge(run.status), " ", soft(run.reason)], run.arm,
    run.reward?.toFixed(2), run.integrity && badge(run.integrity), run.cost_usd != null && dollars(run.cost_usd),
    run.seconds != null && duration(run.seconds), run.started_at && soft(moment(run.started_at)),
  ]));
}

/** @param {any} grid */
function gridOf({ arms, tasks, more_arms }) {
  const cell = (/** @type {string} */ task) => (/** @type {any} */ it, /** @type {number} */ at) => {
    if (!it) return soft("–");
    const href = it.runs === 1 ? `#/run/${it.latest}` : withQuery("#/runs", { task, arm: arms[at] });
    const tone = it.graded === 0 ? "" : it.passed === it.graded ? "passed" : it.passed === 0 ? "failed" : "error";
    return h("a", { href }, badge(tone, it.graded ? `${it.passed} of ${it.graded} passed` : "not graded"),
      it.flagged > 0 && [" ", badge("attempted", `${it.flagged} sought the answer`)]);
  };
  return [
    table(["Task", ...arms], tasks.map((/** @type {any} */ row) => [row.task, ...row.cells.map(cell(row.task))])),
    more_arms > 0 && soft(`${more_arms} more agents are not shown. Use a filter.`),
  ];
}
