// The terminal. Live and in a replay, it is the same log drawn up to some byte.

import { oneAtATime } from "./api.js";
import { badge, bar, fill, h, size, soft } from "./dom.js";

const FRAME_MS = 80;
/** Longer pauses are cut short, and output with no times takes ten seconds. */
const MAX_PAUSE_MS = 1000;
const UNTIMED_FRAMES = 125;

/** @type {import("./run.js").Tab} */
export function terminal(root, { ask, signal, isLive }) {
  /** The byte that is shown, or null for the latest. @type {number | null} */
  let end = null;
  let replay = 0;
  const [screen, place] = [h("pre", { class: "screen", tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Terminal" }), soft()];
  const draw = async () => {
    const shown = await ask("/terminal", { end });
    const isAtBottom = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 40;
    fill(screen, shown.rows.map((/** @type {string[][]} */ row) => [...row.map(([text, style]) => (style ? h("span", { class: style }, text) : text)), "\n"]));
    if (isAtBottom || end !== null) screen.scrollTo(0, screen.scrollHeight);
    slider.max = shown.bytes;
    slider.value = end ?? shown.bytes;
    fill(place, isLive() && end === null && [badge("live"), " "], shown.bytes ? `${size(shown.end)} of ${size(shown.bytes)}` : "There is no output.",
      shown.is_whole === false && " This part takes too long to draw.");
  };
  const redraw = oneAtATime(draw);
  const seek = (/** @type {number} */ byte) => ((end = byte < +slider.max ? byte : null), redraw());
  const pause = () => ((replay += 1), (play.textContent = "Replay"));
  const start = async () => {
    const [own, total] = [(replay += 1), +slider.max];
    play.textContent = "Pause";
    /** @type {number[][]} */
    let marks = (await ask("/pace")).marks;
    if (!marks.length) marks = Array.from({ length: UNTIMED_FRAMES }, (_, at) => [(at * FRAME_MS) / 1000, Math.floor((at * total) / UNTIMED_FRAMES)]);
    const from = end ?? 0;
    let last = -Infinity;
    await seek(from);
    for (const [seconds, byte] of marks.filter(([, byte]) => byte > from)) {
      if ((seconds - last) * 1000 < FRAME_MS / 2) continue;
      await new Promise((done) => setTimeout(done, last < 0 ? 0 : Math.min((seconds - last) * 1000, MAX_PAUSE_MS)));
      if (own !== replay || signal.aborted) return;
      last = seconds;
      await seek(byte);
    }
    if (own === replay) seek(total).then(pause);
  };
  /** @type {HTMLButtonElement} */
  const play = h("button", { click: () => (play.textContent === "Pause" ? pause() : start()) }, "Replay");
  /** @type {HTMLInputElement} */
  const slider = h("input", { type: "range", min: 0, "aria-label": "Place in the log", input: () => (pause(), seek(+slider.value)) });
  fill(root, bar(play, slider, place), screen);
  return draw;
}
