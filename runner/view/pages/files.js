// The diff, and the files of the workspace and of the record.

import { badge, bar, chip, empty, fill, gap, h, number, size, soft } from "./dom.js";

/** More lines than this are shown without colour, which would be slow. */
const MAX_COLOURED = 10_000;
const CHUNK = 256 << 10;
const UNSEEN = "No diff yet. Work on an image, or of over 8 MiB, is shown once it is frozen.";

/** @type {import("./run.js").Tab} */
export const diff = (root, { query, ask, link, isLive }) => async () => {
  const chunk = await ask("/diff", { offset: query.offset });
  if (!chunk?.bytes) return fill(root, empty(chunk ? "Nothing has changed." : isLive() ? UNSEEN : "No work was frozen."));
  fill(root, bar(chunk.is_frozen ? badge("done", "frozen") : badge(isLive() ? "live" : "unfinished", "not frozen"), soft(size(chunk.bytes))),
    viewer(chunk, true, (offset) => link("diff", { offset })));
};

/** @type {import("./run.js").Tab} */
export const files = (root, { query, ask, link }) => async () => {
  const list = (/** @type {string} */ source) => ask("/tree", { source, path: query.folder }).then((listing) => ({ source, listing }));
  const { source, listing } = await (query.source ? list(query.source) : list("workspace").catch(() => list("record")))
    .catch((error) => ({ source: query.source, listing: { error: error.message, entries: [] } }));
  const to = (/** @type {object} */ place) => link("files", { source, folder: query.folder, ...place });
  const entry = (/** @type {any} */ { path, kind, change }) =>
    h("a", { href: to(kind === "folder" ? { folder: path } : { file: path }), "aria-current": path === query.file },
      path.split("/").pop(), kind === "folder" ? "/" : kind !== "file" && soft(` (${kind})`), change && [" ", badge(change)]);
  const shown = query.file && await ask("/file", { source, path: query.file, offset: query.offset }).then(
    (chunk) => viewer(chunk, query.file.endsWith(".diff"), (offset) => to({ file: query.file, offset })), (error) => empty(error.message));
  fill(root,
    bar(chip("Workspace", link("files", { source: "workspace" }), source === "workspace"),
      chip("Record", link("files", { source: "record" }), source === "record"), h("code", {}, query.file ?? query.folder)),
    listing.error ? empty(listing.error) : h("div", { class: "split" },
      h("div", { class: "card tree mono" }, query.folder && h("a", { href: to({ folder: query.folder.split("/").slice(0, -1).join("/") }) }, "../"),
        listing.entries.map(entry), listing.total > listing.entries.length && soft(`and ${number(listing.total - listing.entries.length)} more`)),
      h("div", {}, shown || empty("Choose a file."))));
};

/** One piece of a file, and links to the others. @param {any} chunk @param {boolean} isDiff @param {(offset: number) => string} link */
export function viewer({ text, start, end, bytes }, isDiff, link) {
  const lines = text?.replace(/\n$/, "").split("\n");
  const tone = (/** @type {string} */ line) =>
    /^diff --git /.test(line) ? "head" : /^(@@|index |--- |\+\+\+ )/.test(line) ? "soft" : line[0] === "+" ? "good" : line[0] === "-" && "bad";
  const body = isDiff && lines?.length < MAX_COLOURED ? lines.map((/** @type {string} */ line) => h("div", { class: tone(line) }, line)) : h("div", {}, text);
  return [
    text === null ? empty(`A binary file of ${size(bytes)}.`) : bytes ? h("pre", { class: "code", tabindex: 0 }, body) : empty("This file is empty."),
    end - start < bytes && bar(soft(`${size(start)} to ${size(end)} of ${size(bytes)}`), gap(),
      start > 0 && [chip("First", link(0)), chip("Previous", link(Math.max(0, start - CHUNK)))],
      end < bytes && [chip("Next", link(end)), chip("Last", link(Math.max(end, bytes - CHUNK)))]),
  ];
}
