/** Keeps a turn for each session that is at work. Both versions of OpenCode tell it the same. */

import { randomUUID } from "node:crypto";

/** @typedef {Record<string, any>} Json */
/** @typedef {import("../../../client/skilld.mjs").Client} Client */
/** @typedef {import("../../../client/skilld.mjs").Turn} Turn */
/** @typedef {import("../../../client/skilld.mjs").Outcome} Outcome */
/** @typedef {{model?: string, provider?: string}} Route */
/** @typedef {Route & {key: string, atMs: number, isReported?: boolean}} ModelCall */
/** @typedef {{tool: string, args: Json, atMs: number, shell?: string, load?: string}} ToolCall */

/**
 * What each version does in its own way.
 * @typedef {object} Host
 * @property {(session: string) => Promise<{parent?: string, workdir?: string}>} describe
 * @property {(session: string) => Promise<unknown>} interrupt
 * @property {(message: string) => void} warn
 */

const HOST = "opencode";
const SHELLS = ["bash", "shell"];
const DELEGATIONS = ["task", "subagent"];
// Events trail the hooks, as a rule by a few milliseconds.
const EVENT_LAG_MS = 1000;
const WATCH_MS = 250;
const MAX_MODEL_CALLS = 8;
const MAX_IDLE_SESSIONS = 200;

/** The only error that the host may see. */
export class Refusal extends Error {}

/** One turn, and its calls that are under way. */
export class LiveTurn {
  /** @type {Outcome} How it ends, as far as is known. */
  outcome = "ok";
  hasEnded = false;
  /** @type {ModelCall[]} The latest last. */
  #modelCalls = [];
  /** @type {Map<string, ToolCall>} */
  #toolCalls = new Map();
  /** @type {Set<string>} */
  #approvals = new Set();
  /** @type {number | undefined} */
  #contextTokens;
  #isCut = false;
  #watcher;

  /**
   * @param {Turn} turn
   * @param {boolean} isSubagent
   * @param {(marker: string) => void} interrupt
   */
  constructor(turn, isSubagent, interrupt) {
    this.turn = turn;
    this.isSubagent = isSubagent;
    this.#watcher = setInterval(() => {
      if (!turn.mustInterrupt || this.#isCut || this.#toolCalls.size || this.isReported) return;
      this.#isCut = true;
      interrupt(turn.stop?.marker ?? "");
    }, WATCH_MS).unref();
  }

  /** Whether the usage of its latest model call is in. */
  get isReported() {
    return this.#modelCalls.at(-1)?.isReported ?? true;
  }

  get awaitsSubagent() {
    const calls = [...this.#toolCalls.values()];
    return calls.some(({ tool, args }) => DELEGATIONS.includes(tool) && !args.background);
  }

  /** @param {number} atMs Whether it has gone on since an event of that time. */
  hasAskedSince(atMs) {
    return this.#modelCalls.some((call) => call.atMs > atMs);
  }

  async awaitUsage() {
    await caughtUp(() => this.isReported);
  }

  /**
   * Answers `go` or `wrap_up`, and throws a refusal for the rest. The last call's usage is waited
   * for only near a limit, or if the one before it is missing too.
   * @param {Route} route
   */
  async beforeModel(route) {
    const call = { ...route, key: randomUUID(), atMs: Date.now(), isReported: false };
    if (this.turn.isNearLimit || this.#modelCalls.at(-2)?.isReported === false) {
      await this.awaitUsage();
    }
    this.#toolCalls.clear();
    this.turn.afterShell();
    this.outcome = "ok";
    const decision = await this.turn.beforeModel({ ...call, contextTokens: this.#contextTokens });
    if (!["go", "wrap_up"].includes(decision.verdict)) throw new Refusal(decision.marker);
    this.#modelCalls = [...this.#modelCalls, call].slice(-MAX_MODEL_CALLS);
    return decision;
  }

  /**
   * @param {string} key
   * @param {Json} step Its `tokens` and `cost`, which a call that failed may lack.
   * @param {number} atMs When it ended, which may be before the latest call was asked for.
   */
  afterModel(key, { tokens, cost }, atMs = Infinity) {
    const call = this.#modelCalls.findLast((call) => call.atMs < atMs);
    const charge = { model: call?.model, provider: call?.provider, key, asked: call?.key };
    if (tokens) {
      const usage = usageOf(tokens);
      this.#contextTokens = Object.values(usage).reduce((sum, count) => sum + count);
      this.turn.afterModel(usage, { ...charge, hostCostUsd: cost || undefined });
    } else if (call && !call.isReported) {
      const guess = this.#isCut && { contextTokens: this.#contextTokens, estimated: true };
      this.turn.afterModel(undefined, { ...charge, tokens: 0, ...guess });
    }
    if (call) call.isReported = true;
  }

  /**
   * @param {string} id
   * @param {string} tool
   * @param {Json | undefined} input
   */
  async beforeTool(id, tool, input) {
    const args = { ...input };
    delete args.description; // A model rewords the caption as it repeats itself.
    const load = tool === "skill" ? (args.id ?? args.name) : undefined;
    const isNew = !this.turn.skills.includes(load);
    /** @type {ToolCall} */
    const call = { tool, args, atMs: 0, load: isNew ? load : undefined };
    const decision = await this.turn.beforeTool(tool, { load });
    if (decision.verdict !== "go") throw new Refusal(decision.text);
    if (SHELLS.includes(tool) && !args.background) call.shell = this.turn.beforeShell(args.command);
    this.#toolCalls.set(`${tool} ${id}`, { ...call, atMs: Date.now() });
  }

  /**
   * @param {string} id
   * @param {string} tool
   * @param {unknown} result
   * @param {boolean} failed
   */
  afterTool(id, tool, result, failed) {
    const call = this.#toolCalls.get(`${tool} ${id}`);
    if (!call) return; // It was refused.
    this.#toolCalls.delete(`${tool} ${id}`);
    if (call.shell) this.turn.afterShell(call.shell);
    if (tool === "skill" && !failed) return;
    // The host has no such skill, or the user's rules deny it.
    if (call.load && this.turn.skills.at(-1) === call.load) this.turn.skillDone("cancelled");
    this.turn.afterTool(tool, call.args, result, { failed, durationMs: Date.now() - call.atMs });
  }

  /**
   * The wall clock stands still while a person is asked for a permission.
   * @param {string} request
   * @param {boolean} isOpen
   */
  async approval(request, isOpen) {
    if (isOpen) this.#approvals.add(request);
    else this.#approvals.delete(request);
    await this.turn.poll({ approval: this.#approvals.size > 0 });
  }

  async end(outcome = this.outcome) {
    this.hasEnded = true;
    clearInterval(this.#watcher);
    // A refusal is an error to the host, and the daemon knows the true cause.
    await this.turn.end(this.turn.stop ? "ok" : outcome);
  }
}

/** The turns of one instance of the plugin. */
export class Turns {
  #client;
  #host;
  /** @type {Map<string, LiveTurn>} Each session's latest, which late usage still belongs to. */
  #turns = new Map();
  /** @type {Map<string, string | undefined>} The skill that was active as its last turn ended. */
  #carried = new Map();

  /**
   * @param {Client} client
   * @param {Host} host
   */
  constructor(client, host) {
    this.#client = client;
    this.#host = host;
  }

  /** @param {string} session */
  latest(session) {
    return this.#turns.get(session);
  }

  /** @param {string} session */
  live(session) {
    const latest = this.latest(session);
    return latest?.hasEnded ? undefined : latest;
  }

  /** @param {string} session Its live turn, or a new one. A prompt in mid-turn joins that turn. */
  async open(session) {
    const known = this.live(session);
    if (known) return known;
    const { parent, workdir } = await this.#host.describe(session);
    return this.live(session) ?? this.#begin(session, parent, workdir);
  }

  /**
   * A subagent's call has returned. One that is still at work goes on beside its parent.
   * @param {string} session
   * @param {boolean} wasAwaited
   */
  async release(session, wasAwaited) {
    const child = this.latest(session);
    if (!child?.isSubagent) return;
    if (wasAwaited) await caughtUp(() => child.hasEnded);
    if (child.hasEnded) return;
    child.turn.restate({ detached: true });
    await child.turn.poll();
  }

  /**
   * @param {string} session
   * @param {Outcome} [outcome]
   */
  async end(session, outcome) {
    const live = this.live(session);
    if (!live) return;
    this.#carried.set(session, live.turn.skills.at(-1));
    await live.end(outcome);
  }

  /** The host may let go of the plugin before it has told of the last call. */
  async close() {
    const turns = [...this.#turns.values()];
    await caughtUp(() => turns.every((live) => live.hasEnded));
    await Promise.all(turns.map((live) => live.end(live.isReported ? undefined : "cancelled")));
    this.#client.close();
  }

  /**
   * @param {string} session
   * @param {string | undefined} parent
   * @param {string | undefined} workdir
   */
  #begin(session, parent, workdir) {
    const above = parent ? this.latest(parent) : undefined;
    const turn = this.#client.turn({
      host: HOST,
      profile: HOST,
      lane: `${HOST}:${session}`,
      conversation: parent && !above ? `${HOST}:${parent}` : undefined,
      workdir,
      carriedSkill: this.#carried.get(session),
      parent: above?.turn,
      detached: above && !above.awaitsSubagent,
    });
    const live = new LiveTurn(turn, Boolean(parent), (marker) => {
      this.#host.warn(marker);
      this.#host.interrupt(session).catch(() => {});
    });
    this.#turns.delete(session);
    this.#turns.set(session, live);
    const idle = [...this.#turns].filter(([, each]) => each.hasEnded);
    for (const [oldest] of idle.slice(0, -MAX_IDLE_SESSIONS)) {
      this.#turns.delete(oldest);
      this.#carried.delete(oldest);
    }
    return live;
  }
}

/** @param {Json} tokens OpenCode leaves cached tokens out of `input`, and reasoning of `output`. */
export function usageOf({ input = 0, output = 0, reasoning = 0, cache }) {
  return {
    input_tokens: input,
    cache_read_tokens: cache?.read ?? 0,
    cache_write_tokens: cache?.write ?? 0,
    output_tokens: output + reasoning,
  };
}

/** @param {() => boolean} hasArrived Waits for an event that is due, but not for long. */
async function caughtUp(hasArrived) {
  const stepMs = 5;
  for (let waitedMs = 0; waitedMs < EVENT_LAG_MS && !hasArrived(); waitedMs += stepMs) {
    await new Promise((resolve) => setTimeout(resolve, stepMs));
  }
}
