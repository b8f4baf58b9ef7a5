// The small pieces that both pages are made of.

import { encodeJob } from "./api.js";
import { h } from "./dom.js";
import { clock, duration, number, relative, secondsUntil } from "./format.js";

/** @param {string} id @param {string} title @param {Child[]} children */
export function card(id, title, ...children) {
  return h("section.card", { id, "data-key": id, "aria-labelledby": `${id}-title` },
    h("h2", { id: `${id}-title` }, title), children);
}

/** @param {Tone} tone @param {Child} text */
export function chip(tone, text) {
  return h(`span.chip.${tone}`, null, text);
}

/** @param {Child[]} children */
export function aside(...children) {
  return h("span.aside", null, children);
}

/**
 * One of the service's clauses, with a capital and with its `commands` as code.
 * @param {string} text
 * @returns {Child}
 */
export function sentence(text) {
  const isWord = /^(?!gputide|kubectl)[a-z]+[ ,]/.test(text);
  return (isWord ? text[0].toUpperCase() + text.slice(1) : text).split(/`([^`]+)`/)
    .map((part, i) => (i % 2 ? h("code", null, part) : part));
}

/** @param {string} label @param {Child} value @param {Child} [note] */
export function tile(label, value, note) {
  return h("div.tile", null, h("dt", null, label),
    h("dd", null, h("span.figure", null, value ?? unknown()), note && aside(note)));
}

export function unknown() {
  return h("span.unknown", null, "unknown");
}

/**
 * A picture of a number that is also written beside it.
 * @param {number} share
 * @param {Tone} [tone]
 */
export function bar(share, tone = "busy") {
  const width = `${(Math.min(Math.max(share, 0), 1) * 100).toFixed(1)}%`;
  return h(`svg.bar.${tone}`, { "aria-hidden": "true" }, h("rect", { width, height: "100%" }));
}

/**
 * Each part is isolated, so that right-to-left letters cannot reorder the others.
 * @param {string} job
 */
export function jobPath(job) {
  return job.split("/").map((part, i) => [i > 0 && "/", h("bdi", null, part)]);
}

/** @param {string} job @param {Child} [text] */
export function jobLink(job, text) {
  return h("a", { href: `?job=${encodeJob(job)}`, "data-inside": true },
    text ?? jobPath(job.slice(job.indexOf("/") + 1)));
}

/** @param {string} time @param {Child} text */
function timeElement(time, text) {
  return h("time", { datetime: time, title: new Date(time).toString() }, text);
}

/** @param {string} time */
export function when(time) {
  return timeElement(time, relative(time));
}

/** @param {string} time */
export function at(time) {
  return timeElement(time, clock(Date.parse(time)));
}

/** @param {string | null} deadline */
export function countdown(deadline) {
  if (!deadline) return h("span.countdown.unknown", null, "no deadline");
  const left = Math.ceil(secondsUntil(deadline));
  const text = left <= 0 ? "due"
    : left >= 3600 ? duration(left)
      : `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`;
  return h("span.countdown", { role: "timer" }, timeElement(deadline, text));
}

/**
 * The first items of a long list, and the button that shows more of them.
 * @template T @param {View} view @param {string} list @param {T[]} items @param {number} usual
 * @returns {[T[], Child]}
 */
export function firstOf(view, list, items, usual) {
  const shown = view.shown[list] || usual;
  const step = Math.min(items.length - shown, 100);
  const button = step > 0 && h("p.more", { "data-key": `more-${list}` },
    h("button", { type: "button", "data-more": list, "data-count": shown + step }, `Show ${step} more`),
    aside(`${number(shown)} of ${number(items.length)}`));
  return [items.slice(0, shown), button];
}

/** @param {Remark[]} remarks */
export function remarkList(remarks) {
  return h("dl.remarks", null, remarks.map(({ topic, text }) =>
    [h("dt", null, topic), h("dd", null, sentence(text))]));
}

/** @param {Notice} notice @param {Child} title @param {Child} [below] */
export function noticeItem(notice, title, below) {
  return h("li.notice", { "data-key": notice.pod || notice.node },
    notice.class === "gone" ? h("span.countdown", null, "gone") : countdown(notice.deadline),
    h("div", null, h("strong", null, title), " ", aside(notice.cause), below && h("p", null, below)));
}

/**
 * Its rows become blocks on a phone, which would cost them their roles if they were not named.
 * @param {string} name @param {Element[]} headings @param {Element[]} rows
 */
export function table(name, headings, rows) {
  return h(`table.${name}`, { role: "table" },
    h("thead", { role: "rowgroup" }, h("tr", { role: "row" }, headings)),
    h("tbody", { role: "rowgroup" }, rows));
}

/** @param {string} text */
export function heading(text) {
  return h("th", { scope: "col", role: "columnheader" }, text);
}

/** @param {string} key @param {Child} title @param {Element[]} cells */
export function row(key, title, ...cells) {
  return h("tr", { role: "row", "data-key": key }, h("th", { scope: "row", role: "rowheader" }, title), cells);
}

/**
 * @param {string} label Shown on a phone, which has no headings.
 * @param {Child[]} children
 */
export function cell(label, ...children) {
  return h("td", { role: "cell", "data-label": label }, children);
}
