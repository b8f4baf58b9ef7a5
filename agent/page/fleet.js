// The page of all jobs.

import { concernsCard, fleetConcerns } from "./concerns.js";
import { h } from "./dom.js";
import { count, money, number, percent } from "./format.js";
import { jobsCard } from "./job_table.js";
import { aside, bar, card, chip, firstOf, jobLink, noticeItem, remarkList, tile, when } from "./parts.js";
import { recentCard } from "./timeline.js";

// Other cards say these.
const SHOWN_ELSEWHERE = new Set(["alerts", "budget", "notice"]);

/** @param {JobRow[]} jobs @param {(job: JobRow) => number | null} of */
function sum(jobs, of) {
  return jobs.reduce((total, job) => total + (of(job) || 0), 0);
}

/**
 * It never says that all is well while the service is blind or a worker is missing.
 * @param {Service} service @param {JobRow[]} jobs @param {Concern[]} concerns @returns {[Tone, string]}
 */
function headline(service, jobs, concerns) {
  const doomed = jobs.filter((job) => job.doomed).length;
  const missing = sum(jobs, (job) => job.missing);
  if (concerns.length) return [concerns[0].tone, `${count(concerns.length, "thing needs", "things need")} a person`];
  if (!service.ready) return ["quiet", "Reading the cluster"];
  if (service.blind) return ["warn", "The view of the cluster is not current"];
  if (doomed) return ["busy", `${count(doomed, "job has", "jobs have")} a reclaim notice`];
  if (missing) return ["busy", `${count(missing, "worker is", "workers are")} not running`];
  return jobs.length ? ["ok", "Nothing needs a person"] : ["quiet", "No jobs yet"];
}

/** @param {Service} service @param {JobRow[]} jobs */
function totals(service, jobs) {
  const working = jobs.filter((job) => job.running);
  const priced = jobs.filter((job) => job.figures.cost !== null);
  const unpriced = working.filter((job) => job.figures.cost === null).length;
  const read = jobs.filter((job) => job.figures.gpu_util !== null && job.gpu);
  const gpus = sum(read, (job) => job.gpu?.gpus || 0);
  const cost = sum(priced, (job) => job.figures.cost);
  const missing = sum(jobs, (job) => job.missing);
  return h("dl.tiles", { "data-key": "totals" },
    tile("Jobs", number(jobs.length), `${number(working.length)} running`),
    tile("Workers", number(sum(jobs, (job) => job.running)), missing ? `${number(missing)} more wanted` : "none missing"),
    tile("Cost an hour", unpriced && !cost ? null : `${unpriced ? "≥ " : ""}${money(cost)} ${service.currency || ""}`,
      unpriced ? `${count(unpriced, "job has", "jobs have")} no price` : `${money(cost * 24)} a day`),
    tile("GPU usage", gpus ? percent(sum(read, (job) => (job.figures.gpu_util || 0) * (job.gpu?.gpus || 0)) / gpus / 100) : null,
      gpus > 0 && `over ${count(gpus, "GPU")}`));
}

/** @param {View} view @param {Service} service @param {JobRow[]} jobs */
function noticesCard(view, service, jobs) {
  const doomed = jobs.filter((job) => job.doomed);
  /** @param {Notice} notice */
  const due = (notice) => (notice.deadline ? Date.parse(notice.deadline) : Number.MAX_SAFE_INTEGER);
  // The service's remarks sum up mere hints by pool.
  const notices = (service.preemption?.incidents || []).filter((notice) => notice.class !== "risk")
    .sort((a, b) => due(a) - due(b));
  const [shown, more] = firstOf(view, "notices", notices, 5);
  return notices.length > 0 && card("notices", "Reclaim notices", h("ul", null, shown.map((notice) => {
    const hit = doomed.filter((job) => job.doomed?.nodes.includes(notice.node));
    return noticeItem(notice, h("bdi", null, notice.node), hit.length > 0 && [
      "Workers of ", hit.slice(0, 4).map((job, i) => [i > 0 && ", ", jobLink(job.job)]),
      hit.length > 4 && ` and ${hit.length - 4} more`]);
  })), more);
}

/** @param {Budget} budget @param {string} currency */
function budgetItem(budget, currency) {
  /** @type {[Cap | undefined, string][]} */
  const caps = [[budget.per_hour, "an hour"], [budget.per_day, "today"], [budget.per_month, "this month"], [budget.gpus, "GPUs"]];
  return h("li", null, h("strong", null, budget.policy ?? "All jobs"), caps.map(([cap, unit]) => {
    if (!cap) return null;
    const [amount, label] = unit === "GPUs" ? [number, unit] : [money, `${currency} ${unit}`];
    const isFloor = (unit === "GPUs" ? budget.uncounted_workers : budget.unpriced_gpus) > 0;
    const share = cap.used === null ? 0 : cap.cap ? cap.used / cap.cap : 1;
    return h("p", null,
      cap.used === null ? "An unknown part" : `${isFloor ? "At least " : ""}${amount(cap.used)}`,
      aside(` of ${amount(cap.cap)} ${label}`), bar(share, share >= 1 ? "bad" : share >= 0.8 ? "warn" : "busy"));
  }));
}

/** @param {View} view @param {Service} service */
function budgetsCard(view, service) {
  const [shown, more] = firstOf(view, "budgets", service.budgets || [], 6);
  return shown.length > 0 && card("budgets", "Budgets",
    h("ul", null, shown.map((budget) => budgetItem(budget, service.currency || ""))), more);
}

/** @param {Source} source */
function sourceItem(source) {
  const failing = source.state === "failing";
  return h("li", { "data-key": source.name },
    h("p.about", null, h("strong", null, source.name),
      aside(failing ? ["last worked: ", source.last_ok ? when(source.last_ok) : "never"] : source.note),
      chip(failing ? "bad" : source.state === "ok" ? "ok" : "quiet", source.state)),
    source.refused.slice(0, 3).map(({ item, why }) => h("p", null, aside("Set aside ", h("bdi", null, item), `: ${why}`))),
    source.refused.length > 3 && h("p", null, aside(`and ${source.refused.length - 3} more`)));
}

/** @param {View} view @param {Service} service */
function sourcesCard(view, service) {
  const failingFirst = [...service.sources].sort((a, b) => Number(b.state === "failing") - Number(a.state === "failing"));
  const [shown, more] = firstOf(view, "sources", failingFirst, 10);
  return card("sources", "Sources", h("ul", null, shown.map(sourceItem)), more);
}

/** @param {View} view @param {Service} service */
function notesCard(view, service) {
  const remarks = (service.remarks || []).filter(({ topic }) => !SHOWN_ELSEWHERE.has(topic));
  const [shown, more] = firstOf(view, "notes", remarks, 10);
  return remarks.length > 0 && card("notes", "Notes", remarkList(shown), more);
}

/** @param {Service} service */
function noJobsCard(service) {
  return card("jobs", "Jobs", h("p", null,
    !service.ready || service.blind ? "None can be listed until the cluster has been read." : [
      "No job matches a policy's selector. Give a job the labels that a policy selects, and it appears here. ",
      h("code", null, "gputide doctor"), " checks the setup."]));
}

/** @param {View} view @param {Reading} reading */
export function fleetPage(view, reading) {
  const { service, jobs = [] } = reading;
  const concerns = fleetConcerns(service, jobs);
  const [tone, text] = headline(service, jobs, concerns);
  const unlisted = (service.alerts?.standing_count || 0) - (service.alerts?.standing.length || 0);
  return {
    title: concerns.length ? `(${concerns.length}) gputide` : "gputide",
    content: [
      h("div", { role: "status" }, h(`h1.headline.${tone}`, { tabindex: -1 }, text)),
      concernsCard(view, concerns, unlisted),
      noticesCard(view, service, jobs),
      jobs.length > 0 && totals(service, jobs),
      jobs.length ? jobsCard(view, service, jobs, concerns) : noJobsCard(service),
      h("div.halves", { "data-key": "halves" },
        h("div", null, recentCard(view, reading)),
        h("div", null, budgetsCard(view, service), sourcesCard(view, service), notesCard(view, service))),
    ],
  };
}
