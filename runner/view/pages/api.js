// Calls to the dashboard's API. See docs/api.md.

import { plain, withQuery } from "./dom.js";

/** @typedef {Record<string, unknown>} Query */

const token = () => localStorage.getItem("token") ?? "";

/** For a download or an event stream, which can have no header. @param {string} path @param {Query} query */
export const address = (path, query = {}) => withQuery(`/api${path}`, { ...query, token: token() });

/** @param {string} path @param {RequestInit} options @returns {Promise<any>} */
async function call(path, options) {
  const headers = { Authorization: `Bearer ${token()}` };
  const reply = await fetch(`/api${path}`, { ...options, headers }).catch(() => {
    throw new Error("The dashboard does not answer. Is `examroom view` still running?");
  });
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error);
  return body;
}

/** @param {string} path @param {Query} query */
export const get = (path, query = {}) => call(withQuery(path, query), {});
/** @param {string} path @param {unknown} body */
export const post = (path, body = {}) => call(path, { method: "POST", body: JSON.stringify(body) });

/** Shows an error above the page, or with none clears it. @param {unknown} error */
export function complain(error = "") {
  const place = document.getElementById("alert");
  if (place) place.textContent = plain(error instanceof Error ? error.message : `${error}`);
}

/** Calls that come while it works are served by one more go. @param {() => Promise<unknown>} work */
export function oneAtATime(work) {
  let isBusy = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    while (isWanted) {
      isWanted = false;
      await work().catch(complain);
    }
    isBusy = false;
  };
}

/**
 * Listens while the page is in view, since a browser allows few streams to one host.
 * @param {string} path @param {Query} query @param {AbortSignal} signal @param {Record<string, (data: any) => unknown>} listeners
 */
export function follow(path, query, signal, listeners) {
  /** @type {EventSource | undefined} */
  let source;
  const renew = () => {
    source?.close();
    if (document.hidden || signal.aborted) return;
    source = new EventSource(address(path, { ...query, brief: true }));
    source.addEventListener("end", () => source?.close());
    for (const [name, listener] of Object.entries(listeners)) {
      source.addEventListener(name, (event) => listener(JSON.parse(event.data)));
    }
  };
  document.addEventListener("visibilitychange", renew, { signal });
  signal.addEventListener("abort", renew);
  renew();
}
