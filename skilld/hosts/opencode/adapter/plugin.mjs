/**
 * skilld's plugin for OpenCode. Version 1 calls `server`, and version 2 calls `setup`.
 *
 * A throw is the only way to refuse, so the host stops at any. Every entry is therefore guarded:
 * a `Refusal` passes, and any other error is reported and lets the work go on.
 */

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import process from "node:process";

import { Client, isSwitchedOff } from "../../../client/skilld.mjs";
import { Refusal, Turns, usageOf } from "./turns.mjs";

/** @typedef {Record<string, any>} Json */
/** @typedef {(message: string) => void} Warn */
/** @typedef {Record<string, (...args: any[]) => unknown>} Handlers */

const SKILL_BODY = "Base directory for this skill: ";
const CHARS_PER_TOKEN = 4;
/** @type {Record<string, import("./turns.mjs").Outcome>} */
const ENDINGS = {
  "session.execution.succeeded": "ok",
  "session.execution.failed": "error",
  "session.execution.interrupted": "cancelled",
};

export default {
  id: "skilld",
  /** @param {Json} context */
  server: async (context) => (await guarded(version1, printed)(context)) ?? {},
  setup: guarded(version2, logged),
};

/** @param {Json} context */
function version1({ client }) {
  if (isSwitchedOff()) return {};
  /** @type {Warn} */
  const warn = (message) => {
    printed(message);
    const body = { title: "skilld", message, variant: "warning" };
    guarded(() => client.tui.showToast({ body }), printed)();
  };
  const turns = new Turns(connect(warn), {
    warn,
    describe: async (id) => {
      const { data } = await client.session.get({ path: { id } });
      return { parent: data?.parentID, workdir: data?.directory };
    },
    interrupt: async (id) => client.session.abort({ path: { id } }),
  });
  /** @type {Map<string, string>} No hook can add to a request, so they ride on a tool's result. */
  const notes = new Map();
  /** @type {Map<string, [string, number]>} Each waits for its prompt, which may never be sent. */
  const pastes = new Map();

  /** @param {Json} part */
  const partUpdated = ({ sessionID, type, id, callID, tool, state, tokens, cost }) => {
    const live = turns.latest(sessionID);
    if (type === "step-finish") live?.afterModel(id, { tokens, cost });
    if (type === "tool" && state.status === "error")
      live?.afterTool(callID, tool, state.error, true);
  };

  return allGuarded(warn, {
    "command.execute.before": ({ sessionID, command }, { parts }) => {
      const body = parts.find((/** @type {Json} */ part) => part.text?.includes(SKILL_BODY));
      if (body) pastes.set(sessionID, [command, body.text.length / CHARS_PER_TOKEN]);
    },
    "chat.params": async ({ sessionID, agent, model }) => {
      if (agent === "title") return; // It runs beside the turn, and no event has its usage.
      const live = await turns.open(sessionID);
      const paste = pastes.get(sessionID);
      if (paste) live.turn.paste(...paste);
      pastes.delete(sessionID);
      await live.awaitUsage(); // Its event has no time, so it must come before the next call.
      const decision = await live.beforeModel({ model: model.id, provider: model.providerID });
      if (decision.verdict === "wrap_up") throw new Refusal(decision.marker);
      if (decision.text) notes.set(sessionID, decision.text);
    },
    "tool.execute.before": async ({ sessionID, callID, tool }, { args }) => {
      await (await turns.open(sessionID)).beforeTool(callID, tool, args);
    },
    "tool.execute.after": async ({ sessionID, callID, tool, args }, result) => {
      const { exit, sessionId } = result?.metadata ?? {};
      if (tool === "task") await turns.release(sessionId, !args?.background);
      turns.live(sessionID)?.afterTool(callID, tool, result?.output ?? result, Boolean(exit));
      if (notes.has(sessionID) && typeof result?.output === "string") {
        result.output += `\n\n${notes.get(sessionID)}`;
        notes.delete(sessionID);
      }
    },
    event: async ({ event: { type, properties } }) => {
      const live = turns.live(properties?.sessionID);
      if (type === "message.part.updated") partUpdated(properties.part);
      else if (type === "session.error" && live) {
        live.outcome = properties.error?.name === "MessageAbortedError" ? "cancelled" : "error";
      } else if (type === "session.idle") {
        notes.delete(properties.sessionID);
        await turns.end(properties.sessionID);
      } else await approval(live, type, properties);
    },
    dispose: () => turns.close(),
  });
}

/** @param {Json} context */
async function version2({ session, tool, event }) {
  if (isSwitchedOff() || !session?.hook) return undefined; // Version 1 calls this too.
  if (process.argv.includes("--service")) {
    // They are those of whoever started the service, and it works for everybody.
    for (const name of ["SKILLD_ORIGIN", "SKILLD_JOB", "SKILLD_RUN"]) delete process.env[name];
  }
  const turns = new Turns(connect(logged), {
    warn: logged,
    describe: async (sessionID) => {
      const { parentID, location } = await session.get({ sessionID });
      return { parent: parentID, workdir: location?.directory };
    },
    interrupt: async (sessionID) => session.interrupt({ sessionID }),
  });
  /** @type {Map<string, import("./turns.mjs").Route>} By session, until their usage comes. */
  const compactions = new Map();
  /** @type {Map<string, string[]>} Each waits for its prompt, which may never be sent. */
  const pastes = new Map();

  const sessionHooks = allGuarded(logged, {
    prompt: ({ sessionID, prompt }) => {
      const skills = (prompt.skills ?? []).map((/** @type {Json} */ skill) => skill.id);
      if (skills.length) pastes.set(sessionID, skills);
    },
    context: async (request) => {
      const { sessionID, model } = request;
      const live = await turns.open(sessionID);
      for (const skill of pastes.get(sessionID) ?? []) live.turn.paste(skill);
      pastes.delete(sessionID);
      const { verdict, text } = await live.beforeModel(routeOf(model));
      if (verdict === "wrap_up") request.tools = {};
      if (text) request.messages.push({ role: "user", content: [{ type: "text", text }] });
    },
    "model.request": ({ sessionID, kind, model }) => {
      if (kind === "compaction") compactions.set(sessionID, routeOf(model));
    },
    // The model has ended its reply, and the host is about to end the turn.
    "experimental.idle": async ({ sessionID }) => {
      const live = turns.live(sessionID);
      if (!live) return;
      const { turn } = live;
      // Only an error is shown to the person. A parent needs its subagent's wrap-up instead.
      if (turn.stop && !live.isSubagent) throw new Refusal(turn.stop.marker);
      if (!turn.deferred.length || !turn.skillDone()) return;
      while (turn.skillDone());
      await turn.poll();
      const text = turn.takeNotes();
      if (text) await session.synthetic({ sessionID, text });
    },
  });

  const toolHooks = allGuarded(logged, {
    "execute.before": async ({ sessionID, id, tool, input }) => {
      await (await turns.open(sessionID)).beforeTool(id, tool, input);
    },
    "execute.after": async ({ sessionID, id, tool, status, result, error }) => {
      const facts = result?.metadata ?? {};
      if (tool === "subagent") await turns.release(facts.sessionID, facts.status === "completed");
      const failed = status !== "completed" || Boolean(facts.exit);
      turns.live(sessionID)?.afterTool(id, tool, result?.content ?? error?.message, failed);
    },
  });

  /** @param {Json} event */
  const heard = async ({ id, type, created, data }) => {
    const { sessionID } = data;
    const live = turns.live(sessionID);
    if (type === "session.step.ended" || type === "session.step.failed") {
      turns.latest(sessionID)?.afterModel(id, data, created);
    } else if (type.startsWith("session.compaction.")) {
      const route = compactions.get(sessionID);
      if (!compactions.delete(sessionID) || !data.tokens) return;
      const { turn } = turns.latest(sessionID) ?? (await turns.open(sessionID));
      const charge = { ...route, key: id, hostCostUsd: data.cost || undefined };
      turn.afterSideCall(usageOf(data.tokens), charge);
    } else if (type === "session.skill.activated") {
      if (live) live.turn.paste(data.id, data.text.length / CHARS_PER_TOKEN);
      else pastes.set(sessionID, [data.id]);
    } else if (type in ENDINGS) {
      if (!live?.hasAskedSince(created)) await turns.end(sessionID, ENDINGS[type]);
    } else await approval(live, type, data);
  };

  const types = [
    ...Object.keys(ENDINGS),
    ...["session.step.ended", "session.step.failed", "session.skill.activated"],
    ...["session.compaction.ended", "session.compaction.failed"],
    ...["permission.asked", "permission.replied"],
  ];
  guarded(async () => {
    for await (const each of event.subscribe({ types })) guarded(heard, logged)(each);
  }, logged)();
  for (const [name, hook] of Object.entries(sessionHooks)) await session.hook(name, hook);
  for (const [name, hook] of Object.entries(toolHooks)) await tool.hook(name, hook);
  return guarded(() => turns.close(), logged);
}

/** @param {Json} model */
function routeOf(model) {
  return { model: model.id, provider: model.providerID };
}

/**
 * The plugin only watches these requests. It never answers one.
 * @param {import("./turns.mjs").LiveTurn | undefined} live
 * @param {string} type
 * @param {Json} request
 */
async function approval(live, type, request) {
  if (type === "permission.asked") await live?.approval(request.id, true);
  if (type === "permission.replied") await live?.approval(request.requestID, false);
}

/** @param {Warn} warn */
function connect(warn) {
  let receipt;
  try {
    receipt = JSON.parse(
      fs.readFileSync(new URL("../../../../receipt.json", import.meta.url), "utf8"),
    );
  } catch {
    warn("the plugin's receipt cannot be read. Run `skilld attach opencode` again.");
  }
  const { SKILLD_SOCKET, SKILLD_STATE } = process.env;
  const [socket, state] = [SKILLD_SOCKET || receipt?.socket, SKILLD_STATE || receipt?.state];
  return new Client({ socket, state, warn });
}

/**
 * @template T
 * @param {(...args: any[]) => T | Promise<T>} action
 * @param {Warn} warn
 * @returns {(...args: any[]) => Promise<T | undefined>}
 */
function guarded(action, warn) {
  return async (...args) => {
    try {
      return await action(...args);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      const cause = error instanceof Error ? error.message : "no cause was given";
      warn(`the plugin failed, so a step may have gone ungoverned: ${cause}`);
      return undefined;
    }
  };
}

/**
 * @param {Warn} warn
 * @param {Handlers} handlers
 */
function allGuarded(warn, handlers) {
  return Object.fromEntries(Object.entries(handlers).map(([name, f]) => [name, guarded(f, warn)]));
}

/** @type {Warn} */
function printed(message) {
  try {
    fs.writeSync(2, `skilld: ${message}\n`);
  } catch {
    // Nobody is reading.
  }
}

/** @type {Warn} Version 2 runs plugins in a server, which has no way to the person's screen. */
function logged(message) {
  printed(message);
  try {
    const data = process.env.XDG_DATA_HOME || path.join(os.homedir(), ".local/share");
    const line = `${new Date().toISOString()} skilld: ${message}\n`;
    fs.appendFileSync(path.join(data, "opencode/log/opencode.log"), line);
  } catch {
    // There is nowhere else to say it.
  }
}
