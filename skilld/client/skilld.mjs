/**
 * The JavaScript client of skilld, for Node 20 and Bun. `docs/client.md` shows its use.
 *
 * It is the twin of the Python `client.turn()`, and one file so that a plugin can carry a copy.
 * Hosts block a tool when a hook throws, so nothing here throws or rejects. Only a request that
 * the caller is waiting for keeps the process alive.
 */

import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import process from "node:process";

/** @typedef {Record<string, any>} Json */
/** @typedef {"ok" | "error" | "cancelled"} Outcome */

/**
 * What to do about one call. `docs/protocol.md` describes each verdict.
 * @typedef {object} Decision
 * @property {"go" | "wait" | "refuse" | "wrap_up" | "stop"} verdict
 * @property {string} reason
 * @property {string} message
 * @property {string} marker For a person.
 * @property {string} text For the model.
 * @property {string | null} budgetField
 * @property {string[]} cycle
 */

/**
 * How long an ask waits. One that gives up answers `wait`, whose `text` refuses the call for now.
 * @typedef {object} Patience
 * @property {boolean | ((wait: Decision) => boolean | Promise<boolean>)} [wait] Whether to wait on.
 * @property {AbortSignal} [signal]
 * @property {number} [maxWaitMs]
 * @property {string} [key] The same key asks for the same call again.
 */

/**
 * @typedef {object} Place
 * @property {string} [id] By default a random one.
 * @property {string} [lane]
 * @property {string} [host]
 * @property {string} [profile]
 * @property {"interactive" | "cron" | "background"} [origin]
 * @property {string} [job]
 * @property {string} [conversation]
 * @property {string} [workdir]
 * @property {string} [carriedSkill]
 * @property {boolean} [detached]
 * @property {boolean} [fork]
 * @property {Turn} [parent] The turn whose subagent this one is.
 */

/**
 * The parameters of `charge`.
 * @typedef {object} Charge
 * @property {number} [tokens]
 * @property {string} [model]
 * @property {string} [askedModel] The name that was asked for, if another model served the call.
 * @property {string} [provider]
 * @property {number} [costUsd]
 * @property {number} [hostCostUsd]
 * @property {number} [contextTokens]
 * @property {boolean} [subscription]
 * @property {boolean} [estimated]
 * @property {number} [retryAfterMs]
 * @property {string} [key] Usage that is reported twice under one key counts once.
 * @property {string} [asked] For usage that comes after a later `beforeModel`: its own one's key.
 */

/**
 * @typedef {object} Settings
 * @property {string} [socket]
 * @property {string} [state]
 * @property {number} [timeoutMs] How long the daemon may be silent.
 * @property {boolean} [failClosed]
 * @property {(message: string) => unknown} [warn]
 */

// The Python client gives the reason for each of these.
const PROTOCOL = 1;
const DEFAULT_PATIENCE_MS = 200;
const REST_MS = 2000;
const RESTART_MS = 10_000;
const RETRY_MS = 100;
const HOLD_MS = 250;
const MAX_RENEW_MS = 5000;
const OWED_MS = 600_000;
const ATTEMPTS = 3;
const MAX_REQUEST_BYTES = 1 << 20;
const MAX_UNSPOOLED_REPORTS = 50;
const MAX_REPORTS = 500;
const MAX_NAME_CHARS = 512;
const MAX_PATH_CHARS = 4096;
const MAX_COUNT = 1e12;
const MAX_ANCESTORS = 16;
const MAX_NOTES = 16;
const MAX_COMMAND_CHARS = 4096;
const MAX_PROCESS_ANCESTORS = 64;
const KEEP_SHELL_CALL_MS = 86_400_000;
const ORIGINS = ["interactive", "cron", "background"];
const UNKNOWN_METHOD = -32601;
const TURNED_AWAY = -32002;
// Patience is counted in ticks, because a blocked event loop is not a silent daemon.
const TICK_MS = 20;

/** Whether the user has set SKILLD_DISABLE, so that a plugin should do nothing. */
export function isSwitchedOff() {
  return isSet("SKILLD_DISABLE");
}

/** Governs the turns of one process. Nothing is opened until the first request. */
export class Client {
  #link;

  /** @param {Settings} [settings] */
  constructor(settings) {
    this.#link = new Link(settings ?? {});
  }

  /**
   * One turn of an agent. With no parent, it is a child of the run or shell call that it is in.
   * @param {Place} [place]
   */
  turn(place) {
    return new Turn(this.#link, place ?? {});
  }

  /**
   * Any request of the protocol, with its parameters as they are on the wire.
   * @param {string} method
   * @param {Json} [params]
   * @returns {Promise<any>} The result, or null after a warning.
   */
  async call(method, params) {
    const link = this.#link;
    try {
      link.checkNotResting();
      return await link.request(method, params ?? {});
    } catch (error) {
      if (error instanceof Unavailable) link.failed(error);
      else link.complain(`the daemon refused \`${method}\`: ${messageOf(error)}`);
      return null;
    }
  }

  /** Spool what is unsent, and let go of the daemon. A later request connects again. */
  close() {
    this.#link.close();
  }
}

/** Asks before each call, and is told after it. Asks may overlap. */
export class Turn {
  #link;
  /** @type {Json} The statement that every request repeats. */
  #stated;
  /** @type {Json[]} What has happened, until the daemon acknowledges it. */
  #reports = [];
  /** @type {WeakSet<Json>} */
  #spooled = new WeakSet();
  /** @type {Json} */
  #answer = {};
  /** @type {Json | null} An outage does not lift it. */
  #stop = null;
  /** @type {string[]} */
  #notes = [];
  /** @type {string[]} */
  #shellCalls = [];
  /** @type {string | undefined} */
  #asked;
  #startedAt = Date.now();
  #waitingAt = 0;
  #hasEnded = false;
  /** @type {Work} */
  #work = { renew: () => this.#renew(), save: () => this.#spool(null) };

  /**
   * @param {Link} link
   * @param {Place} place
   */
  constructor(link, place) {
    const above = place.parent instanceof Turn ? place.parent.#stated : null;
    const { host, profile, workdir } = above ?? {};
    const defaults = above ? { host, profile, workdir } : surroundings(link.state);
    this.#link = link;
    this.#stated = given({
      id: newKey(),
      pid: process.pid,
      ...defaults,
      ...statementOf(place),
      parent: above && ancestry(above, MAX_ANCESTORS),
    });
  }

  /** @returns {string} */
  get id() {
    return this.#stated.id;
  }

  /** @returns {string | null} The id of the active run, once the daemon has named one. */
  get run() {
    return this.#answer.run ?? null;
  }

  /** @returns {string[]} The turn's live skills, the active one last. */
  get skills() {
    const skills = (this.#stated.skills ?? []).map((/** @type {Json} */ skill) => skill.name);
    for (const { kind, skill } of this.#reports) {
      if (kind === "done") skills.pop();
      else if (kind === "load" && skill && !skills.includes(skill)) skills.push(skill);
    }
    return skills;
  }

  /** @returns {string[]} The skills that were refused until the active one is done. */
  get deferred() {
    return [...(this.#answer.deferred ?? [])];
  }

  /** Why the turn was stopped, if it was. */
  get stop() {
    return this.#stop && decisionOf(this.#stop);
  }

  /** Whether the turn was stopped and its grace is over, so a call in flight should be cut. */
  get mustInterrupt() {
    return Boolean(this.#answer.interrupt);
  }

  /** Whether a few more calls could reach a limit, so that late usage is worth waiting for. */
  get isNearLimit() {
    return Boolean(this.#answer.near_limit);
  }

  /** @returns {Record<string, string>} Variables that make a subprocess's work this turn's child. */
  get environment() {
    const { socket, state } = this.#link;
    return given({ SKILLD_SOCKET: socket, SKILLD_STATE: state, SKILLD_RUN: this.run });
  }

  /**
   * Answers `go`, `stop`, or once in a stopped turn, `wrap_up`.
   * @param {{model?: string, provider?: string, contextTokens?: number, reserve?: number}
   *   & Patience} [call]
   * @returns {Promise<Decision>}
   */
  async beforeModel(call) {
    const params = {
      key: fitted(call?.key) ?? newKey(),
      model: fitted(call?.model),
      provider: fitted(call?.provider),
      context_tokens: count(call?.contextTokens),
      reserve: count(call?.reserve),
    };
    const decision = (await this.#decide("turn.model", params, call ?? {})) ?? go();
    if (decision.verdict === "go" || decision.verdict === "wrap_up") this.#asked = params.key;
    if (decision.verdict === "go") decision.text = this.takeNotes();
    return decision;
  }

  /**
   * Answers `go` or `stop`, and for a load also `refuse`. Without `tool`, counts no call.
   * @param {string | null} tool
   * @param {{load?: string, loadPath?: string} & Patience} [call]
   * @returns {Promise<Decision>}
   */
  async beforeTool(tool, call) {
    const key = fitted(call?.key) ?? newKey();
    const [name, load] = [fitted(tool), fitted(call?.load)];
    const file = fitted(call?.loadPath, MAX_PATH_CHARS);
    const params = { key, tool: name, load, load_path: file };
    const decision = await this.#decide("turn.tool", params, call ?? {});
    if (!decision && name) this.#report("tool", { key, tool: name });
    if (!decision && (load || file)) this.#report("load", { key, skill: load, path: file });
    return decision ?? go();
  }

  /**
   * Send what is unsent. With `idle` nothing is in flight, so it may have to wait.
   * @param {{idle?: boolean, approval?: boolean} & Patience} [options]
   * @returns {Promise<Decision>}
   */
  async poll(options) {
    const idle = Boolean(options?.idle);
    const params = { key: newKey(), idle, approval: options?.approval };
    const patience = idle ? { ...options } : { wait: false };
    return (await this.#decide("turn.poll", params, patience, idle)) ?? go();
  }

  /**
   * Pass on how full a subscription's window is. A reading that is not delivered is dropped.
   * @param {string} provider
   * @param {string} window Such as `5h`.
   * @param {number} usedPercent
   * @param {number} resetsInMs
   */
  async quota(provider, window, usedPercent, resetsInMs) {
    const reading = {
      provider,
      window,
      used_percent: usedPercent,
      resets_in_ms: count(resetsInMs),
    };
    try {
      this.#link.checkNotResting();
      await this.#link.request("quota", reading);
    } catch {
      // The next call brings a newer one.
    }
  }

  /**
   * End the turn's runs. It may be repeated. Asking again afterwards begins another round.
   * @param {Outcome} [outcome]
   */
  async end(outcome = "ok") {
    this.afterShell();
    if (this.#hasEnded && !this.#reports.length) return;
    this.#hasEnded = true;
    const link = this.#link;
    const turn = { ...this.#stated };
    link.keep(this.#work); // Should the process exit first, this spools the reports.
    try {
      await this.#exchange("turn.end", { outcome, wall_ms: this.#ageMs() });
    } catch (error) {
      const line = this.#line(turn, outcome, this.#reports);
      this.#spool(outcome, turn);
      if (!(error instanceof Unavailable)) {
        link.complain(`the daemon refused the end of a turn: ${messageOf(error)}`);
      } else {
        link.failed(error);
        if (this.run || error.kind === "silent") link.owe(this.id, line);
      }
    }
    if (this.#hasEnded) link.forget(this.#work);
  }

  /**
   * Report a model call. It is sent with the next request, or if the turn has ended, spooled.
   * @param {unknown} [usage] The provider's own object.
   * @param {Charge} [charge]
   */
  afterModel(usage, charge) {
    const asked = fitted(charge?.asked) ?? this.#asked;
    if (asked === this.#asked) this.#asked = undefined;
    this.#reportUsage(usage, charge, { asked });
  }

  /**
   * Report a call that the host made for itself and did not ask about, as for a compaction.
   * @param {unknown} [usage]
   * @param {Charge} [charge]
   */
  afterSideCall(usage, charge) {
    this.#reportUsage(usage, charge, { side: true });
  }

  /**
   * @param {unknown} usage
   * @param {Charge | undefined} charge
   * @param {Json} call Which call it was.
   */
  #reportUsage(usage, charge, call) {
    const copy = attempt(() => JSON.parse(encode(usage)));
    this.#report("usage", {
      key: fitted(charge?.key),
      ...call,
      usage: copy?.constructor === Object ? copy : undefined,
      tokens: count(charge?.tokens),
      model: fitted(charge?.model),
      asked_model: fitted(charge?.askedModel),
      provider: fitted(charge?.provider),
      cost_usd: amount(charge?.costUsd),
      host_cost_usd: amount(charge?.hostCostUsd),
      context_tokens: count(charge?.contextTokens),
      subscription: charge?.subscription ? true : undefined,
      estimated: charge?.estimated ? true : undefined,
      retry_after_ms: count(charge?.retryAfterMs),
    });
  }

  /**
   * Report a tool's result, as hashes. A load or `skillDone` needs no report.
   * @param {string} tool
   * @param {unknown} args
   * @param {unknown} result
   * @param {{failed?: boolean, durationMs?: number, key?: string}} [call]
   */
  afterTool(tool, args, result, call) {
    const hashes = attempt(() => toolHashes(tool, args, result));
    if (!hashes) return;
    const facts = { failed: Boolean(call?.failed), duration_ms: count(call?.durationMs) };
    this.#report("result", { key: fitted(call?.key), ...hashes, ...facts });
  }

  /**
   * The prompt holds the skill's body, about `tokens` long. The next call waits for it.
   * @param {string} skill
   */
  paste(skill, tokens = 0) {
    this.#report("load", { skill: fitted(skill), pasted_tokens: count(tokens) ?? 0 });
  }

  /** @param {string} skill One whose body the model got unasked. */
  loaded(skill) {
    this.#report("load", { skill: fitted(skill) });
  }

  /** @param {string} tool One that was called unasked. */
  calledTool(tool) {
    this.#report("tool", { tool: fitted(tool) });
  }

  /**
   * The model is done with the active skill. Returns its name, if there is one.
   * @param {Outcome} [outcome]
   */
  skillDone(outcome = "ok") {
    const skill = this.#stop ? undefined : this.skills.at(-1);
    if (skill) this.#report("done", { outcome });
    return skill ?? null;
  }

  /**
   * The turn is about to wait for a command, so governed work in that becomes its child.
   * @param {string} command
   * @returns {string | undefined} A handle for `afterShell`.
   */
  beforeShell(command) {
    const { run, skills } = this;
    const file = run ? attempt(() => announce(this.#link.state, command, run, skills)) : undefined;
    if (file) this.#shellCalls.push(file);
    return file;
  }

  /** @param {string} [handle] The shell call that is over. By default, all are. */
  afterShell(handle) {
    const over = this.#shellCalls.filter((file) => !handle || file === handle);
    this.#shellCalls = this.#shellCalls.filter((file) => !over.includes(file));
    for (const file of over) attempt(() => fs.unlinkSync(file));
  }

  /** @param {Place} place What has turned out since: that the turn is `detached`, or a `fork`. */
  restate(place) {
    Object.assign(this.#stated, statementOf(place ?? {}));
  }

  /** What the model has yet to be told, or an empty string. */
  takeNotes() {
    return this.#notes.splice(0).join("\n");
  }

  /**
   * @param {string} method
   * @param {Json} params
   * @param {Patience} patience
   * @returns {Promise<Decision | null>} Null if the work goes on without the daemon's word.
   */
  async #decide(method, params, { wait = true, signal, maxWaitMs }, isPermit = true) {
    const link = this.#link;
    const deadline = performance.now() + (maxWaitMs ?? Infinity);
    const leftMs = () => (signal?.aborted ? 0 : (count(deadline - performance.now()) ?? 0));
    if (this.#hasEnded) this.#nextRound();
    link.keep(this.#work);
    for (let holdMs = wait === true ? HOLD_MS : 0; ; ) {
      let reply;
      try {
        reply = await this.#exchange(method, { ...params, wait_ms: Math.min(holdMs, leftMs()) });
        holdMs = HOLD_MS;
      } catch (error) {
        if (!(error instanceof Unavailable)) {
          link.complain(`the daemon refused a request, which went ungoverned: ${messageOf(error)}`);
          return this.stop;
        }
        if (this.#stop || !isPermit) return this.stop;
        if (!isWithin(RESTART_MS, this.#waitingAt)) {
          if (link.failClosed) return decisionOf(withoutDaemon("stop", error.message));
          link.failed(error);
          return null;
        }
        [reply, holdMs] = [withoutDaemon("wait", error.message), 0];
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
      // Even a daemon that has forgotten the stop does not lift it.
      if (this.#stop && reply.verdict !== "wrap_up") return this.stop;
      const decision = decisionOf(reply);
      if (decision.verdict !== "wait" || !leftMs() || !(await waitsOn(wait, decision))) {
        return decision;
      }
      if (this.#hasEnded) return decisionOf(withoutDaemon("stop", "The turn is over."));
    }
  }

  /**
   * @param {string} method
   * @param {Json} params
   * @returns {Promise<Json>}
   */
  async #exchange(method, params) {
    const link = this.#link;
    link.checkNotResting();
    for (let attempts = 0; attempts < ATTEMPTS; attempts++) {
      const [turn, reports] = [{ ...this.#stated, tied: true }, [...this.#reports]];
      const round = this.#stated.round;
      let reply;
      try {
        reply = await link.request(method, { turn, reports, ...params });
      } catch (error) {
        if (error instanceof Unavailable || !reports.length) throw error;
        link.complain(`the daemon refused a turn's reports: ${messageOf(error)}`);
        this.#spoolApart(reports);
        this.#drop(reports);
        continue;
      }
      if (typeof reply?.verdict !== "string") throw notSkilld();
      link.recovered();
      if (reply.verdict !== "over") {
        this.#take(reply, reports);
        return reply;
      }
      if (this.#hasEnded) return withoutDaemon("stop", "The turn is over.");
      if (round === this.#stated.round) this.#nextRound();
    }
    throw new Unavailable(`the daemon at ${link.socket} keeps dropping this turn.`);
  }

  /**
   * @param {Json} reply
   * @param {Json[]} sent
   */
  #take(reply, sent) {
    this.#waitingAt = reply.verdict === "wait" ? Date.now() : 0;
    if (reply.unheard) return;
    this.#drop(sent);
    this.#stated.skills = reply.skills ?? [];
    this.#answer = reply;
    this.#note(reply);
    if (reply.verdict === "stop") this.#stop = reply;
    if (reply.verdict === "wrap_up") this.#stop = { ...reply, verdict: "stop", text: reply.marker };
  }

  /** Leaves the skills as they are, since a later reply may have come first. */
  async #renew() {
    if (this.#hasEnded) return;
    const turn = { ...this.#stated };
    const cut = this.#reports.findIndex(({ kind }) => kind === "load" || kind === "done");
    const reports = this.#reports.slice(0, cut < 0 ? undefined : cut);
    const reply = await this.#link.request("turn.poll", { turn, reports }, true);
    if (reply.verdict === "over" && turn.round === this.#stated.round && !this.#hasEnded) {
      // A newer turn has its lane, and would be ended if this one were ever opened again.
      this.#spool(null);
      this.#link.forget(this.#work);
    }
    if (reply.unheard) return;
    this.#drop(reports);
    this.#note(reply);
    this.#answer.run ??= reply.run;
    if (reply.verdict === "stop") {
      this.#stop ??= reply;
      this.#answer.interrupt = reply.interrupt;
    }
  }

  /** @param {Json} reply */
  #note(reply) {
    this.#notes = [...this.#notes, ...(reply.notes ?? [])].slice(-MAX_NOTES);
  }

  /** @param {Json[]} reports */
  #drop(reports) {
    this.#reports = this.#reports.filter((report) => !reports.includes(report));
  }

  #nextRound() {
    this.#hasEnded = false;
    this.#stated.round = (this.#stated.round ?? 0) + 1;
  }

  #ageMs() {
    return Math.max(Date.now() - this.#startedAt, 0);
  }

  /**
   * @param {string} kind
   * @param {Json} fields
   */
  #report(kind, fields) {
    const report = { kind, key: newKey(), after_ms: this.#ageMs(), ...given(fields) };
    this.#reports.push(report);
    if (kind === "usage" && this.#hasEnded) this.#spoolApart([report]);
    else if (kind === "usage") this.#link.keep(this.#work);
    if (this.#unspooled().length >= MAX_UNSPOOLED_REPORTS) this.#spool(null);
  }

  #unspooled() {
    return this.#reports.filter((report) => !this.#spooled.has(report));
  }

  /** @param {Outcome | null} outcome Without one the reports are also kept, for the next request. */
  #spool(outcome, turn = this.#stated) {
    const news = this.#unspooled();
    for (const report of news) this.#spooled.add(report);
    this.#reports = outcome ? [] : this.#reports.slice(-MAX_REPORTS);
    if (news.length || outcome) this.#link.spool(this.#line(turn, outcome, news));
  }

  /** @param {Json[]} reports Each gets a file, so that one that cannot be read spoils no other. */
  #spoolApart(reports) {
    for (const report of reports) {
      this.#spooled.add(report);
      this.#link.spool(this.#line(this.#stated, null, [report]));
    }
  }

  /**
   * @param {Json} turn
   * @param {Outcome | null} outcome
   * @param {Json[]} reports
   */
  #line(turn, outcome, reports) {
    return { v: 1, turn, reports, outcome, t: new Date().toISOString(), wall_ms: this.#ageMs() };
  }
}

/**
 * The `arguments`, `fingerprint` and `shape` of a call, as `hashes.py` gives and explains them.
 * @param {string} tool
 * @param {unknown} args
 * @param {unknown} result
 */
export function toolHashes(tool, args, result) {
  const call = Buffer.from(flat([tool, args]));
  const whole = Buffer.concat([call, Buffer.from(`\0${flat(result)}`)]);
  const shape =
    whole.length > 2 * END_BYTES
      ? blank(whole.subarray(0, END_BYTES)).slice(0, KEPT_BYTES) +
        blank(whole.subarray(-END_BYTES)).slice(-KEPT_BYTES)
      : blank(whole);
  return {
    arguments: digest(call),
    fingerprint: digest(whole),
    shape: digest(Buffer.from(shape, "latin1")),
  };
}

const MAX_DEPTH = 100;
const END_BYTES = 128 * 1024;
const KEPT_BYTES = 16 * 1024;
const SPACE = /[ \t\r\n]+/g;
const TEMPORARY = /(\/tmp\/|\/T\/)[a-z.-]*(?:[A-Z0-9_][\w.-]*|-[a-z]{8}\b)/g;
const VARYING = new RegExp(
  "(?<![0-9a-z])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}" +
    "|tmp[.-]?\\w{6,12}|[a-z]*[0-9][0-9a-z]*|[a-f]{6,}" +
    "|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?" +
    "|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?" +
    "|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?" +
    "|(?:about |less than )?an? (?:second|minute|hour))(?![0-9a-z])",
  "gi",
);
// The flag `i` would also match \xe2 for \xc2, but no UTF-8 has \xb5 and then `s` after that.
const JOINED = new RegExp(
  " ?[-+]?#(?:[-_:.,/+ \\0]*(?:#|(?:[ap]m|[mnu]?s|\\xc2\\xb5s|[mhd]|[kmgt]i?b|b|and" +
    "|(?:(?:milli)?second|sec|minute|min|hour|hr|day|week|month|year|byte)s?)\\b))*",
  "gi",
);

/** @param {Buffer} bytes */
function blank(bytes) {
  const text = bytes.toString("latin1").replace(SPACE, " ").replace(TEMPORARY, "$1#");
  return text.replace(VARYING, "#").replace(JOINED, "#");
}

/**
 * @param {any} value
 * @param {unknown[]} within
 * @returns {string}
 */
function flat(value, within = []) {
  if (value === null || value === undefined) return "";
  if (typeof value === "number" && !Number.isSafeInteger(value)) {
    const bytes = Buffer.alloc(8);
    bytes.writeDoubleBE(value);
    return `0x${bytes.toString("hex")}`;
  }
  const isText = value instanceof Error || value instanceof Date || ArrayBuffer.isView(value);
  if (typeof value !== "object" || isText) return String(value);
  if (within.includes(value) || within.length >= MAX_DEPTH) return "";
  const inside = [...within, value];
  if (Array.isArray(value)) return value.map((item) => flat(item, inside)).join("\0");
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  return keys
    .sort()
    .map((key) => `${key}\0${flat(value[key], inside)}`)
    .join("\0");
}

/** @param {Buffer} bytes */
function digest(bytes) {
  return createHash("sha256").update(bytes).digest("hex").slice(0, 16);
}

/** The daemon is absent, frozen, full, untrusted or of another version. */
class Unavailable extends Error {
  /**
   * @param {string} message
   * @param {"absent" | "silent" | "gone" | "old"} kind
   */
  constructor(message, kind = "absent") {
    super(message);
    this.kind = kind;
  }
}

/** @typedef {{renew: () => Promise<void>, save: () => void}} Work A live turn, to its link. */

/** @type {Set<Work>} Of all clients, so that the process needs one listener. */
const liveWork = new Set();
// A host may be at Node's limit, past which it warns of a leak.
if (process.getMaxListeners()) process.setMaxListeners(process.getMaxListeners() + 1);
process.once("exit", () => liveWork.forEach((work) => work.save()));

/** What one client's turns share: settings, the connection, leases and the outage policy. */
class Link {
  /** @type {Connection | undefined} */
  #connection;
  /** @type {Set<Work>} */
  #live = new Set();
  /** @type {Map<string, {since: number, ending: Json}>} */
  #owed = new Map();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #isVisiting = false;
  #renewMs = MAX_RENEW_MS;
  #silentAt = 0;
  #isTold = false;
  #complaint = "";
  #warn;

  /** @param {Settings} settings */
  constructor({ socket, state, timeoutMs, failClosed, warn }) {
    const { SKILLD_SOCKET, SKILLD_STATE, SKILLD_PATIENCE_MS, XDG_STATE_HOME } = process.env;
    const patienceMs = Number(SKILLD_PATIENCE_MS?.trim().match(/^\d+$/)?.[0]);
    const stateHome = XDG_STATE_HOME || absolute("~/.local/state");
    this.socket = absolute(socket || SKILLD_SOCKET || `${defaultSocketFolder()}/skilld.sock`);
    this.state = absolute(state || SKILLD_STATE || `${stateHome}/skilld`);
    this.timeoutMs = timeoutMs ?? (patienceMs || DEFAULT_PATIENCE_MS);
    this.failClosed = failClosed ?? isSet("SKILLD_FAIL_CLOSED");
    this.#warn = warn ?? ((/** @type {string} */ message) => console.warn(`skilld: ${message}`));
  }

  /**
   * One request, made again if the connection that it took has ended.
   * @param {string} method
   * @param {Json} params
   * @returns {Promise<any>}
   */
  async request(method, params, isBackground = false) {
    const patienceMs = isBackground ? MAX_RENEW_MS : this.timeoutMs;
    for (let attempts = 1; ; attempts++) {
      try {
        const connection = await this.#greeted(patienceMs, isBackground);
        const limitMs = patienceMs + (params.wait_ms ?? 0);
        return await connection.within(limitMs, isBackground, method, params);
      } catch (error) {
        const isGone = error instanceof Unavailable && error.kind === "gone";
        if (!isGone || attempts === ATTEMPTS) throw error;
      }
    }
  }

  checkNotResting() {
    if (isWithin(REST_MS, this.#silentAt) && !this.failClosed) throw silent(this.socket);
  }

  /** @param {Unavailable} error Why work goes on without the daemon. */
  failed(error) {
    if (error.kind === "silent" && !isWithin(REST_MS, this.#silentAt)) this.#silentAt = Date.now();
    if (this.#isTold) return;
    this.#isTold = true;
    this.#say(`${error.message} Work goes on ungoverned, and its usage is kept for the ledger.`);
  }

  recovered() {
    this.#isTold = false;
  }

  /** @param {string} message A fault other than an outage. It is not said twice in a row. */
  complain(message) {
    if (message !== this.#complaint) this.#say((this.#complaint = message));
  }

  /** @param {Json} ending The parameters of a `turn.end`, for the daemon to collect. */
  spool(ending) {
    // Names sort by age, and in the same way as the Python client's.
    const ns = BigInt(Math.round((performance.timeOrigin + performance.now()) * 1000)) * 1000n;
    const name = path.join(this.state, "spool", `${ns}-${newKey()}`);
    try {
      create(`${name}.tmp`, `${encode(ending)}\n`);
      fs.renameSync(`${name}.tmp`, `${name}.turn`);
    } catch {
      attempt(() => fs.unlinkSync(`${name}.tmp`));
      this.complain(`usage could not be kept for the ledger: cannot write under ${this.state}.`);
    }
  }

  /** @param {Work} work */
  keep(work) {
    this.#live.add(work);
    liveWork.add(work);
    if (!this.#timer) this.#schedule();
  }

  /** @param {Work} work */
  forget(work) {
    this.#live.delete(work);
    liveWork.delete(work);
  }

  /**
   * Deliver a turn's end once the daemon is back.
   * @param {string} id
   * @param {Json} ending
   */
  owe(id, ending) {
    this.#owed.set(id, { since: Date.now(), ending });
    this.#schedule();
  }

  close() {
    for (const work of this.#live) {
      work.save();
      this.forget(work);
    }
    this.#owed.clear();
    this.#connection?.close(gone(this.socket));
  }

  /**
   * @param {number} patienceMs
   * @param {boolean} isBackground
   */
  async #greeted(patienceMs, isBackground) {
    if (!this.#connection?.isOpen) this.#connection = new Connection(this.socket);
    const connection = this.#connection;
    if (connection.isGreeted) return connection;
    const hello = await connection.within(patienceMs, isBackground, "hello", {}).catch((error) => {
      throw error instanceof Unavailable ? error : notSkilld();
    });
    if (hello?.protocol !== PROTOCOL) {
      throw new Unavailable(
        `the daemon speaks protocol ${hello?.protocol} and this client ${PROTOCOL}. ` +
          "Install one version of skilld for both, then restart the daemon.",
      );
    }
    connection.isGreeted = true;
    this.#renewMs = Math.min(MAX_RENEW_MS, ((hello.lease_seconds ?? 120) * 1000) / 3);
    this.#schedule();
    return connection;
  }

  #schedule() {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#isVisiting || !(this.#live.size || this.#owed.size)) return;
    this.#timer = setTimeout(() => this.#visit(), this.#owed.size ? RETRY_MS : this.#renewMs);
    this.#timer.unref();
  }

  async #visit() {
    this.#isVisiting = true;
    const ends = [...this.#owed].map(async ([id, owed]) => {
      try {
        await this.request("turn.end", owed.ending, true);
      } catch (error) {
        const mayPass = error instanceof Unavailable && error.kind !== "old";
        if (mayPass && isWithin(OWED_MS, owed.since)) return;
      }
      if (this.#owed.get(id) === owed) this.#owed.delete(id);
    });
    await Promise.all(ends);
    await Promise.allSettled([...this.#live].map((work) => work.renew()));
    this.#isVisiting = false;
    this.#schedule();
  }

  /** @param {string} message */
  #say(message) {
    attempt(() => Promise.resolve(this.#warn(message)).catch(() => {}));
  }
}

/** One connection, on which any number of requests may be in flight. */
class Connection {
  isOpen = true;
  isGreeted = false;
  #path;
  #socket;
  #sent = 0;
  #partial = "";
  /** @type {Map<number, (error: Error | null, result?: unknown) => void>} */
  #pending = new Map();

  /** @param {string} socketPath */
  constructor(socketPath) {
    checkOwner(socketPath);
    this.#path = socketPath;
    this.#socket = new net.Socket();
    this.#socket.setEncoding("utf8");
    this.#socket.on("data", (chunk) => this.#read(String(chunk)));
    this.#socket.on("error", (error) => this.close(unreachable(socketPath, error)));
    this.#socket.on("end", () => this.close(gone(socketPath)));
    this.#socket.on("close", () => this.close(gone(socketPath)));
    this.#socket.on("connect", () => this.#socket.unref());
    this.#socket.connect({ path: socketPath }).unref();
  }

  /**
   * The result of a request, if it comes within `limitMs`.
   * @param {number} limitMs
   * @param {boolean} isBackground
   * @param {string} method
   * @param {Json} params
   * @returns {Promise<any>}
   */
  within(limitMs, isBackground, method, params) {
    return new Promise((resolve, reject) => {
      const id = ++this.#sent;
      const line = `${encode({ jsonrpc: "2.0", id, method, params })}\n`;
      if (Buffer.byteLength(line) > MAX_REQUEST_BYTES) throw new Error("it is over 1 MiB");
      if (!this.isOpen) throw gone(this.#path);
      if (this.#socket.writableLength > MAX_REQUEST_BYTES) throw silent(this.#path);
      let [waitedMs, tickedAt] = [0, performance.now()];
      const timer = setInterval(() => {
        waitedMs += Math.min(performance.now() - tickedAt, 2 * TICK_MS);
        tickedAt = performance.now();
        if (waitedMs >= limitMs) this.#pending.get(id)?.(silent(this.#path));
      }, TICK_MS);
      if (isBackground) timer.unref();
      this.#pending.set(id, (error, result) => {
        clearInterval(timer);
        this.#pending.delete(id);
        if (error) reject(error);
        else resolve(result);
      });
      this.#socket.write(line);
    });
  }

  /** @param {Error} why */
  close(why) {
    this.isOpen = false;
    this.#socket.destroy();
    for (const settle of [...this.#pending.values()]) settle(why);
  }

  /** @param {string} chunk */
  #read(chunk) {
    const lines = chunk.split("\n");
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop() ?? "";
    for (const line of lines) {
      const reply = attempt(() => JSON.parse(line));
      if (reply?.constructor !== Object) return this.close(notSkilld());
      if ("method" in reply) continue;
      const error = "result" in reply ? null : errorOf(reply.error);
      // With no id it is about the connection, or about a line that could not be read.
      if (error && (reply.id ?? null) === null) return this.close(error);
      this.#pending.get(reply.id)?.(error, reply.result);
    }
  }
}

/** @param {Json | undefined} error */
function errorOf(error) {
  if (typeof error?.message !== "string") return notSkilld();
  const { code, message } = error;
  if (code === UNKNOWN_METHOD && message.split("Did you mean")[0].includes("`turn.")) {
    const cause = "the daemon is older than this client, and knows no turns. Restart the daemon.";
    return new Unavailable(cause, "old");
  }
  if (code === TURNED_AWAY)
    return new Unavailable(`the daemon turned this client away: ${message}`);
  return new Error(message);
}

/** @param {string} socket Anyone can make a folder in /tmp, and answer in the daemon's name. */
function checkOwner(socket) {
  const folder = defaultSocketFolder();
  for (const part of path.dirname(socket) === folder ? [folder, socket] : []) {
    let owner;
    try {
      owner = fs.lstatSync(part).uid;
    } catch (error) {
      throw unreachable(socket, /** @type {Error} */ (error));
    }
    if (owner !== process.getuid?.() && owner !== 0) {
      throw new Unavailable(
        `${part} belongs to another user (uid ${owner}), so it is not trusted. ` +
          "Have it removed, or set SKILLD_SOCKET to a path of your own.",
      );
    }
  }
}

/**
 * @param {string} socket
 * @param {NodeJS.ErrnoException} error
 */
function unreachable(socket, { code, message }) {
  if (code === "EPIPE" || code === "ECONNRESET") return gone(socket);
  if (code === "EAGAIN") return silent(socket);
  if (code === "ENOENT" || code === "ECONNREFUSED") {
    return new Unavailable(`no daemon is listening at ${socket}. Start one: \`skilld serve\`.`);
  }
  if (code === "EACCES" || code === "EPERM") {
    const advice = "Run as the daemon's user, or join its `socket_group`.";
    return new Unavailable(`this user may not use ${socket}. ${advice}`);
  }
  return new Unavailable(`cannot connect to ${socket}: ${message}. Check SKILLD_SOCKET.`);
}

/** @param {string} socket */
function silent(socket) {
  const message = `the daemon at ${socket} did not answer in time. Try \`skilld doctor\`.`;
  return new Unavailable(message, "silent");
}

/** @param {string} socket */
function gone(socket) {
  const message = `the connection to the daemon at ${socket} ended. Try \`skilld doctor\`.`;
  return new Unavailable(message, "gone");
}

function notSkilld() {
  return new Unavailable("what answers on the socket is not skilld. Check SKILLD_SOCKET.");
}

/**
 * Leave the file by which a command finds the run that waits for it. See `shell_calls.py`.
 * @param {string} state
 * @param {string} command
 * @param {string} run
 * @param {string[]} skills
 */
function announce(state, command, run, skills) {
  const words = [...new Set(wordsOf(command.slice(0, MAX_COMMAND_CHARS)))];
  if (command.length > MAX_COMMAND_CHARS) words.pop(); // It may have been cut.
  const file = path.join(state, "shell-calls", newKey());
  const outer = process.env.SKILLD_RUN ?? null;
  create(file, encode({ v: 1, pid: process.pid, words, run, skills, outer }));
  for (const other of shellCallFiles(state)) {
    attempt(() => Date.now() - fs.statSync(other).mtimeMs > KEEP_SHELL_CALL_MS && fs.rmSync(other));
  }
  return file;
}

/**
 * @param {string} state
 * @returns {string | undefined} The run whose shell call started this process.
 */
function findCaller(state) {
  const calls = shellCallFiles(state)
    .map((file) => attempt(() => JSON.parse(fs.readFileSync(file, "utf8"))))
    .filter((call) => call?.v === 1 && call.pid !== process.pid && Array.isArray(call.words));
  if (!calls.length) return undefined;
  const describe = fs.existsSync("/proc/self/stat") ? fromProc : fromPs();
  const seen = new Set();
  for (let pid = process.pid, levels = 0; pid && levels < MAX_PROCESS_ANCESTORS; levels++) {
    const [parent, commandLine] = describe(pid);
    wordsOf(commandLine).forEach((word) => seen.add(word));
    const [call] = calls
      .filter((call) => call.pid === parent && call.words.every(seen.has, seen))
      .sort((a, b) => b.words.length - a.words.length);
    // A variable that the host does not have was set by a run in between.
    if (call)
      return [undefined, "", call.outer].includes(process.env.SKILLD_RUN) ? call.run : undefined;
    pid = parent;
  }
  return undefined;
}

/** @param {string} state */
function shellCallFiles(state) {
  const folder = path.join(state, "shell-calls");
  return (attempt(() => fs.readdirSync(folder)) ?? []).map((name) => path.join(folder, name));
}

/**
 * @param {number} pid
 * @returns {[number, string]} Its parent and its command line.
 */
function fromProc(pid) {
  const stat = fs.readFileSync(`/proc/${pid}/stat`, "latin1");
  const parent = Number(stat.slice(stat.lastIndexOf(")")).split(" ")[2]);
  return [parent, fs.readFileSync(`/proc/${pid}/cmdline`, "latin1")];
}

/** @returns {typeof fromProc} */
function fromPs() {
  const flags = ["-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "args="];
  const listing = execFileSync("ps", flags, { encoding: "latin1", maxBuffer: 1 << 26 });
  const rows = [...listing.replace(/\\01[12]/g, " ").matchAll(/^ *(\d+) +(\d+) (.*)/gm)];
  return (pid) => {
    const row = rows.find((row) => Number(row[1]) === pid);
    return row ? [Number(row[2]), row[3]] : [0, ""];
  };
}

/** @param {string} text Each word's CRC-32, which `node:zlib` has only from Node 20.15. */
function wordsOf(text) {
  return (text.match(/[0-9A-Za-z]+/g) ?? []).map((word) => {
    let crc = ~0;
    for (const byte of Buffer.from(word)) {
      crc ^= byte;
      for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc >>> 0;
  });
}

/** @param {string} state What a turn with no parent takes from its process. */
function surroundings(state) {
  const { SKILLD_ORIGIN, SKILLD_JOB, SKILLD_RUN } = process.env;
  return {
    workdir: attempt(() => process.cwd()),
    caller: fitted(attempt(() => findCaller(state)) ?? SKILLD_RUN),
    origin: ORIGINS.find((origin) => origin === SKILLD_ORIGIN?.trim().toLowerCase()),
    job: fitted(SKILLD_JOB?.trim()),
  };
}

/** @param {Place} place */
function statementOf(place) {
  const workdir = fitted(place.workdir, MAX_PATH_CHARS);
  return given({
    id: fitted(place.id),
    lane: fitted(place.lane),
    host: fitted(place.host),
    profile: fitted(place.profile),
    origin: ORIGINS.find((origin) => origin === place.origin),
    job: fitted(place.job),
    conversation: fitted(place.conversation),
    workdir: workdir && absolute(workdir),
    carried_skill: fitted(place.carriedSkill),
    detached: place.detached ? true : undefined,
    fork: place.fork ? true : undefined,
  });
}

/**
 * @param {Json} turn
 * @param {number} levels
 * @returns {Json}
 */
function ancestry(turn, levels) {
  return given({
    ...turn,
    parent: turn.parent && levels > 1 ? ancestry(turn.parent, levels - 1) : null,
  });
}

/**
 * @param {Json} reply
 * @returns {Decision}
 */
function decisionOf(reply) {
  const { verdict, reason = "", message = "", marker = "", text = "", cycle = [] } = reply;
  return { verdict, reason, message, marker, text, budgetField: reply.budget_field ?? null, cycle };
}

function go() {
  return decisionOf({ verdict: "go" });
}

/**
 * The reply that the client gives in the daemon's place.
 * @param {"wait" | "stop"} verdict
 * @param {string} message
 */
function withoutDaemon(verdict, message) {
  const marker = `[skilld: unavailable] ${message}`;
  const text = `${marker} This call was not made.`;
  return { verdict, reason: "unavailable", message, marker, text };
}

/**
 * @param {Patience["wait"]} wait
 * @param {Decision} decision
 */
async function waitsOn(wait, decision) {
  try {
    return typeof wait === "function" ? await wait(decision) : wait;
  } catch {
    return false;
  }
}

/** @param {unknown} value As one line of JSON with no half characters, which the daemon refuses. */
function encode(value) {
  return JSON.stringify(value, (_, item) =>
    typeof item === "string" ? Buffer.from(item).toString() : item,
  );
}

/** @param {unknown} name As the daemon takes it: short, and not empty. */
function fitted(name, maxChars = MAX_NAME_CHARS) {
  return attempt(() => String(name ?? "").slice(0, maxChars)) || undefined;
}

/** @param {unknown} value */
function count(value) {
  if (typeof value !== "number" || Number.isNaN(value)) return undefined;
  return Math.min(Math.max(Math.round(value), 0), MAX_COUNT);
}

/** @param {unknown} value */
function amount(value) {
  return typeof value === "number" && value >= 0 && value <= 1e6 ? value : undefined;
}

/**
 * @param {Json} fields
 * @returns {Json} Those that have a value.
 */
function given(fields) {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => (value ?? null) !== null));
}

/**
 * @template T
 * @param {() => T} action
 * @returns {T | undefined} Undefined if it throws.
 */
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/**
 * @param {string} file
 * @param {string} text
 */
function create(file, text) {
  fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
  fs.writeFileSync(file, text, { flag: "wx" });
}

/** @param {string} file */
function absolute(file) {
  return attempt(() => path.resolve(file.replace(/^~(?=\/|$)/, () => os.homedir()))) ?? file;
}

function defaultSocketFolder() {
  return `/tmp/skilld-${process.getuid?.()}`;
}

/** @param {string} variable */
function isSet(variable) {
  const value = process.env[variable]?.trim().toLowerCase() ?? "";
  return !["", "0", "false", "no", "off"].includes(value);
}

/**
 * The lower bound keeps a clock that was set back from prolonging a pause.
 * @param {number} ms
 * @param {number} unixMs
 */
function isWithin(ms, unixMs) {
  const ageMs = Date.now() - unixMs;
  return ageMs >= 0 && ageMs < ms;
}

function newKey() {
  return randomBytes(12).toString("hex");
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
