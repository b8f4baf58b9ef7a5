// What the page reads of the service's JSON. Times are RFC 3339, and null is unknown.

type Child = Node | string | number | null | undefined | false | Child[];
type Tone = "bad" | "warn" | "busy" | "ok" | "quiet";

interface Remark { topic: string; text: string }

interface Alert {
  key: string; reason: string; severity: string; since: string;
  job: string | null; uid: string | null; subject: string | null;
  cause: string | null; action: string | null; next: string | null;
}

interface Source {
  name: string; state: string; note: string; error: string | null;
  last_ok: string | null; failing_since: string | null;
  refused: { item: string; why: string }[];
}

interface Notice { node: string; class: string; cause: string; deadline: string | null; pod?: string }

interface Cap { used: number | null; cap: number }
interface Budget {
  policy: string | null; unpriced_gpus: number; uncounted_workers: number;
  per_hour?: Cap; per_day?: Cap; per_month?: Cap; gpus?: Cap;
}

interface Service {
  version: string; mode: string; ready: boolean; standby: boolean; blind: string | null;
  time: string; started: string; needs_token: boolean; currency?: string | null;
  sources: Source[]; budgets?: Budget[]; remarks?: Remark[];
  alerts?: { standing: Alert[]; standing_count: number };
  preemption?: { incidents: Notice[] };
}

interface Fleet extends Service { jobs: JobRow[] }

interface Step { type: string; state: string; to: number; alternative: boolean }

interface JobRow {
  job: string; uid: string; kind: string; namespace: string | null; name: string; policy: string;
  size: number; running: number; missing: number; min: number; max: number; initial?: number;
  action: string; wish: number; target: number; reason: string; message: string; until: string | null;
  fix: string | null; warnings: string[];
  last_change: { time: string; reason?: string; from?: number; to?: number } | null;
  figures: {
    cost: number | null; gpu_util: number | null; done: number | null; eta_seconds: number | null;
    rate: number | null;
  };
  doomed?: { workers: number; deadline: string | null; nodes: string[] };
  change?: { reason: string; from: number; to: number; setback: string | null; steps: Step[] };
  rollout?: { from: number; to: number };
  price?: { on_demand_workers: number } | null;
  gpu?: { gpus: number };
  plan?: { deadline: string | null; work?: number; work_done?: number };
}

interface Rule {
  name: string; when: string | null; until: string | null; for: string; scale: string;
  place?: string | null; state: string; active_at: string | null; wins: boolean; facts: string[];
}

interface Fact { value: number | null; as_of: string | null; note: string | null }

interface CurvePoint { size: number; rate: number; error?: number; measured: boolean; efficiency?: number }
interface Profile {
  unit: string; curves: { gpu_type: string; points: CurvePoint[] }[];
  efficient_size?: number;
}

interface Job extends JobRow {
  time: string; dry_run: boolean;
  rules: Rule[]; facts: Record<string, Fact>;
  groups: { name: string; size: number; running: number }[];
  remarks?: Remark[]; notices?: Notice[]; alerts?: Alert[]; profile?: Profile;
  migration?: { way?: string; lacks_room_for?: number };
}

interface LogEntry {
  time: string; type: string; reason: string; job: string | null; message: string;
  dry_run: boolean; uid?: string; from?: number; to?: number; by_restart?: boolean; outcome?: string;
}

/** Something that needs a person. */
interface Concern {
  key: string; tone: Tone; reason: string; job?: string | null; uid?: string | null; subject?: string | null;
  text: string; action?: string | null; fix?: string | null; next?: string | null; since?: string | null;
}

/** What the reader has chosen. The first three are kept in the address. */
interface View {
  job: string; filter: string; sort: string;
  /** How many items each list shows, where the reader has asked for more. */
  shown: Record<string, number>;
}

/** What has been read for one view. */
interface Reading {
  service: Service; jobs?: JobRow[]; job?: Job; refusal?: string;
  log?: LogEntry[]; logRefusal?: string;
}
