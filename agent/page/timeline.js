// The decision log: one job's timeline, and the fleet's latest changes.

import { Chart } from "./chart.js";
import { h } from "./dom.js";
import { clock, now } from "./format.js";
import { aside, at, card, firstOf, jobLink, sentence } from "./parts.js";

/** @param {LogEntry} entry */
function summary({ type, from, to, outcome, dry_run: dryRun, by_restart: byRestart }) {
  const sizes = to === undefined ? "" : `${from} → ${to}`;
  if (type === "outcome") return `${sizes || "Change"} ${outcome}`;
  if (type === "blocked") return `Held back${sizes && from !== to ? ` from ${sizes}` : ""}`;
  if (type !== "resize") return sizes;
  if (!sizes) return dryRun ? "Would evict" : "Evicted";
  if (byRestart && from === to) return `${dryRun ? "Would restart" : "Restarted"} at ${to}`;
  return `${dryRun ? "Would resize" : "Resized"} ${sizes}`;
}

/** @param {LogEntry} entry @param {Child} [subject] */
function entryItem(entry, subject) {
  const what = summary(entry);
  return h("li.entry", { "data-key": `${entry.time} ${entry.job} ${entry.type}` }, aside(at(entry.time)),
    h("div", null,
      h("p", null, subject && [subject, " "], h("strong.unbroken", null, what || entry.reason), what && [" ", aside(entry.reason)]),
      h("p", null, aside(sentence(entry.message)))));
}

/** @param {Reading} reading */
function nothingToList({ log, logRefusal }) {
  return h("p", null, aside(logRefusal ? `The journal cannot be read: ${logRefusal}` : log ? "Nothing has happened yet." : "Reading the journal…"));
}

/**
 * The sizes that the job really had. An earlier job of its name is left out.
 * @param {LogEntry[]} log
 * @param {Job} job
 */
function sizePlot(log, job) {
  const changes = log.filter((entry) => entry.uid === job.uid && entry.to !== undefined &&
    ((entry.type === "resize" && !entry.dry_run) || entry.reason === "manual-resize"));
  if (changes.length === 0) return null;
  const right = now();
  const first = Date.parse(changes[0].time);
  const left = first - Math.max((right - first) / 10, 5000);
  /** @type {[number, number][]} */
  const points = [[left, changes[0].from || 0]];
  for (const { time, to } of changes)
    points.push([Date.parse(time), points[points.length - 1][1]], [Date.parse(time), to || 0]);
  points.push([right, points[points.length - 1][1]], [right, job.size]);
  const chart = new Chart({ left, right, most: Math.max(...points.map(([, size]) => size)), leastStep: 1 });
  return h("figure", null, h("figcaption", null, aside("Workers")),
    chart.draw("The job's size over time; the list below has each change", [[left, clock(left)], [right, "now"]],
      chart.line("area", [[left, 0], ...points, [right, 0]]), chart.line("series", points),
      changes.map(({ time, to }) => chart.dot("measured", [Date.parse(time), to || 0]))));
}

/** @param {View} view @param {Reading} reading */
export function timelineCard(view, reading) {
  const { log = [], job } = reading;
  const [shown, more] = firstOf(view, "timeline", [...log].reverse(), 12);
  return card("timeline", "Timeline", log.length === 0 ? nothingToList(reading) :
    [job && sizePlot(log, job), h("ol", null, shown.map((entry) => entryItem(entry))), more]);
}

/** @param {View} view @param {Reading} reading */
export function recentCard(view, reading) {
  const changes = (reading.log || []).filter((entry) => entry.type !== "blocked" && entry.outcome !== "done").reverse();
  const [shown, more] = firstOf(view, "recent", changes, 5);
  return card("recent", "Recent changes", changes.length === 0 ? nothingToList(reading) :
    [h("ol", null, shown.map((entry) => entryItem(entry, entry.job?.includes("/") && entry.uid ? jobLink(entry.job) : entry.job))), more]);
}
