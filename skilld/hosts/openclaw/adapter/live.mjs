/** One run of an OpenClaw agent, as a turn. */

/** @typedef {import("../../../client/skilld.mjs").Turn} Turn */
/** @typedef {import("../../../client/skilld.mjs").Decision} Decision */
/** @typedef {import("../../../client/skilld.mjs").Patience} Patience */
/** @typedef {Record<string, any>} Json */

const COUNTERS = {
  input: "input_tokens",
  cacheRead: "cache_read_tokens",
  cacheWrite: "cache_write_tokens",
  cacheWrite1h: "hour_cache_write_tokens",
  output: "output_tokens",
};
const WATCH_MS = 250;

export class Live {
  /** How many model calls have begun. It stays 0 if another runtime makes them. */
  step = 0;
  isAdmitted = false;
  /** Whether another program, such as Claude Code, does the work. */
  isHandedOver = false;
  /** @type {Promise<boolean> | undefined} */
  isGovernedElsewhere;
  startedAt = Date.now();
  /** @type {Json} The latest of OpenClaw's words on who is running. */
  context = {};
  /** The step in which the model was told of the stop. */
  #toldAt = Infinity;
  #isAborted = false;
  /** @type {Map<string, string | undefined>} The shell calls in flight. */
  #shells = new Map();
  /** @type {Record<string, number>} */
  #charged = {};
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #watch;
  #warn;

  /**
   * @param {Turn} turn
   * @param {(message: string) => void} warn
   */
  constructor(turn, warn) {
    this.turn = turn;
    this.#warn = warn;
  }

  /**
   * Ask for the next model call. Each tool of a reply may ask, under the same key.
   * @param {Patience} patience
   */
  async beforeModel(patience) {
    const { modelId: model, modelProviderId: provider } = this.context;
    const key = `model-${this.step}`;
    return this.#heed(await this.turn.beforeModel({ model, provider, key, ...patience }));
  }

  /** @param {boolean} isHandedOver If so, the turn of the program that starts is a child. */
  handOver(isHandedOver) {
    if (isHandedOver === this.isHandedOver) return;
    this.isHandedOver = isHandedOver;
    if (isHandedOver) this.turn.beforeShell("");
    else this.turn.afterShell();
  }

  /** @param {Json} call */
  modelStarted(call) {
    this.step++;
    this.context = { ...this.context, modelId: call.model, modelProviderId: call.provider };
    for (const id of this.#shells.keys()) this.toolEnded(id);
    // A model whose calls are all invalid never comes to a gate.
    if (this.step > this.#toldAt + 1) void this.#abort();
    this.#watch ??= setInterval(() => this.turn.mustInterrupt && this.#abort(), WATCH_MS).unref();
  }

  modelEnded() {
    clearInterval(this.#watch);
    this.#watch = undefined;
  }

  /**
   * @param {Json} call
   * @param {Patience} patience
   * @returns {Promise<string | undefined>} What the model is told, if the tool may not run.
   */
  async beforeTool({ toolName, params, toolCallId }, patience) {
    const loadPath = skillFile(toolName, params);
    // The tool within this wrapper comes to the gate under its own name.
    const isWrapper = toolName === "tool_call" && !this.turn.stop;
    if (isWrapper) return undefined;
    const deadline = performance.now() + (patience.maxWaitMs ?? Infinity);
    const decision = this.#heed(await this.turn.beforeTool(toolName, { loadPath, ...patience }));
    if (decision.verdict === "go") {
      if (toolName === "exec") this.#shells.set(toolCallId, this.turn.beforeShell(params.command));
      return undefined;
    }
    if (this.step > this.#toldAt) await this.#abort();
    if (decision.verdict === "wait" || this.#isAborted) return decision.text;
    // No result will come, so this is the last chance to hold the next model call.
    const more = await this.#next({ ...patience, maxWaitMs: deadline - performance.now() });
    return decision.verdict === "stop" ? more || decision.text : `${decision.text}\n${more}`.trim();
  }

  /**
   * @param {Json} call
   * @param {Patience} patience
   * @returns {Promise<string>} What the model is to be told with the result.
   */
  afterTool({ toolName, args, toolCallId, result, isError }, patience) {
    this.toolEnded(toolCallId);
    if (isError || !skillFile(toolName, args)) {
      const failed = isError || Boolean(result?.details?.exitCode);
      this.turn.afterTool(toolName, args, result?.content, { failed });
    }
    return this.#next(patience);
  }

  /** @param {string} id */
  toolEnded(id) {
    const handle = this.#shells.get(id);
    if (handle) this.turn.afterShell(handle);
    this.#shells.delete(id);
  }

  /** @param {Json} reply One call's, or with `isTotal` the sum of all that the turn has made. */
  charge({ usage, model, provider, responseId, timestamp }, isTotal = false) {
    /** @type {Record<string, number>} */
    const counts = {};
    for (const [its, ours] of Object.entries(COUNTERS)) {
      const before = this.#charged[ours] ?? 0;
      counts[ours] = Math.max((Number(usage?.[its]) || 0) - (isTotal ? before : 0), 0);
      this.#charged[ours] = before + counts[ours];
    }
    // Replies that OpenClaw makes up itself have no tokens.
    if (!Object.values(counts).some(Boolean)) return;
    const hostCostUsd = (!isTotal && usage.cost?.total) || undefined;
    const key = responseId && `${responseId} ${timestamp}`;
    this.turn.afterModel(counts, { model, provider, hostCostUsd, key });
  }

  /** @param {Patience} patience */
  async #next(patience) {
    // To ask now would tell the daemon that the turn no longer waits for that command.
    return this.#shells.size ? "" : (await this.beforeModel(patience)).text;
  }

  /** @param {Decision} decision */
  #heed(decision) {
    if (["stop", "wrap_up"].includes(decision.verdict) && this.#toldAt === Infinity) {
      this.#toldAt = this.step;
      this.#warn(decision.marker);
    }
    return decision;
  }

  /** The export is not documented, so a version without it must lose nothing else. */
  async #abort() {
    if (this.#isAborted) return;
    this.#isAborted = true;
    try {
      // @ts-expect-error Only OpenClaw can resolve it.
      const runtime = await import("openclaw/plugin-sdk/agent-harness-runtime");
      if (!runtime.abortAgentHarnessRun(this.context.sessionId)) throw new Error("it declined");
      this.#warn(`${this.turn.stop?.marker} The turn was aborted.`);
    } catch (error) {
      this.#warn(`OpenClaw did not abort a stopped turn (${error}), so its tools are denied.`);
    }
  }
}

/**
 * @param {string} tool
 * @param {Json | undefined} args
 * @returns {string | undefined}
 */
function skillFile(tool, args) {
  return tool === "read" && /SKILL\.md$/.test(args?.path) ? args?.path : undefined;
}
