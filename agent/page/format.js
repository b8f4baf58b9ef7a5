// Numbers and times as people read them. Unknown is never shown as zero.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const timeOfDay = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const day = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

// The service's clock less the browser's steady one, so that a wrong laptop clock does no harm.
let offset = -Infinity;

/**
 * A snapshot may be some seconds old, so only a large step back is believed.
 * @param {string} time
 */
export function followClock(time) {
  const seen = Date.parse(time) - performance.now();
  if (seen > offset || seen < offset - 60000) offset = seen;
}

/** The service's time, in milliseconds. */
export function now() {
  return Number.isFinite(offset) ? performance.now() + offset : Date.now();
}

/** @param {number} value */
export function number(value) {
  return (Math.abs(value) >= 1000 ? whole : precise).format(value);
}

/** @param {number} amount */
export function money(amount) {
  return amount >= 10000 || (amount > 0 && amount < 0.1) ? number(amount) : cents.format(amount);
}

/** @param {number} share From 0 to 1. Only the whole is 100%. */
export function percent(share) {
  return `${share < 1 ? Math.min(Math.round(share * 100), 99) : Math.round(share * 100)}%`;
}

/**
 * @param {number} rate Progress a second.
 * @param {string} [unit] As a job's profile names it.
 */
export function speed(rate, unit = "progress") {
  if (unit === "fraction") return `${number(rate * 3600 * 100)}%/h`;
  const noun = unit === "progress" ? "" : ` ${unit}`;
  return rate >= 0.1 ? `${number(rate)}${noun}/s` : `${number(rate * 3600)}${noun}/h`;
}

/** @param {number} amount @param {string} one @param {string} [many] */
export function count(amount, one, many = `${one}s`) {
  return `${number(amount)} ${amount === 1 ? one : many}`;
}

/**
 * In its two largest units.
 * @param {number} seconds
 */
export function duration(seconds) {
  const total = Math.max(Math.round(seconds), 0);
  const parts = [Math.floor(total / 86400), Math.floor(total / 3600) % 24, Math.floor(total / 60) % 60, total % 60];
  const first = parts.findIndex((part) => part > 0);
  if (first < 0) return "0s";
  return parts.map((part, i) => (part && i <= first + 1 ? part + "dhms"[i] : "")).filter(Boolean).join(" ");
}

/** @param {string} time */
export function secondsUntil(time) {
  return (Date.parse(time) - now()) / 1000;
}

/**
 * The past is given in whole minutes, so that the page keeps still.
 * @param {string} time
 */
export function relative(time) {
  const seconds = secondsUntil(time);
  if (seconds >= 1) return `in ${duration(seconds)}`;
  return seconds > -60 ? "just now" : `${duration(Math.floor(-seconds / 60) * 60)} ago`;
}

/**
 * In the reader's zone, with the day unless that is today.
 * @param {number} moment
 */
export function clock(moment) {
  return day.format(moment) === day.format(now()) && Math.abs(moment - now()) < 86400000
    ? timeOfDay.format(moment)
    : `${day.format(moment)} ${timeOfDay.format(moment).slice(0, 5)}`;
}
