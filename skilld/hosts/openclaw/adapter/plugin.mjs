/** Turns OpenClaw's hooks into the requests of turns. `docs/hosts.md` says what results. */

import fs from "node:fs";
import process from "node:process";
import { Client, isSwitchedOff } from "../../../client/skilld.mjs";
import { Hiding } from "./hiding.mjs";
import { isBeside, Turns } from "./turns.mjs";

/** @typedef {import("./live.mjs").Json} Json */
/** @typedef {(event: Json, context: Json, maxWaitMs: number | undefined) => unknown} Handler */

// OpenClaw aborts a turn that has been silent for about 6 minutes. This allows a wait of 4.
const HOOK_LIMIT_MS = 300_000;
// Of a hook's time: how much may be spent in a queue, and when it answers whatever has happened.
const WAIT_SHARE = 0.8;
const ANSWER_SHARE = 0.9;
// OpenClaw registers a plugin many times in one process, and may load its modules afresh.
const SHARED = Symbol.for("skilld.openclaw");
const STATUS_WAIT_MS = 2000;

export default { id: "skilld", name: "skilld", register };

/** @param {Json} api */
function register(api) {
  if (isSwitchedOff()) return;
  const warn = (/** @type {string} */ message) => api.logger.warn(`skilld: ${message}`);
  /** @type {Record<symbol, {turns: Turns, hiding: Hiding}>} */
  const shared = /** @type {any} */ (globalThis);
  if (!shared[SHARED]) {
    const client = connect(api.rootDir, warn);
    shared[SHARED] = { turns: new Turns(client, warn), hiding: new Hiding(client) };
  }
  const { turns, hiding } = shared[SHARED];
  const chosen = api.config?.plugins?.entries?.skilld?.hooks;

  /**
   * @param {string} name
   * @param {number | null} ownLimitMs The operator's own limit overrides it in OpenClaw.
   */
  function limitOf(name, ownLimitMs = HOOK_LIMIT_MS) {
    const chosenMs = chosen?.timeouts?.[name] ?? chosen?.timeoutMs;
    return ownLimitMs ? Math.min(chosenMs ?? Infinity, ownLimitMs) : chosenMs;
  }

  /**
   * @param {string} name
   * @param {Handler} handler
   */
  function on(name, handler, limitMs = limitOf(name)) {
    api.on(name, guarded(handler, warn, limitMs), { timeoutMs: limitMs ?? undefined });
  }

  // The watchdog does not run yet, so this is where a turn queues.
  on(
    "before_agent_reply",
    async ({ cleanedBody }, context, maxWaitMs) => {
      const text = await turns.begin(context, maxWaitMs);
      if (text) return { handled: true, reply: { text } };
      return hiding.plan(turns.placeOf(context), context, String(cleanedBody));
    },
    limitOf("before_agent_reply", null) ?? null,
  );
  // Upkeep, such as a flush of memory, skips that hook.
  on("before_agent_run", async (_, context, maxWaitMs) => {
    const message = await turns.begin(context, maxWaitMs);
    return message ? { outcome: "block", reason: "skilld", message } : undefined;
  });
  api.registerTextTransforms({ input: [hiding.replacement] });

  on("before_tool_call", async (call, context, maxWaitMs) => {
    const patience = { maxWaitMs, signal: context.abortSignal };
    const live = turns.find(context);
    if (!live || (await turns.isGovernedElsewhere(live))) return undefined;
    const blockReason = await live.beforeTool(call, patience);
    return blockReason && { block: true, blockReason };
  });
  /** @type {(...given: Parameters<Handler>) => Promise<unknown>} */
  const afterTool = async (call, context, maxWaitMs) => {
    const text = await turns.find(context)?.afterTool(call, { maxWaitMs });
    const content = text && [...call.result.content, { type: "text", text }];
    return content ? { result: { ...call.result, content } } : undefined;
  };
  api.registerAgentToolResultMiddleware(guarded(afterTool, warn, limitOf("after_tool_call")), {
    runtimes: ["openclaw"],
  });
  on("after_tool_call", (call, context) => turns.find(context)?.toolEnded(call.toolCallId));

  on("model_call_started", (call) => turns.modelStarted(call));
  on("model_call_ended", (call) => turns.find(call)?.modelEnded());
  const written = guarded(
    ({ message }, { sessionKey }) => turns.written(message, sessionKey),
    warn,
  );
  // This one may not return a promise.
  api.on("before_message_write", (/** @type {Json} */ event, /** @type {Json} */ context) => {
    void written(event, context);
  });
  on("llm_output", (output) => turns.totalled(output));

  on("cron_changed", (change) => turns.nameJob(change));
  on("after_compaction", (_, context) => turns.compacted(context));
  on("subagent_spawned", (child, context) => turns.spawned(child, context.requesterSessionKey));
  on("subagent_ended", (_, context) => turns.end(context, "cancelled"));
  // This comes after each retry, so a turn ends on the event below, which upkeep may lack.
  on("agent_end", ({ success }, context) =>
    isBeside(context) ? turns.end(context, success ? "ok" : "error") : undefined,
  );
  /** @type {Handler} */
  const settled = ({ runId, data }) => {
    const outcome = data.aborted ? "cancelled" : data.phase === "end" ? "ok" : "error";
    // A queued turn is not settled before its hook returns.
    const hasLeftQueue = data.aborted && turns.find({ runId })?.isAdmitted === false;
    return (data.executionSettled || hasLeftQueue) && turns.end({ runId }, outcome);
  };
  const handle = guarded(settled, warn);
  api.agent.events.registerAgentEventSubscription({ id: "ends", streams: ["lifecycle"], handle });

  api.registerCommand({
    name: "skilld",
    description: "Show what the agents are spending, and what needs attention.",
    acceptsArgs: true,
    requireAuth: true,
    // The daemon decides what a chat may see.
    handler: async () => {
      const status = await turns.client.call("chat_status", { wait_ms: STATUS_WAIT_MS });
      return { text: status?.text || "skilld has no status to show just now." };
    },
  });
}

/**
 * OpenClaw blocks a tool or fails a turn if a hook throws or is late, so this one is neither.
 * @param {Handler} handler
 * @param {(message: string) => void} warn
 * @param {number | null} [limitMs]
 * @returns {(event: Json, context: Json) => Promise<unknown>}
 */
function guarded(handler, warn, limitMs) {
  return async (event, context) => {
    let timer;
    try {
      const late = new Promise((_, reject) => {
        const giveUp = () => reject(new Error("the daemon did not answer in time"));
        if (limitMs) timer = setTimeout(giveUp, limitMs * ANSWER_SHARE).unref();
      });
      const work = handler(event, context, limitMs ? limitMs * WAIT_SHARE : undefined);
      return (await Promise.race([work, late])) || undefined;
    } catch (error) {
      warn(`a step went ungoverned: ${error}`);
      return undefined;
    } finally {
      clearTimeout(timer);
    }
  };
}

/**
 * To the daemon that `attach` was told of, unless a variable names another.
 * @param {string} folder The plugin's own.
 * @param {(message: string) => void} warn
 */
function connect(folder, warn) {
  const { SKILLD_SOCKET, SKILLD_STATE } = process.env;
  try {
    const { socket, state } = JSON.parse(fs.readFileSync(`${folder}/receipt.json`, "utf8"));
    return new Client({ socket: SKILLD_SOCKET || socket, state: SKILLD_STATE || state, warn });
  } catch {
    warn("the plugin's receipt cannot be read. Run `skilld attach openclaw` again.");
    return new Client({ warn });
  }
}
