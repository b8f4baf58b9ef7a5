// What needs a person, and how each job is doing.

import { h } from "./dom.js";
import { secondsUntil } from "./format.js";
import { aside, card, chip, firstOf, jobLink, sentence, when } from "./parts.js";

// These reasons stay until somebody acts. See docs/reasons.md.
const FAULTS = new Set(["write-failed", "not-recovered", "journal-fault"]);
const STUCK = new Set(["bad-annotation", "bounds-conflict", "malformed", "reverted", "stalled", "workers-pending"]);
const STEADY = new Set(["no-rule", "at-target", "rule-hold", "rule-counting", "fixed-size", "at-minimum", "at-maximum"]);
// These commands tell no more than the page does.
const REDUNDANT = /^gputide (status|explain)/;

/** @type {Tone[]} */
export const TONES = ["bad", "warn", "busy", "ok", "quiet"];

/** @param {JobRow} job @returns {Tone} */
export function toneOf(job) {
  if (FAULTS.has(job.reason)) return "bad";
  if (STUCK.has(job.reason)) return "warn";
  if (job.doomed || job.change || job.rollout || job.action !== "none") return "busy";
  if (job.missing) return "warn";
  return STEADY.has(job.reason) ? "ok" : "quiet";
}

/**
 * What the job is doing, and why.
 * @param {JobRow} job
 * @param {boolean} dryRun
 * @returns {Child}
 */
export function verdict(job, dryRun) {
  const act = job.action === "resize" ? `${dryRun ? "would resize" : "resizing"} to ${job.target}: `
    : job.action === "replace" ? `${dryRun ? "would evict" : "evicting"} workers: ` : "";
  return [sentence(act + job.message),
    job.until && secondsUntil(job.until) >= 1 && [" ", h("span.aside.unbroken", null, "(ends ", when(job.until), ")")]];
}

/** @param {Alert} alert @returns {Concern} */
function fromAlert(alert) {
  return { ...alert, tone: alert.severity === "critical" ? "bad" : "warn", text: alert.cause || "" };
}

/** @param {Concern[]} concerns */
function worstFirst(concerns) {
  return concerns.sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
}

/** @param {Alert[]} alerts @param {JobRow[]} jobs */
function ofAlertsAndJobs(alerts, jobs) {
  const concerns = alerts.filter((alert) => alert.severity !== "info").map(fromAlert);
  const alerted = new Map(concerns.map((concern) => [`${concern.uid} ${concern.reason}`, concern]));
  for (const job of jobs.filter(({ reason }) => FAULTS.has(reason) || STUCK.has(reason))) {
    const about = { job: job.job, uid: job.uid, fix: job.fix };
    const concern = alerted.get(`${job.uid} ${job.reason}`);
    if (concern) Object.assign(concern, about);
    else concerns.push({ ...about, key: job.uid, tone: toneOf(job), reason: job.reason, text: job.message });
  }
  return concerns;
}

/**
 * A failing source is listed at once, although its alert waits.
 * @param {Service} service
 * @param {JobRow[]} jobs
 */
export function fleetConcerns(service, jobs) {
  const concerns = ofAlertsAndJobs(service.alerts?.standing || [], jobs);
  for (const source of service.sources)
    if (source.state === "failing" && !concerns.some((concern) => concern.subject === source.name))
      concerns.unshift({ key: `source ${source.name}`, tone: source.error === service.blind ? "bad" : "warn",
        reason: "source-down", subject: source.name, text: source.error || "", next: "gputide doctor",
        since: source.failing_since });
  return worstFirst(concerns);
}

/**
 * On the job's own page, without its name.
 * @param {Job} job
 * @returns {Concern[]}
 */
export function jobConcerns(job) {
  return worstFirst(ofAlertsAndJobs(job.alerts || [], [])).map((concern) => ({ ...concern, job: null }));
}

/** @param {string} fix */
export function fixLine(fix) {
  return h("p.fix", null, aside(sentence(`Fix: ${fix}`)));
}

/** @param {Concern} concern */
function concernItem(concern) {
  const next = !REDUNDANT.test(concern.next || "") && concern.next;
  return h(`li.concern.${concern.tone}`, { "data-key": concern.key },
    h("p.about", null,
      chip(concern.tone, concern.tone === "bad" ? "critical" : "warning"),
      h("strong", null, concern.job ? jobLink(concern.job) : h("bdi", null, concern.subject || concern.reason)),
      aside((concern.job || concern.subject) && concern.reason,
        concern.since && [(concern.job || concern.subject) && ", ", "began ", when(concern.since)])),
    h("p", null, sentence(concern.text)),
    concern.action && h("p", null, aside(sentence(concern.action))),
    next && h("p", null, aside("Next: "), h("code", null, next)),
    concern.fix && fixLine(concern.fix));
}

/** @param {View} view @param {Concern[]} concerns @param {number} [unlisted] */
export function concernsCard(view, concerns, unlisted = 0) {
  const [shown, more] = firstOf(view, "concerns", concerns, 5);
  return concerns.length > 0 && card("concerns", "Needs a person", h("ul", null, shown.map(concernItem)), more,
    unlisted > 0 && !more && h("p", null, aside(`${unlisted} more alerts stand; each shows on its job's page.`)));
}
