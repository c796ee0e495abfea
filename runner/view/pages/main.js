// Takes the token from the address, and shows the page that the address names.

import { complain } from "./api.js";
import { compare } from "./compare.js";
import { fill, h } from "./dom.js";
import { launches } from "./launches.js";
import { run } from "./run.js";
import { runs } from "./runs.js";
import { settings } from "./settings.js";
import { start } from "./start.js";

/** @typedef {{ words: string[], query: Record<string, string>, signal: AbortSignal }} Route */
/** @typedef {(root: HTMLElement, route: Route) => Promise<void>} Page */

/** @type {Map<string, Page>} */
const PAGES = new Map(Object.entries({ runs, run, compare, start, launches, settings }));
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let leaving = new AbortController();

async function show() {
  if (location.hash.startsWith("#token=")) {
    localStorage.setItem("token", location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/runs");
  }
  const [path, search] = location.hash.slice(2).split("?");
  const [name, ...words] = path.split("/").map(encodeURIComponent);
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const root = h("div");
  complain();
  document.title = `${name || "runs"} · examroom`;
  await (PAGES.get(name) ?? runs)(root, { words, query: Object.fromEntries(new URLSearchParams(search)), signal }).catch(complain);
  if (signal.aborted) return;
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${["run", "compare", ""].includes(name) ? "runs" : name}` ? "page" : null;
  }
  if (main.dataset.page !== name) scrollTo(0, 0);
  main.dataset.page = name;
  fill(main, root);
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
  root.querySelectorAll(".screen").forEach((screen) => screen.scrollTo(0, screen.scrollHeight));
  root.querySelector(".chosen")?.scrollIntoView({ block: "center" });
}

addEventListener("hashchange", show);
addEventListener("unhandledrejection", (event) => complain(event.reason));
show();
