// The table of jobs. All are filtered and sorted, and only the first are drawn.

import { TONES, toneOf, verdict } from "./concerns.js";
import { h } from "./dom.js";
import { duration, money, number, percent, speed } from "./format.js";
import { aside, bar, card, cell, chip, countdown, firstOf, jobLink, row, sentence, table, unknown } from "./parts.js";

// What a policy without `max` allows.
const NO_MAXIMUM = 100000;

/**
 * From 0 to 1, by the job's own word or else by its plan.
 * @param {JobRow} job
 */
export function shareDone(job) {
  return job.figures.done ?? (job.plan?.work ? Math.min((job.plan.work_done || 0) / job.plan.work, 1) : null);
}

/** @param {JobRow} job */
export function bounds(job) {
  if (job.max >= NO_MAXIMUM) return `${number(job.min)} or more`;
  return job.min === job.max ? `only ${number(job.min)}` : `${number(job.min)} to ${number(job.max)}`;
}

/** @param {JobRow} job */
export function timeLeft(job) {
  const seconds = job.figures.eta_seconds;
  return seconds !== null && `${duration(seconds < 60 ? seconds : Math.round(seconds / 60) * 60)} left`;
}

/**
 * The lowest is listed first. A job that is held back comes before those that have what they want.
 * @param {JobRow} job @param {Tone} tone
 */
function urgency(job, tone) {
  const place = tone === "quiet" && job.wish !== job.size ? TONES.indexOf("ok") - 0.5 : TONES.indexOf(tone);
  return place - (job.doomed || job.warnings.length ? 0.25 : 0);
}

/**
 * Each column, and what sorts by it: the lowest first, and the unknown last.
 * @param {Service} service @param {(job: JobRow) => Tone} tone
 * @returns {[string, string, (job: JobRow) => number | null][]}
 */
function columns(service, tone) {
  return [
    ["name", "Job", () => 0],
    ["size", "Workers", (job) => -job.size],
    ["cost", `${service.currency || "Cost"}/h`, (job) => (job.figures.cost === null ? null : -job.figures.cost)],
    ["usage", "Usage", (job) => job.figures.gpu_util],
    ["progress", "Progress", shareDone],
    ["", "State", (job) => urgency(job, tone(job))],
  ];
}

/** @param {JobRow} job */
function progress(job) {
  const done = shareDone(job);
  if (done !== null) return [percent(done), " ", h("span.aside.unbroken", null, timeLeft(job)), bar(done)];
  return job.figures.rate === null ? unknown() : speed(job.figures.rate);
}

/** @param {JobRow} job @param {Tone} tone @param {string[]} labels @param {boolean} dryRun */
function jobRow(job, tone, labels, dryRun) {
  const { cost, gpu_util: usage } = job.figures;
  return row(job.job,
    [jobLink(job.job, h("bdi", null, job.name)),
      h("p", null, aside(job.kind, job.namespace && [" in ", h("bdi", null, job.namespace)]))],
    cell(labels[1], job.running === job.size ? number(job.size) : `${number(job.running)} of ${number(job.size)}`,
      h("p", null, aside(bounds(job)))),
    cell(labels[2], cost === null ? unknown() : money(cost),
      Boolean(job.price?.on_demand_workers) && h("p", null, aside(`${job.price?.on_demand_workers} on demand`))),
    cell(labels[3], usage === null ? unknown() : [percent(usage / 100), bar(usage / 100)]),
    cell(labels[4], progress(job)),
    cell("", chip(tone, job.reason), " ", job.doomed?.deadline && [countdown(job.doomed.deadline), h("br")],
      verdict(job, dryRun),
      job.warnings.length > 0 && h("p.warning", null, sentence(job.warnings[0]),
        job.warnings.length > 1 && aside(` and ${job.warnings.length - 1} more`))));
}

/** @param {JobRow[]} jobs @param {string} filter */
function matching(jobs, filter) {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  return words.length === 0 ? jobs : jobs.filter((job) => {
    const text = `${job.job} ${job.policy} ${job.reason}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** @param {View} view @param {Service} service @param {JobRow[]} jobs @param {Concern[]} concerns */
export function jobsCard(view, service, jobs, concerns) {
  const alerted = new Map([...concerns].reverse().map((concern) => [concern.uid, concern.tone]));
  /** @param {JobRow} job */
  const tone = (job) => alerted.get(job.uid) || toneOf(job);
  const all = columns(service, tone);
  const [sort, , key] = all.find(([name]) => name === view.sort) || all[all.length - 1];
  const found = matching(jobs, view.filter)
    .map((job) => ({ job, place: key(job) ?? Number.MAX_VALUE }))
    .sort((a, b) => a.place - b.place || (sort === "name" ? a.job.name.localeCompare(b.job.name) : 0));
  const [shown, more] = firstOf(view, "jobs", found, 25);
  const headings = all.map(([name, label]) => h("th",
    { scope: "col", role: "columnheader", "aria-sort": name === sort && (["size", "cost", ""].includes(name) ? "descending" : "ascending") },
    h("button", { type: "button", "data-sort": name || true }, label)));
  const labels = all.map(([, label]) => label);
  return card("jobs", "Jobs",
    h("input", { id: "filter", type: "search", "aria-label": "Filter the jobs", autocomplete: "off", spellcheck: "false",
      placeholder: "Filter by name, policy or reason", value: view.filter }),
    table("jobs", headings, shown.map(({ job }) => jobRow(job, tone(job), labels, service.mode === "dry-run"))),
    h("p.empty", { role: "status" }, found.length === 0 && "No job matches the filter."), more);
}
