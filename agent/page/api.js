// Asking the service. Every address is relative, so that the page works behind a path prefix.

import { followClock } from "./format.js";

const PATIENCE_MS = 8000;

/** The service itself said no. Any other error means that it was not reached. */
export class Refusal extends Error {
  /** @param {number} status @param {string} why */
  constructor(status, why) {
    super(why);
    this.status = status;
  }
}

/** @param {string} path @param {Record<string, string>} [headers] */
function ask(path, headers) {
  const timeout = new AbortController();
  setTimeout(() => timeout.abort(), PATIENCE_MS);
  return fetch(path, { headers, signal: timeout.signal });
}

/** @param {string} route */
async function get(route) {
  const reply = await ask(`api/v1/${route}`);
  const isJson = reply.headers.get("Content-Type")?.startsWith("application/json");
  if (!isJson) throw new Error(`HTTP ${reply.status}`);
  const body = await reply.json();
  if (!reply.ok) throw new Refusal(reply.status, body.error);
  return body;
}

/**
 * For an address, with its slashes kept. A ".." would lead to another route, even if encoded.
 * @param {string} job
 */
export function encodeJob(job) {
  return job.split("/").filter((part) => part !== "..").map(encodeURIComponent).join("/");
}

/** @returns {Promise<Reading>} */
export async function readFleet() {
  /** @type {Fleet} */
  const fleet = await get("status");
  followClock(fleet.time);
  return { service: fleet, jobs: fleet.jobs };
}

/** @param {string} job @returns {Promise<Reading>} */
export async function readJob(job) {
  const [service, found] = await Promise.all([
    get("service"),
    get(`jobs/${encodeJob(job)}`).catch((error) => {
      if (error instanceof Refusal) return error;
      throw error;
    }),
  ]);
  followClock(service.time);
  if (!(found instanceof Refusal)) return { service, job: found };
  // A busy service has not lost the job.
  if (found.status === 503 && service.ready) throw found;
  return { service, refusal: found.message };
}

/**
 * The page does without a journal that cannot be read.
 * @param {string} job Empty for all.
 * @returns {Promise<Pick<Reading, "log" | "logRefusal">>}
 */
export async function readLog(job) {
  try {
    return { log: await get(`log?job=${encodeJob(job)}`) };
  } catch (error) {
    return { logRefusal: error instanceof Refusal ? error.message : "there was no answer" };
  }
}

/**
 * The token is sent once, in a header, and the page keeps nothing.
 * @param {string} token
 */
export async function signIn(token) {
  if (!/^[!-~]+$/.test(token)) return false;
  const reply = await ask("login", { Authorization: `Bearer ${token}` });
  if (!reply.ok && reply.status !== 401) throw new Error(`HTTP ${reply.status}`);
  return reply.ok;
}

export function signOut() {
  return ask("logout");
}
