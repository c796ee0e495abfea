// The trials that this dashboard started.

import { follow, get, oneAtATime, post } from "./api.js";
import { badge, bar, empty, fill, gap, h, number, soft, table, wrap } from "./dom.js";

const MAX_ROWS = 500;
const isOpen = (/** @type {any} */ job) => ["queued", "running"].includes(job.state);

/** @type {import("./main.js").Page} */
export async function launches(root, { signal }) {
  const refresh = oneAtATime(async () => {
    const { launches } = await get("/launches");
    fill(root, bar(h("h1", {}, "Launches"), gap(), h("a", { class: "button primary", href: "#/start" }, "Start a run")),
      launches.length ? launches.map(launch) : empty("This dashboard has started nothing."));
  });
  await refresh();
  follow("/events", {}, signal, { runs: refresh, launches: refresh });
}

/** @param {string} text @param {string} path */
const action = (text, path) => h("button", { "data-key": path, click: () => post(path) }, text);

/** @param {any} launch */
function launch({ id, title, order, jobs }) {
  const left = jobs.filter(isOpen).length;
  const first = Math.max(0, Math.min(jobs.length - left - MAX_ROWS / 2, jobs.length - MAX_ROWS));
  const row = (/** @type {any} */ job) => [
    job.run ? h("a", { href: `#/run/${job.run.id}` }, job.task) : job.task,
    badge(job.run && ["running", "done"].includes(job.state) ? job.run.status : job.state),
    wrap(soft(job.message ?? job.run?.reason)),
    isOpen(job) && action("Skip", `/jobs/${job.id}/skip`),
  ];
  return h("section", {},
    bar(h("h2", {}, title), soft(`${number(jobs.length - left)} of ${number(jobs.length)} ended`), gap(),
      left > 0 ? action("Stop", `/launches/${id}/stop`) : order && action("Restart", `/launches/${id}/restart`)),
    table(["Task", "Status", "Reason", ""], jobs.slice(first, first + MAX_ROWS).map(row)));
}
