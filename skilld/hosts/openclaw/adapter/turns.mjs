/** The turns of all agents in one process: whose work each is, and when it begins and ends. */

import { setTimeout as sleep } from "node:timers/promises";
import { Live } from "./live.mjs";

/** @typedef {import("../../../client/skilld.mjs").Client} Client */
/** @typedef {import("../../../client/skilld.mjs").Place} Place */
/** @typedef {import("./live.mjs").Json} Json */

const HOST = "openclaw";
// The programs that OpenClaw can hand a turn to, and that skilld may govern by themselves.
const OTHER_HOSTS = ["claude-code", "gemini-cli"];
const SPAWN_MS = 2000;
const SPAWN_TICK_MS = 20;
const MAX_REMEMBERED = 1000;

export class Turns {
  /** @type {Map<string, Live>} By run, until its end. */
  #live = new Map();
  /** @type {Map<string, Live>} By run. Usage may come after the end. */
  #ended = new Map();
  /** @type {Map<string, Live>} By session key: the turn that last called a model. */
  #speakers = new Map();
  /** @type {Map<string, Live>} By a subagent's session key. */
  #parents = new Map();
  /** @type {Map<string, string | undefined>} By session id: the skill that it loaded last. */
  #carried = new Map();
  /** @type {Map<string, string>} */
  #jobNames = new Map();

  /**
   * @param {Client} client
   * @param {(message: string) => void} warn
   */
  constructor(client, warn) {
    this.client = client;
    this.warn = warn;
  }

  /** @param {Json} context */
  find(context) {
    return this.#live.get(context.runId);
  }

  /**
   * An attempt begins. A retry, or a fallback to another model, is one more of the same turn.
   * @param {Json} context
   * @param {number | undefined} maxWaitMs
   * @returns {Promise<string | undefined>} What a person is told, if the turn may not begin.
   */
  async begin(context, maxWaitMs) {
    if (!context.runId) return undefined;
    const isAdmitted = this.find(context)?.isAdmitted;
    const refusal = isAdmitted ? undefined : await this.#admit(context, maxWaitMs);
    // With no model of OpenClaw's own, it starts a program.
    this.find(context)?.handOver(!context.modelId);
    return refusal;
  }

  /**
   * @param {Json} context
   * @param {number | undefined} maxWaitMs
   */
  async #admit(context, maxWaitMs) {
    // A subagent may begin before OpenClaw says whose it is.
    for (let ms = 0; ms < SPAWN_MS && this.#isOrphan(context); ms += SPAWN_TICK_MS) {
      await sleep(SPAWN_TICK_MS);
    }
    const live = this.find(context) ?? this.#open(context);
    live.context = context;
    const decision = await live.beforeModel({ maxWaitMs });
    live.isAdmitted = decision.verdict === "go";
    if (live.isAdmitted) return undefined;
    await this.end(context, "cancelled");
    return decision.marker || decision.text;
  }

  /**
   * Whether the program that has the turn is governed itself, so that nothing may count here too.
   * @param {Live} live
   */
  async isGovernedElsewhere(live) {
    if (!live.isHandedOver) return false;
    live.isGovernedElsewhere ??= this.client.call("status").then((status) => {
      const ageSeconds = (Date.now() - live.startedAt) / 1000;
      // With no daemon to ask, an adapter may have spooled it all.
      if (!status || OTHER_HOSTS.some((host) => status.heard?.[host] <= ageSeconds)) return true;
      this.warn("a turn was handed to a program that is not attached. Only its last call counts.");
      return false;
    });
    return live.isGovernedElsewhere;
  }

  /**
   * Admit a subagent at once, while the run that started it is still there to be its parent.
   * @param {Json} child
   * @param {string} requester The parent's session key.
   */
  async spawned({ childSessionKey: sessionKey, runId, agentId }, requester) {
    const parent = this.#speakers.get(requester);
    if (!parent || sessionKey.includes(":acp:")) return;
    remember(this.#parents, sessionKey, parent);
    if (!this.#live.has(runId) && !this.#ended.has(runId)) {
      await this.#open({ sessionKey, runId, agentId }).turn.poll();
    }
  }

  /** @param {Json} change */
  nameJob({ jobId, job }) {
    if (job?.name) remember(this.#jobNames, jobId, job.name);
  }

  /** @param {Json} call */
  modelStarted(call) {
    const live = this.find(call);
    if (!live) return;
    live.modelStarted(call);
    for (const key of [call.sessionKey, live.context.sessionKey]) {
      remember(this.#speakers, key, live);
    }
  }

  /**
   * @param {Json} message
   * @param {string} sessionKey
   */
  written(message, sessionKey) {
    const live = this.#speakers.get(sessionKey);
    const isOwn = live && this.find(live.context) && message.api !== "cli";
    if (isOwn && message.role === "assistant") live.charge(message);
  }

  /** @param {Json} output The turn's sum, of which calls in no transcript are not yet charged. */
  async totalled(output) {
    const live = this.find(output) ?? this.#ended.get(output.runId);
    if (live && !(await this.isGovernedElsewhere(live))) live.charge(output, true);
  }

  /** @param {Json} context */
  compacted({ sessionId }) {
    this.#carried.delete(sessionId);
  }

  /**
   * @param {Json} context
   * @param {import("../../../client/skilld.mjs").Outcome} outcome
   */
  async end({ runId }, outcome) {
    const live = this.#live.get(runId);
    if (!live) return;
    this.#live.delete(runId);
    remember(this.#ended, runId, live);
    const skill = live.turn.skills.at(-1);
    if (skill && !isBeside(live.context)) remember(this.#carried, live.context.sessionId, skill);
    live.modelEnded();
    await live.turn.end(outcome);
  }

  /** @param {Json} context */
  #isOrphan({ sessionKey }) {
    return /^agent:[^:]+:subagent:/.test(sessionKey) && !this.#parents.has(sessionKey);
  }

  /** @param {Json} context */
  #open(context) {
    const live = new Live(this.client.turn(this.placeOf(context)), this.warn);
    live.context = context;
    this.#live.set(context.runId, live);
    return live;
  }

  /**
   * @param {Json} context
   * @returns {Place}
   */
  placeOf(context) {
    const { runId, sessionKey, sessionId, agentId, workspaceDir, trigger } = context;
    const lane = `${HOST}:${sessionKey ?? sessionId}${isBeside(context) ? "/side" : ""}`;
    const parent = this.#parents.get(sessionKey)?.turn;
    /** @type {Place} */
    const place = { host: HOST, lane, profile: agentId, workdir: workspaceDir };
    if (parent) return { ...place, parent, detached: true };
    place.conversation = `${HOST}:${sessionId}`;
    if (!isBeside(context)) place.carriedSkill = this.#carried.get(sessionId);
    if (trigger === "heartbeat") return { ...place, origin: "background", job: "heartbeat" };
    const jobId = context.jobId ?? /^agent:[^:]+:cron:([^:]+)/.exec(sessionKey)?.[1];
    if (jobId || trigger === "cron") {
      return { ...place, origin: "cron", job: this.#jobNames.get(jobId) ?? jobId };
    }
    const isPersons = !(isBeside(context) || /^announce:/.test(runId) || this.#isOrphan(context));
    return isPersons ? place : { ...place, origin: "background" };
  }
}

/** @param {Json} context Whether it is upkeep, which may overlap a turn of its session. */
export function isBeside({ runId, trigger = "user" }) {
  return /^skill-workshop-review:/.test(runId) || !["user", "cron", "heartbeat"].includes(trigger);
}

/**
 * @template T
 * @param {Map<string, T>} table The oldest entry makes room.
 * @param {string} key
 * @param {T} value
 */
export function remember(table, key, value) {
  table.delete(key);
  table.set(key, value);
  if (table.size > MAX_REMEMBERED) table.delete(table.keys().next().value ?? "");
}
