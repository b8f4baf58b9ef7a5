// Plots. Positions are percentages, so that a plot takes any width and its text keeps its size.

import { h } from "./dom.js";
import { number } from "./format.js";

/** @typedef {[x: number, y: number]} Point */

/**
 * Round values from 0 to at least `most`.
 * @param {number} most
 * @param {number} leastStep
 */
function ticksUpTo(most, leastStep) {
  const rough = Math.max(most / 4, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) || 10);
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, i) => i * step);
}

export class Chart {
  /** @param {{left: number, right: number, most: number, leastStep?: number}} range */
  constructor({ left, right, most, leastStep = Number.EPSILON }) {
    this.left = left;
    this.width = right - left || 1;
    this.ticks = ticksUpTo(most, leastStep);
    this.top = this.ticks[this.ticks.length - 1];
  }

  /** @param {number} value */
  x(value) {
    return (100 * (value - this.left) / this.width).toFixed(2);
  }

  /** @param {number} value */
  y(value) {
    return (100 - 100 * value / this.top).toFixed(2);
  }

  /**
   * @param {string} style A class.
   * @param {Point[]} points
   */
  line(style, points) {
    const d = `M${points.map(([x, y]) => `${this.x(x)},${this.y(y)}`).join("L")}`;
    return h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, h(`path.${style}`, { d }));
  }

  /** @param {string} style @param {Point} point */
  dot(style, [x, y]) {
    return h(`circle.${style}`, { cx: `${this.x(x)}%`, cy: `${this.y(y)}%`, r: 4 });
  }

  /**
   * @param {string} description
   * @param {[number, string][]} labels Along the bottom.
   * @param {Child[]} marks
   */
  draw(description, labels, ...marks) {
    const grid = this.ticks.map((tick) => [
      h("line", { x1: 0, x2: "100%", y1: `${this.y(tick)}%`, y2: `${this.y(tick)}%` }),
      h("text", { x: -8, y: `${this.y(tick)}%`, dy: 4, "text-anchor": "end" }, tick >= 10000 ? `${number(tick / 1000)}k` : number(tick))]);
    const bottom = labels.map(([value, text]) => {
      const anchor = value <= this.left ? "start" : value >= this.left + this.width ? "end" : "middle";
      return h("text", { x: `${this.x(value)}%`, y: "100%", dy: 18, "text-anchor": anchor }, text);
    });
    return h("div.chart", null, h("svg", { role: "img", "aria-label": description }, grid, bottom, marks));
  }
}
