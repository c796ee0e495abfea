// Starts trials, in five stages.

import { complain, get, post } from "./api.js";
import { bar, empty, facts, field, fill, gap, h, number, select, soft } from "./dom.js";

const STAGES = ["Benchmark", "Tasks", "Agent and model", "Setup", "Review"];
/** @type {Record<string, string>} */
const SETUPS = { s1: "one agent", "s1-lsp": "with a language server", "s1-eval": "with a self-check", s3: "with sub-agents" };

/** @typedef {{ settings: any, order: any, benchmark: any, redraw: () => void }} Draft */

/** @type {import("./main.js").Page} */
export async function start(root, { query }) {
  const [settings, earlier] = await Promise.all([get("/settings"), query.like && get(`/runs/${encodeURIComponent(query.like)}`)]);
  const ready = settings.benchmarks.filter((/** @type {any} */ it) => it.tasks.length > 0);
  if (ready.length === 0) {
    return fill(root, bar(h("h1", {}, "Start a run")), empty("There are no tasks to start. Name a folder of them: ", h("code", {}, "examroom view --tasks DIR")));
  }
  const order = { tasks: [], agent: "native", ...earlier?.order };
  const benchmark = ready.find((/** @type {any} */ it) => it.tasks.some((/** @type {any} */ task) => task.id === order.tasks[0])) ?? ready[0];
  let stage = order.tasks.length === 0 ? 0 : order.model ? 2 : 4;
  const go = (/** @type {number} */ next) => {
    stage = next;
    complain();
    draft.redraw();
    root.querySelector("fieldset")?.focus();
  };
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (stage === 1 && order.tasks.length === 0) return complain("Choose at least one task.");
    if (stage < STAGES.length - 1) return go(stage + 1);
    await post("/launches", order);
    location.hash = "#/launches";
  };
  /** @type {Draft} */
  const draft = {
    settings, order, benchmark,
    redraw: () => fill(root, bar(h("h1", {}, "Start a run")),
      h("ol", { class: "stages" }, STAGES.map((name, at) => h("li", { "aria-current": at === stage && "step" }, name))),
      h("form", { submit },
        h("fieldset", { class: "card", tabindex: -1 }, h("legend", {}, STAGES[stage]), [benchmarks, tasks, agent, setup, review][stage](draft)),
        bar(stage > 0 && h("button", { type: "button", click: () => go(stage - 1) }, "Back"), gap(),
          h("button", { class: "primary" }, stage < STAGES.length - 1 ? "Next" : "Start")))),
  };
  draft.redraw();
}

/** @param {string} type @param {string} key @param {boolean} checked @param {() => unknown} change @param {import("./dom.js").Leaf[]} label */
const choice = (type, key, checked, change, ...label) =>
  h("label", { class: "choice" }, h("input", { type, name: type, "data-key": key, checked, change }), " ", label);

/** @param {any} order @param {string} key @param {Record<string, unknown>} attributes */
function entry(order, key, attributes) {
  const read = () => (order[key] = input.value === "" ? null : attributes.type === "number" ? +input.value : input.value);
  /** @type {HTMLInputElement} */
  const input = h("input", { ...attributes, value: order[key], input: read });
  return input;
}

/** @param {Draft} draft */
const benchmarks = (draft) => draft.settings.benchmarks.map((/** @type {any} */ it) => it.tasks.length > 0 &&
  choice("radio", it.folder, it === draft.benchmark, () => ((draft.benchmark = it), (draft.order.tasks = [])), it.folder, soft(` ${number(it.tasks.length)} ready`)));

/** @param {Draft} draft */
function tasks({ order, benchmark }) {
  const list = h("div", { class: "choices" });
  const shown = () => benchmark.tasks.filter((/** @type {any} */ task) => task.name.toLowerCase().includes(search.value.toLowerCase()));
  const toggle = (/** @type {string} */ id) =>
    (order.tasks = order.tasks.includes(id) ? order.tasks.filter((/** @type {string} */ it) => it !== id) : [...order.tasks, id]);
  const draw = () => {
    const chosen = new Set(order.tasks);
    fill(list, shown().map((/** @type {any} */ { id, name }) => choice("checkbox", id, chosen.has(id), () => toggle(id), name)));
  };
  /** @type {HTMLInputElement} */
  const search = h("input", { type: "search", "aria-label": "Search tasks", placeholder: "Search", input: draw });
  const choose = (/** @type {string} */ text, /** @type {() => any[]} */ which) =>
    h("button", { type: "button", click: () => ((order.tasks = which().map((task) => task.id)), draw()) }, text);
  draw();
  return [bar(search, choose("All shown", shown), choose("None", () => [])), list];
}

/** @param {Draft} draft */
function agent({ settings, order, redraw }) {
  const needsModel = settings.agents.some((/** @type {any} */ it) => it.name === order.agent && it.needs_model);
  const choose = (/** @type {string} */ name) => {
    Object.assign(order, { agent: name, command: null, provider: null, model: null, max_cost_usd: null });
    redraw();
  };
  const provider = (/** @type {any} */ it) => [it.name, it.name + (it.has_key === false ? ` (${it.key_env} is not set)` : "")];
  /** @type {HTMLTextAreaElement} */
  const command = h("textarea", { required: true, rows: 5, input: () => (order.command = command.value) }, order.command);
  return [
    field("Agent", select("Agent", settings.agents.map((/** @type {any} */ it) => [it.name, it.name]), order.agent, choose)),
    order.agent === "command" && field("Its shell command, which runs in the room", command),
    needsModel && [
      field("Provider", select("Provider", [["", "the policy's model rule"], ...settings.providers.map(provider)], order.provider, (name) => (order.provider = name || null))),
      field("Model", entry(order, "model", { required: true, spellcheck: "false" })),
      field("Most that a trial may cost, in US dollars", entry(order, "max_cost_usd", { type: "number", min: 0.01, step: "any", placeholder: "no limit" })),
    ],
  ];
}

/** @param {Draft} draft */
const setup = ({ settings, order }) => [
  settings.setups.map((/** @type {string} */ name) => choice("radio", name, name === (order.setup ?? "s1"), () => (order.setup = name), name, soft(` ${SETUPS[name] ?? ""}`))),
  bar(field("Trials for each task", entry(order, "attempts", { type: "number", min: 1, placeholder: "1" })),
    field("Trials at a time", entry(order, "concurrency", { type: "number", min: 1, max: 64, placeholder: "1" }))),
];

/** @param {Draft} draft */
const review = ({ settings, order }) => [
  facts([
    ["Trials", number(order.tasks.length * (order.attempts ?? 1))], ["At a time", order.concurrency ?? 1], ["Agent", order.agent],
    ["Provider", order.provider], ["Model", order.model], ["Setup", order.setup ?? "s1"],
    ["Most for a trial", order.model && (order.max_cost_usd ? `$${order.max_cost_usd}` : "no limit")],
    ["Rooms", h("code", {}, settings.room_flags.join(" ") || "no flags")],
  ]),
  order.command && h("pre", { class: "card" }, order.command),
  h("p", { class: "soft" }, "Nothing else applies, such as an earlier run's treatment or policy."),
  h("p", { class: "soft" }, order.tasks.slice(0, 20).join(", "), order.tasks.length > 20 && `, and ${order.tasks.length - 20} more`),
];
