// The page of one job.

import { encodeJob } from "./api.js";
import { concernsCard, fixLine, jobConcerns, toneOf, verdict } from "./concerns.js";
import { curveCard } from "./curve.js";
import { h } from "./dom.js";
import { count, duration, money, number, percent, speed } from "./format.js";
import { bounds, shareDone, timeLeft } from "./job_table.js";
import {
  aside, at, card, cell, chip, firstOf, heading, jobPath, noticeItem, remarkList, row, sentence, table, tile, unknown, when,
} from "./parts.js";
import { stepsCard } from "./steps.js";
import { timelineCard } from "./timeline.js";

// Other cards say these.
const SHOWN_ELSEWHERE = new Set(["curve", "doomed", "draining", "notice"]);
const IN_SECONDS = new Set(["job.age", "job.eta", "job.restart_cost"]);

/** @param {string} name @param {Fact | undefined} fact */
function factValue(name, fact) {
  if (!fact || fact.value === null) return unknown();
  return IN_SECONDS.has(name) ? duration(fact.value) : number(fact.value);
}

/** @param {Job} job @param {Service} service */
function figures(job, service) {
  const { cost, gpu_util: usage, rate } = job.figures;
  const done = shareDone(job);
  const pace = rate !== null && speed(rate, job.profile?.unit);
  return h("dl.tiles", { "data-key": "figures" },
    tile("Workers", `${number(job.running)} of ${number(job.size)}`,
      [`allowed ${bounds(job)}`, job.initial !== undefined && job.initial !== job.size && `; its owner set ${job.initial}`]),
    tile("Cost an hour", cost === null ? null : `${money(cost)} ${service.currency || ""}`,
      cost !== null && job.running > 0 && `${money(cost * 24)} a day`),
    tile("GPU usage", usage === null ? null : percent(usage / 100), usage !== null && job.gpu && `over ${count(job.gpu.gpus, "GPU")}`),
    tile("Progress", done === null ? pace || null : percent(done),
      done !== null && [[timeLeft(job), pace].filter(Boolean).join(", "),
        job.plan?.deadline && [(timeLeft(job) || pace) && "; ", "due ", at(job.plan.deadline)]]));
}

/** @param {View} view @param {Job} job */
function noticesCard(view, job) {
  const [shown, more] = firstOf(view, "notices", (job.notices || []).filter((notice) => notice.class !== "risk"), 5);
  return shown.length > 0 && card("notices", "Reclaim notices", h("ul", null, shown.map((notice) =>
    noticeItem(notice, [h("bdi", null, notice.pod), " on ", h("bdi", null, notice.node)]))), more);
}

/** @param {Rule} rule @param {Job} job */
function ruleRow(rule, job) {
  const state = rule.wins ? chip("ok", "wins")
    : chip(rule.state === "unknown" ? "warn" : rule.state === "counting" ? "busy" : "quiet", rule.state);
  return row(rule.name, [h("bdi", null, rule.name), " ", state, rule.active_at && h("p", null, aside("active ", when(rule.active_at)))],
    cell("When", rule.when ? h("code", null, rule.when) : "always", rule.for !== "0s" && aside(` for ${rule.for}`),
      rule.until && h("p", null, aside("until "), h("code", null, rule.until))),
    cell("Now", rule.facts.map((name) => h("p", null, h("code", null, name), " = ", h("strong", null, factValue(name, job.facts[name]))))),
    cell("Asks for", rule.scale && h("code", null, rule.scale), rule.place && h("p", null, h("code", null, rule.place))));
}

/** @param {Job} job */
function rulesCard(job) {
  return card("rules", "Rules", job.rules.length === 0 ? h("p", null, aside("The policy has no rules.")) :
    table("rules", ["Rule", "When", "Now", "Asks for"].map(heading), job.rules.map((rule) => ruleRow(rule, job))));
}

/** @param {View} view @param {Job} job */
function detailsCard(view, job) {
  const groups = job.groups.length < 2 ? [] : job.groups.map((group) => (
    { topic: "group", text: `${group.name}: ${group.running} of ${group.size} running` }));
  const remarks = [...groups, ...(job.remarks || []).filter(({ topic }) => !SHOWN_ELSEWHERE.has(topic))];
  const [shown, more] = firstOf(view, "details", remarks, 15);
  return remarks.length > 0 && card("details", "Details", remarkList(shown), more);
}

/**
 * The known come first.
 * @param {View} view
 * @param {Job} job
 */
function factsCard(view, job) {
  const facts = Object.entries(job.facts).sort(([, a], [, b]) => Number(a.value === null) - Number(b.value === null));
  const [shown, more] = firstOf(view, "facts", facts, 10);
  return card("facts", "Facts", table("facts", ["Fact", "Value", "Note"].map(heading), shown.map(([name, fact]) =>
    row(name, h("code", null, name), cell("", factValue(name, fact)),
      cell("", aside(fact.note || (fact.as_of && ["read ", when(fact.as_of)])))))), more);
}

/** @param {View} view @param {Reading} reading */
export function jobPage(view, reading) {
  const { job, service } = reading;
  const back = h("nav", { "aria-label": "Breadcrumb" }, h("a", { href: "./", "data-inside": true }, "← All jobs"));
  // An alert's link may outlive its job, and the journal still tells what became of it.
  if (!job) return {
    title: `${view.job} · gputide`,
    content: [back, h("h1", { tabindex: -1 }, jobPath(view.job)),
      card("verdict", "Not among the managed jobs", h("p", null, sentence(reading.refusal || ""))),
      Boolean(reading.log?.length) && timelineCard(view, reading)],
  };
  return {
    title: `${job.name} · gputide`,
    content: [
      back,
      h("h1", { tabindex: -1 }, h("bdi", null, job.name)),
      h("p.subtitle", null, job.kind, job.namespace && [" in ", h("bdi", null, job.namespace)], `, under the policy ${job.policy} · `,
        h("a", { href: `report?job=${encodeJob(job.job)}` }, "Its cost report")),
      concernsCard(view, jobConcerns(job)),
      card("verdict", "Now", h("p.verdict", null, chip(toneOf(job), job.reason), " ", verdict(job, job.dry_run)),
        job.fix && fixLine(job.fix),
        job.warnings.map((warning) => h("p.warning", null, sentence(warning)))),
      noticesCard(view, job),
      stepsCard(job),
      figures(job, service),
      rulesCard(job),
      h("div.halves", { "data-key": "halves" },
        h("div", null, timelineCard(view, reading)),
        h("div", null, curveCard(job), detailsCard(view, job), factsCard(view, job))),
    ],
  };
}
