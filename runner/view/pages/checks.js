// A run's checks, and each stage's log.

import { badge, bar, chip, fill, h, soft, table, wrap } from "./dom.js";
import { viewer } from "./files.js";

/** @type {import("./run.js").Tab} */
export const checks = (root, { query, ask, link, isLive }) => async () => {
  const { checks, logs } = await ask("/checks");
  const path = query.log ?? logs[0]?.path;
  const chunk = path && await ask("/file", { path, offset: query.offset });
  fill(root,
    table(["Check", "Status", "Message"], checks.map((/** @type {any} */ it) => [it.name, badge(it.status), wrap(it.message)])),
    h("h2", {}, "Logs"),
    bar(logs.map((/** @type {any} */ log) => chip(log.path.split("verifier/").pop(), link("checks", { log: log.path }), log.path === path)),
      logs.length === 0 && soft(isLive() ? "No stage has begun." : "There are none.")),
    chunk && viewer(chunk, false, (offset) => link("checks", { log: path, offset })));
};
