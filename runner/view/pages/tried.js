// One timeline of all that a run's rooms tried.

import { oneAtATime } from "./api.js";
import { badge, bar, chip, empty, fill, h, moment, number, pager, soft, table } from "./dom.js";

const PAGE = 100;
const SHOWS = { all: "All", refused: "Refused", network: "Network", programs: "Programs", leaks: "Leak findings" };

/** @type {import("./run.js").Tab} */
export function tried(root, { query, ask, link, isLive }) {
  const [chips, body] = [h("span", { class: "bar" }), h("div")];
  const draw = async () => {
    const filter = { show: query.show, q: query.q, step: query.step };
    let offset = +query.offset || 0;
    let page = await ask("/audit", { ...filter, offset });
    // A run that goes on is followed at its end.
    if (isLive() && !query.offset && page.total > PAGE) page = await ask("/audit", { ...filter, offset: (offset = page.total - PAGE) });
    fill(chips,
      Object.entries(SHOWS).map(([show, title]) =>
        chip(`${title} ${number(page.counts[show])}`, link("tried", { ...filter, show }), show === (query.show ?? "all"))),
      query.step && chip(`Step ${query.step} ×`, link("tried", { ...filter, step: "" })));
    fill(body,
      page.total === 0 ? empty(page.counts.all ? "No attempt matches." : "Nothing was tried.")
        : table(["Time", "What", "Outcome", "By", "Rule", "Step"], page.attempts.map((/** @type {any} */ it) => row(it, link))),
      pager(offset, PAGE, page.total, (offset) => link("tried", { ...filter, offset })));
  };
  const redraw = oneAtATime(draw);
  /** @type {HTMLInputElement} */
  const search = h("input", {
    type: "search", placeholder: "Search hosts, paths, programs and rules", "aria-label": "Search attempts", value: query.q,
    input: () => (Object.assign(query, { q: search.value, offset: "" }), redraw()),
  });
  fill(root, bar(chips, search), body);
  return draw;
}

/** @param {any} attempt @param {import("./run.js").View["link"]} link */
function row({ line, what, who, outcome, step, is_finding, record }, link) {
  if (!record) return [soft(`line ${line}`), h("span", { class: "wrap mono" }, what), badge("damaged", outcome), "", "", ""];
  const isRefused = record.decision === "deny";
  const whole = h("details", { class: "wrap mono", "data-key": line },
    h("summary", { "data-key": line }, what, record.count > 1 && soft(` × ${number(record.count)}`)),
    h("pre", { class: "soft" }, JSON.stringify(record, null, 2)));
  return [
    soft(moment(record.time).slice(11)),
    whole,
    [isRefused ? h("span", { class: "refused" }, badge("refused", outcome)) : soft(outcome), is_finding && [" ", badge("attempted", "leak finding")]],
    who,
    record.rule ? h("a", { href: link("tried", { q: record.rule }), title: record.rule }, record.rule.split("/").pop())
      : record.reason === "no_rule" && soft("none allows it"),
    step && h("a", { href: link("steps", { step }) }, `step ${step}`),
  ];
}
