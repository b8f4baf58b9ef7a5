// How a job's speed grows with its size.

import { Chart } from "./chart.js";
import { h } from "./dom.js";
import { count, number, percent, speed } from "./format.js";
import { aside, card, cell, heading, row, table } from "./parts.js";

const MOST_LABELS = 8;

/**
 * The smallest size that was measured. Speeds are drawn as multiples of its own.
 * @param {CurvePoint[]} points
 */
function baseOf(points) {
  return points.find((point) => point.measured) || points[0];
}

/**
 * @param {CurvePoint[]} rates Rising by size.
 * @param {number} size The job's own.
 */
function plot(rates, size) {
  const base = baseOf(rates);
  const points = rates.map((point) => ({ ...point, rate: point.rate / (base.rate || 1) }));
  const last = points[points.length - 1];
  const chart = new Chart({ left: 0, right: last.size * 1.04, most: Math.max(...points.map((point) => point.rate)) * 1.1 });
  const reach = Math.min(last.size, chart.top * base.size);
  const present = points.find((point) => point.size === size);
  /** @type {[number, string][]} */
  const labels = [];
  for (const point of points)
    if (!labels.length || point.size - labels[labels.length - 1][0] >= last.size / MOST_LABELS)
      labels.push([point.size, number(point.size)]);
  return chart.draw("Speed against the number of workers; the table below has the measured values", labels,
    chart.line("ideal", [[0, 0], [reach, reach / base.size]]),
    chart.line("series", points.map((point) => [point.size, point.rate])),
    present && chart.dot("present", [present.size, present.rate]),
    points.filter((point) => point.measured).map((point) => chart.dot("measured", [point.size, point.rate])));
}

/** @param {CurvePoint} point @param {number} size @param {string} [unit] */
function pointRow(point, size, unit) {
  return row(String(point.size), [number(point.size), point.size === size && aside(" now")],
    cell("", speed(point.rate, unit), (point.error || 0) >= 0.005 && aside(` ± ${percent(point.error || 0)}`)),
    cell("", point.efficiency !== undefined && percent(point.efficiency)));
}

/** @param {Job} job */
export function curveCard({ profile, size }) {
  const curves = (profile?.curves || []).filter(({ points }) => points?.length);
  return card("curve", "Scaling curve",
    curves.length === 0 && h("p", null, aside("None yet. It is learnt from the job's progress at each size that it runs at.")),
    curves.map(({ gpu_type: type, points }, i) => h("figure", null,
      h("figcaption", null, aside(`Speed at each size${type ? ` on ${type}` : ""}, relative to ${count(baseOf(points).size, "worker")}. `,
        "Dots are measured, the line is fitted, and the dashes are perfect scaling.")),
      plot(points, i === 0 ? size : 0),
      table("points", ["Workers", "Speed", "Efficiency"].map(heading),
        points.filter((point) => point.measured).map((point) => pointRow(point, i === 0 ? size : 0, profile?.unit))))),
    Boolean(profile?.efficient_size) && h("p", null, `Its efficient size is ${profile?.efficient_size}.`));
}
