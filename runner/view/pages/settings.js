// What is installed, and what is ready.

import { get } from "./api.js";
import { badge, bar, empty, facts, fill, h, number, soft, table, wrap } from "./dom.js";

const code = (/** @type {string} */ text) => h("code", {}, text);

/** @type {import("./main.js").Page} */
export async function settings(root) {
  const it = await get("/settings");
  const benchmark = (/** @type {any} */ { folder, tasks, not_ready, problem }) =>
    [code(folder), problem ? badge("error", "not ready") : badge("ready"), number(tasks.length), wrap(problem ?? (not_ready > 0 && `${not_ready} more are drafts`))];
  const provider = (/** @type {any} */ { name, key_env, has_key }) =>
    [name, key_env ? code(key_env) : soft("needs none"), key_env && badge(has_key ? "present" : "not set")];
  fill(root,
    bar(h("h1", {}, "Settings"), soft("These come from the flags and the environment of ", code("examroom view"), ".")),
    facts([
      ["Version", it.version], ["Runs", code(it.dir)], ["Flags for rooms", it.room_flags.length ? code(it.room_flags.join(" ")) : "none"],
      ["Prices", it.prices ? code(it.prices) : "none"],
    ]),
    h("h2", {}, "Data"),
    it.benchmarks.length ? table(["Tasks in", "State", "Tasks", ""], it.benchmarks.map(benchmark)) : empty("No folder of tasks was given with --tasks."),
    facts([
      ["Package store", h("span", {}, code(it.store.path), " ", badge(it.store.exists ? "present" : "empty"))],
      ["Installed toolchains", it.toolchains.join(", ") || "none yet; each is installed on first use"],
    ]),
    h("div", { class: "pair" },
      h("div", {}, h("h2", {}, "Keys"), table(["Provider", "Variable", "Key"], it.providers.map(provider)),
        h("h2", {}, "Suites"), table(["Command", "Does"], it.suites.map((/** @type {any} */ suite) => [code(suite.name), wrap(suite.about)]))),
      h("div", {}, h("h2", {}, "Agents"),
        table(["Name", "Model"], it.agents.map((/** @type {any} */ agent) => [agent.name, agent.needs_model ? "needed" : soft("none")])))));
}
