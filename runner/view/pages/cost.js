// Tokens, context and cost, and the same usage at other prices.

import { oneAtATime } from "./api.js";
import { bar, dollars, empty, facts, field, fill, h, number, reported, soft, table } from "./dom.js";

/** @type {import("./run.js").Tab} */
export function cost(root, { ask, isLive }) {
  const [spent, others] = [h("div"), h("div")];
  const price = () => h("input", { type: "number", min: 0, step: "any", input: () => redraw() });
  /** @type {HTMLInputElement[]} */
  const [input, output, cached] = [price(), price(), price()];
  const form = h("div", {}, h("h2", {}, "At other prices"), soft("In US dollars for a million tokens. ", h("code", {}, "--prices FILE"), " adds a table."),
    bar(field("Input", input), field("Output", output), field("Cached input", cached)), others);
  const draw = async () => {
    const isTyped = [input, output].every((it) => it.value) && [input, output, cached].every((it) => it.validity.valid);
    const { usage, projections } = await ask("/cost", isTyped ? { input: input.value, output: output.value, cached: cached.value } : {});
    form.hidden = !usage;
    if (!usage) return fill(spent, empty(isLive() ? "No call to a model has been reported yet." : "No call to a model was reported."));
    const sum = (/** @type {string} */ key, format = number) =>
      usage[key] == null && usage.observed[key] != null ? `at least ${format(usage.observed[key])}` : reported(usage[key], format);
    fill(spent,
      facts([
        ["Cost", sum("cost_usd", dollars)], ["With an API key", usage.api_equivalent_usd != null && dollars(usage.api_equivalent_usd)],
        ["Input tokens", sum("input_tokens")], ["Of them cached", sum("cached_tokens")], ["Written to the cache", sum("cache_write_tokens")],
        ["Output tokens", sum("output_tokens")], ["Of them reasoning", sum("reasoning_tokens")],
      ]),
      facts([
        ["Context now", reported(usage.last_context_tokens)], ["Largest context", reported(usage.context_tokens)],
        ["Compactions", usage.compactions], ["Overflows", usage.overflows], ["Requests", usage.requests],
        ["Without a count", usage.requests_without_usage], ["Tool calls", usage.tool_calls], ["Answered by", Object.keys(usage.models).join(", ")],
      ]));
    const least = usage.requests_without_usage > 0 ? "at least " : "";
    fill(others, projections.length > 0 && table(["Model", "Input", "Output", "This usage"], projections.map((/** @type {any} */ it) =>
      [it.model ?? "Your prices", it.price.input, it.price.output, reported(it.cost_usd, (value) => least + dollars(value))])));
  };
  const redraw = oneAtATime(draw);
  fill(root, spent, form);
  return draw;
}
