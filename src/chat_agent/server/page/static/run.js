// One run on the server, followed as a stream.

import { events, json, me, request } from "./api.js";
import { memoryMode } from "./memory.js";
import { pendingIn, reasoningOf, roleOf, textOf } from "./messages.js";
import { GRAPH } from "./threads.js";

export class Run {
  id = null;
  /** The reply so far, until it is stored: `{ id, text, reasoning }`. */
  partial = null;
  /** Why the server says that it failed. */
  failure = null;
  isStopped = false;
  #path;
  #response;
  #missedStart = false;
  #abort = new AbortController();
  #stopping = null;

  /** Resolves once the server has accepted it. `what` holds an `input` or a `command`. */
  async start(threadId, what) {
    this.#path = `threads/${threadId}/runs`;
    const body = {
      ...what,
      assistant_id: GRAPH,
      context: { user_id: me.user, memory: memoryMode() },
      stream_mode: ["messages-tuple", "updates", "custom"],
      multitask_strategy: "enqueue",
      on_disconnect: "continue",
      durability: "sync",
    };
    const options = { body, signal: this.#abort.signal };
    this.#response = await request("POST", `${this.#path}/stream`, options);
    this.#identify(/runs\/([\w-]+)/.exec(this.#response.headers.get("content-location"))?.[1]);
  }

  /** Joins the thread's unfinished run. Resolves to its record, or to nothing if there is none. */
  async join(threadId) {
    this.#path = `threads/${threadId}/runs`;
    const newestFirst = await json("GET", `${this.#path}?limit=20`);
    const record = newestFirst.findLast(({ status }) => ["pending", "running"].includes(status));
    if (!record) return null;
    // No replay: the dev server would hold every token of a resumable stream until it exits.
    this.#missedStart = true;
    const options = { signal: this.#abort.signal };
    this.#response = await request("GET", `${this.#path}/${record.run_id}/stream`, options);
    this.#identify(record.run_id);
    return record;
  }

  /** Yields `{ stored, pending, warning }`, each optional, whenever there is something new. */
  async *changes() {
    try {
      for await (const [name, data] of events(this.#response)) {
        if (name === "metadata") this.#opened(data);
        else if (name === "error") this.failure = await this.#reason(data);
        else if (name === "custom" && data?.warning) yield { warning: String(data.warning) };
        else if (name === "updates") yield this.#update(data);
        else if (name === "messages" && this.#grow(...data)) yield {};
      }
    } catch (error) {
      if (!this.isStopped) throw error;
    } finally {
      await this.#stopping;
    }
  }

  async stop() {
    this.isStopped = true;
    if (!this.id || this.#stopping) return;
    const cancel = json("POST", `${this.#path}/${this.id}/cancel?wait=1&action=interrupt`);
    this.#stopping = cancel.then(
      () => this.#abort.abort(),
      // It may have just ended by itself. If not, it goes on, and can be stopped again.
      () => ([this.isStopped, this.#stopping] = [false, null]),
    );
  }

  /** A run's first event. One that is joined has it too, if the server replays unasked. */
  #opened({ run_id }) {
    this.#missedStart = false;
    this.#identify(run_id);
  }

  #identify(id) {
    this.id ??= id;
    if (this.isStopped) this.stop();
  }

  #grow(chunk, source) {
    if (chunk.type !== "AIMessageChunk" || source?.langgraph_node !== "model") return false;
    // A new id means that the model began its reply again.
    const fresh = { text: "", reasoning: "", missedStart: this.#missedStart };
    const before = this.partial?.id === chunk.id ? this.partial : fresh;
    this.#missedStart = false;
    this.partial = {
      ...before,
      id: chunk.id,
      text: before.text + textOf(chunk),
      reasoning: before.reasoning + reasoningOf(chunk),
    };
    return true;
  }

  #update(data) {
    const stored = [data.model, data.tools].flat().flatMap((update) => update?.messages ?? []);
    if (stored.length) this.#missedStart = false;
    if (stored.some((raw) => roleOf(raw) === "assistant")) this.partial = null;
    return { stored, pending: pendingIn(data.__interrupt__) };
  }

  async #reason(data) {
    const streamed = String(data.message ?? JSON.stringify(data));
    // Aegra keeps the reason for the run's record.
    if (!streamed.endsWith("execution failed")) return streamed;
    const record = await json("GET", `${this.#path}/${this.id}`).catch(() => null);
    return record?.error_message || streamed;
  }
}
