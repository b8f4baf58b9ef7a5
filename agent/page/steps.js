// The steps of a migration, or of any other change that is under way.

import { h } from "./dom.js";
import { count, secondsUntil } from "./format.js";
import { aside, card, sentence, when } from "./parts.js";

/** @typedef {{state: string, text: string, note?: Child}} Stage */

const ANSWERS_NOTICE = new Set(["migrate", "reclaim", "reclaim-replace"]);
const NOTICE = { state: "done", text: "Notice received" };
const STOP = "Stop all workers together";
const WAIT = "Let them save and exit";
const RUN = "Train again";

/** @param {Step} step */
function stepText(step) {
  /** @type {Record<string, string>} */
  const texts = {
    reserve: "Reserve its nodes",
    stop: STOP,
    wait: WAIT,
    start: `Start ${count(step.to, "worker")}${step.alternative ? ", as it was" : ""}`,
    resize: `Resize to ${step.to}`,
    floor: `Set its floor to ${step.to}`,
    renew: "Ask for its floor again",
    evict: "Evict the doomed workers",
    drain: "Have Ray drain the workers that go",
  };
  return texts[step.type] || step.type;
}

/** @param {Job} job @returns {Stage[]} */
function whileWaiting(job) {
  const lacking = job.migration?.lacks_room_for;
  const rest = job.migration?.way === "lighter" ? ["Stop only the doomed workers"] : [STOP, WAIT, "Start off the doomed nodes"];
  return [NOTICE,
    { state: "current", text: lacking ? `Train on until there is room for ${lacking} more` : "Train on until it can move",
      note: job.until && secondsUntil(job.until) >= 1 && ["moves ", when(job.until), lacking ? " at the latest" : ""] },
    ...[...rest, RUN].map((text) => ({ state: "pending", text }))];
}

/**
 * A fallback is shown only once it is needed.
 * @param {NonNullable<Job["change"]>} change
 * @returns {Stage[]}
 */
function whileChanging(change) {
  const steps = change.steps.filter((step) => !step.alternative || step.state !== "pending");
  const stages = steps.map((step, i) => ({ state: steps[i + 1]?.alternative ? "failed" : step.state, text: stepText(step) }));
  const restarts = steps.some((step) => step.type === "start");
  return [...(ANSWERS_NOTICE.has(change.reason) ? [NOTICE] : []), ...stages, ...(restarts ? [{ state: "pending", text: RUN }] : [])];
}

/** @param {Job} job @param {string} reason @returns {Stage[]} */
function whileStarting(job, reason) {
  const done = reason.endsWith("migrate") ? [STOP, WAIT, `Start ${count(job.size, "worker")}`] : [`Resize to ${job.size}`];
  return [...(ANSWERS_NOTICE.has(reason) ? [NOTICE] : []), ...done.map((text) => ({ state: "done", text })),
    { state: "current", text: "Wait for its workers", note: `${job.running} of ${job.size} running` }];
}

/** @param {Stage} stage */
function stageItem({ state, text, note }) {
  return h(`li.${state}`, { "aria-current": state === "current" && "step" },
    h("span", null, text, h("span.unseen", null, ` (${state})`)), note && aside(note));
}

/** @param {Job} job */
export function stepsCard(job) {
  const waits = job.reason === "awaiting-room";
  const reason = job.change?.reason || (waits ? "migrate" : job.last_change?.reason) || "";
  const stages = job.change ? whileChanging(job.change) : waits ? whileWaiting(job) : job.rollout && whileStarting(job, reason);
  const title = reason.endsWith("migrate") ? "Migration" : "Change under way";
  return stages && card("steps", job.dry_run ? `${title}, were this no dry run` : title,
    h("ol.steps", null, stages.map(stageItem)), job.change?.setback && h("p.warning", null, sentence(job.change.setback)));
}
