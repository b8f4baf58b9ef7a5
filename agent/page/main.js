// The page's state and its events. Each second the whole page is built afresh from that state.

import { Refusal, encodeJob, readFleet, readJob, readLog, signIn, signOut } from "./api.js";
import { h, printable, show } from "./dom.js";
import { fleetPage } from "./fleet.js";
import { clock, duration, now } from "./format.js";
import { jobPage } from "./job.js";
import { aside, chip, sentence, when } from "./parts.js";

const POLL_MS = 2000;
// A large fleet is asked for less often: the service would only give the same snapshot again.
const POLL_MS_PER_JOB = 1;
const HIDDEN_POLL_MS = 30000;
const RETRY_MS = 1000;
// One quick failure is no news, as a reload closes the port for a moment.
const FAILURES_UNTIL_LOST = 2;

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

let view = viewOfAddress();
/** @type {Reading | null} */
let reading = null;
let readAt = 0;
let failures = 0;
let lastFailure = "";
let needsToken = false;
let signInProblem = "";
let round = 0;
let timer = 0;
const logsAskedFor = new Set();

/** @returns {View} */
function viewOfAddress() {
  const query = new URLSearchParams(location.search);
  return { job: query.get("job") || "", filter: query.get("filter") || "", sort: query.get("sort") || "", shown: {} };
}

function keepInAddress() {
  const query = Object.entries({ filter: view.filter, sort: view.sort }).filter(([, value]) => value);
  history.replaceState(null, "", query.length ? `?${new URLSearchParams(query)}` : "./");
}

function isLost() {
  return failures >= FAILURES_UNTIL_LOST;
}

/** @param {Service} service */
function modeChip(service) {
  if (service.mode === "dry-run") return chip("busy", ["Dry run", h("span.if-wide", null, ": nothing is changed")]);
  return service.standby ? chip("warn", ["Standby", h("span.if-wide", null, ": not in charge")]) : chip("quiet", "Enforcing");
}

function header() {
  const service = reading?.service;
  return h("header", null,
    h("a.brand", { href: "./", "data-inside": true }, h("img", { src: "page/icon.svg", alt: true, width: 24, height: 24 }), "gputide"),
    service && modeChip(service),
    h("nav", { "aria-label": "Site" },
      service && h(`span.pulse.${isLost() ? "bad" : "ok"}`, null, isLost() ? "Offline" : "Live"),
      service && h("a", { href: "report" }, "Report")));
}

function banner() {
  const blind = reading?.service.blind;
  return h("div", { id: "banner", role: "alert" }, isLost()
    ? h("p.banner.bad", null, h("strong", null, "The page has lost the service"), ` (${lastFailure}). `,
      reading && `What you see is from ${clock(readAt)}. `, "Jobs keep running without it. Trying again.")
    : blind && h("p.banner.warn", null, h("strong", null, "Jobs may be missing or out of date. "), sentence(blind)));
}

function signInPage() {
  return {
    title: "Sign in · gputide",
    content: h("form.card", { id: "sign-in" },
      h("h1", null, "Sign in"),
      h("label", { for: "token" }, "Token"),
      h("input", { id: "token", type: "password", autocomplete: "current-password", required: true, "aria-describedby": "hint" }),
      h("p", { id: "hint" }, aside("It is in the file that ", h("code", null, "web.token_file"), " names.")),
      h("p.problem", { role: "alert" }, signInProblem),
      h("button", { type: "submit" }, "Sign in")),
  };
}

/** @param {Service} service */
function footer(service) {
  const age = (now() - Date.parse(service.time)) / 1000;
  return h("footer", null,
    h("p", null, `gputide ${service.version}, started `, when(service.started), ". Read-only. ",
      age >= 10 && `These figures are ${duration(age)} old. `,
      h("a", { href: view.job ? `api/v1/jobs/${encodeJob(view.job)}` : "api/v1/status" }, "JSON")),
    service.needs_token && h("button", { type: "button", id: "sign-out" }, "Sign out"));
}

function render() {
  const page = needsToken ? signInPage()
    : reading ? (view.job ? jobPage : fleetPage)(view, reading)
      : { title: "gputide", content: !isLost() && h("p.loading", null, "Loading…") };
  document.title = printable(isLost() ? `Offline · ${page.title}` : page.title);
  show(root, header(), banner(),
    h(isLost() ? "main.stale" : "main", { "data-key": `${needsToken} ${view.job}` }, page.content),
    reading && footer(reading.service));
}

/** @param {unknown} error */
function noteFailure(error) {
  if (error instanceof Refusal && error.status === 401) {
    needsToken = true;
    reading = null;
    failures = 0;
    return;
  }
  failures += error instanceof DOMException && error.name === "AbortError" ? FAILURES_UNTIL_LOST : 1;
  const isAnswer = error instanceof Refusal || (error instanceof Error && error.message.startsWith("HTTP"));
  lastFailure = isAnswer ? error.message : "no answer";
}

/** The log follows the rest, so that a slow disk does not hold up the page. */
async function refreshLog() {
  const { job } = view;
  if (logsAskedFor.has(job)) return;
  logsAskedFor.add(job);
  const found = await readLog(reading?.job?.job || job);
  logsAskedFor.delete(job);
  if (!reading || view.job !== job) return;
  Object.assign(reading, { logRefusal: undefined }, found);
  render();
}

async function refresh() {
  const mine = ++round;
  clearTimeout(timer);
  try {
    const fresh = await (view.job ? readJob(view.job) : readFleet());
    if (mine !== round) return;
    reading = { log: reading?.log, logRefusal: reading?.logRefusal, ...fresh };
    readAt = Date.parse(fresh.service.time);
    failures = 0;
    needsToken = false;
    refreshLog();
  } catch (error) {
    if (mine !== round) return;
    noteFailure(error);
  }
  const usual = POLL_MS + POLL_MS_PER_JOB * (reading?.jobs?.length || 0);
  if (!needsToken) timer = setTimeout(refresh, document.hidden ? HIDDEN_POLL_MS : failures ? RETRY_MS : usual);
  render();
  if (needsToken) document.getElementById("token")?.focus();
}

async function followAddress() {
  const before = view;
  view = viewOfAddress();
  if (view.job !== before.job) reading = null;
  render();
  const filter = document.getElementById("filter");
  if (filter instanceof HTMLInputElement) filter.value = view.filter;
  await refresh();
  root.querySelector("h1")?.focus({ preventScroll: true });
}

/** @param {string} token */
async function submitToken(token) {
  try {
    signInProblem = await signIn(token.trim()) ? "" : "That is not the token.";
  } catch {
    signInProblem = "The service did not answer. Try again.";
  }
  if (!signInProblem) await refresh();
  if (!signInProblem && needsToken) signInProblem = "The token is right, but the browser did not keep the cookie. Allow cookies for this site.";
  render();
}

root.addEventListener("click", (event) => {
  const target = event.target instanceof Element && event.target.closest("a[data-inside], button");
  if (target instanceof HTMLAnchorElement && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    history.pushState(null, "", target.href);
    scrollTo(0, 0);
    followAddress();
  } else if (target instanceof HTMLButtonElement) {
    const { more, count, sort } = target.dataset;
    if (more) view.shown[more] = Number(count);
    if (sort !== undefined) {
      view.sort = sort;
      keepInAddress();
    }
    if (target.id === "sign-out") signOut().then(refresh, refresh);
    render();
  }
});

root.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement) || target.id !== "filter") return;
  view.filter = target.value;
  render();
  keepInAddress();
});

root.addEventListener("submit", (event) => {
  event.preventDefault();
  submitToken(/** @type {HTMLInputElement} */ (document.getElementById("token")).value);
});

addEventListener("popstate", followAddress);
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) refresh();
});
setInterval(() => {
  if (!document.hidden) render();
}, 1000);

root.replaceChildren();
render();
refresh();
