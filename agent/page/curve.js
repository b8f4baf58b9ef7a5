// How a job's speed grows with its size.

import { Chart } from "./chart.js";
import { h } from "./dom.js";
import { count, duration, number, percent } from "./format.js";
import { aside, card, cell, heading, row, table } from "./parts.js";

const MOST_LABELS = 8;

/**
 * @param {CurvePoint[]} points Rising by size.
 * @param {number} size The job's own.
 */
function plot(points, size) {
  const last = points[points.length - 1];
  const chart = new Chart({ left: 0, right: last.size * 1.04, most: Math.max(...points.map((point) => point.rate)) * 1.1 });
  const base = points.find((point) => point.measured) || points[0];
  const slope = base.rate / base.size;
  const reach = slope > 0 ? Math.min(last.size, chart.top / slope) : 0;
  const present = points.find((point) => point.size === size);
  /** @type {[number, string][]} */
  const labels = [];
  for (const point of points)
    if (!labels.length || point.size - labels[labels.length - 1][0] >= last.size / MOST_LABELS)
      labels.push([point.size, number(point.size)]);
  return chart.draw("Speed against the number of workers; the table below has the measured values", labels,
    chart.line("ideal", [[0, 0], [reach, reach * slope]]),
    chart.line("series", points.map((point) => [point.size, point.rate])),
    present && chart.dot("present", [present.size, present.rate]),
    points.filter((point) => point.measured).map((point) => chart.dot("measured", [point.size, point.rate])));
}

/** @param {CurvePoint} point @param {number} size */
function pointRow(point, size) {
  return row(String(point.size), [number(point.size), point.size === size && aside(" now")],
    cell("", number(point.rate), Boolean(point.error) && aside(` ± ${percent(point.error || 0)}`)),
    cell("", point.efficiency !== undefined && percent(point.efficiency)));
}

/** @param {Profile} profile */
function learnt({ efficient_size: size, restart_seconds: restart, save_seconds: save, name }) {
  return [size && `It is efficient up to ${count(size, "worker")}.`, restart && `A restart takes ${duration(restart)}.`,
    save && `A save takes ${duration(save)}.`, name && `It shares the profile ${name}.`].filter(Boolean).join(" ");
}

/** @param {Job} job */
export function curveCard({ profile, size }) {
  const curves = (profile?.curves || []).filter(({ points }) => points.length > 0);
  return card("curve", "Scaling curve",
    curves.length === 0 && h("p", null, aside("None yet. It is learnt from the job's progress at each size that it runs at.")),
    curves.map(({ gpu_type: type, points }, i) => h("figure", null,
      h("figcaption", null, aside(`Speed by workers${type ? ` on ${type}` : ""}. `,
        "Dots are measured, the line is fitted, and the dashes are perfect scaling.")),
      plot(points, i === 0 ? size : 0),
      table("points", ["Workers", "Speed a second", "Efficiency"].map(heading),
        points.filter((point) => point.measured).map((point) => pointRow(point, i === 0 ? size : 0))))),
    profile && h("p", null, learnt(profile)));
}
