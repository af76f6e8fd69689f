/**
 * Takes skills out of a session's index. The only hook that may edit the system prompt is a
 * replacement for all sessions, so it reads in that prompt whose it is.
 */

import { remember } from "./turns.mjs";

/** @typedef {import("../../../client/skilld.mjs").Client} Client */
/** @typedef {import("../../../client/skilld.mjs").Place} Place */
/** @typedef {import("./live.mjs").Json} Json */

const REASONS = ["explicit_only", "other_transport"];
const PLAN_MS = 1000;
// This is tried on every text of every request, so it must stay linear.
const INDEX_TO_SESSION = /<available_skills>[^]*\nRuntime: .*?\bsession=(\S+)/;
const ENTRY = / *<skill>\s*<name>([^<]*)<\/name>[^]*?<\/skill>\n/g;

export class Hiding {
  /** @type {Map<string, Set<string>>} By session key, as the system prompt gives it. */
  #hidden = new Map();
  #client;

  /** @param {Client} client */
  constructor(client) {
    this.#client = client;
  }

  /**
   * Ask the daemon what the turn is not to be shown.
   * @param {Place} place
   * @param {Json} context
   * @param {string} prompt A skill that it names stays, since the model is told to look it up.
   */
  async plan({ lane, host, profile, workdir }, { sessionKey, channel }, prompt) {
    const asked = { lane, host, profile, workdir, transport: channel, wait_ms: PLAN_MS };
    /** @type {Json[]} */
    const skills = (await this.#client.call("plan", asked))?.skills ?? [];
    const said = prompt.replaceAll("_", "-");
    const names = skills
      .filter(({ load, reason }) => load === "hidden" && REASONS.includes(reason))
      .map(({ name }) => name)
      .filter((name) => !said.includes(name.replaceAll("_", "-")));
    remember(this.#hidden, String(sessionKey).replace(/:run:[^:]+$/, ""), new Set(names));
  }

  /** For `registerTextTransforms`. */
  get replacement() {
    /** @type {(text: string, sessionKey: string) => string} */
    const to = (text, sessionKey) =>
      text.replace(ENTRY, (entry, name) => (this.#hidden.get(sessionKey)?.has(name) ? "" : entry));
    return { from: INDEX_TO_SESSION, to };
  }
}
