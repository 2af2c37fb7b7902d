// What is known of one conversation, and what can be asked of it. It draws nothing.

import { Failure } from "./api.js";
import { givenInAddress } from "./graph.js";
import { t } from "./language.js";
import { memoryMode } from "./memory.js";
import { isAnswer, lastSaid, merged } from "./messages.js";
import { Run } from "./run.js";
import * as threads from "./threads.js";

/** Its events: "change"; "start" once a run is accepted; and "end" when that run is over. */
export class Conversation extends EventTarget {
  thread = null;
  messages = [];
  /** What the conversation waits for, if anything: `{ calls, question, token }`. */
  waiting = null;
  warnings = new Set();
  run = null;
  /** How the last run ended, if not well: `{ failure }`, `{ lost }` or `{ stopped, partial }`. */
  ending = null;
  #runs = 0;

  /** With no id, nothing is stored until something is said. */
  constructor(id = null) {
    super();
    this.id = id;
    this.isLoaded = !id;
  }

  /** Catches up with the server, and follows a reply that is still being written. */
  async refresh() {
    if (!this.id || this.run) return;
    const runs = this.#runs;
    const view = await threads.view(this.id);
    if (runs !== this.#runs) return;
    this.#become(view);
    if (view.thread.status === "busy") this.#rejoin();
    else this.#tell("change");
  }

  // Each of these resolves once the server has accepted the turn, and throws if it has not.

  /** While the graph waits with a question of its own, what is typed answers it. */
  send(text, attachments) {
    if (this.waiting?.question && !attachments.length) {
      return this.#act("answer", { typed: text, seen: this.waiting.token });
    }
    return this.#start("send", { id: this.id, text, attachments });
  }

  retry() {
    return this.#act("retry", { last: lastSaid(this.messages)?.id });
  }

  edit(raw, text) {
    return this.#act("edit", { message: raw.id, text, last: lastSaid(this.messages)?.id });
  }

  decide(waiting, decisions) {
    return this.#act("decide", { decisions, seen: waiting.token });
  }

  #act(action, body) {
    return this.#start(`threads/${this.id}/${action}`, body);
  }

  async #start(path, body) {
    if (this.run) throw new Failure(t("busy"), 409);
    const { state, context } = givenInAddress();
    // An answer goes on with a turn whose state the graph may have changed since.
    const given = { context, memory: memoryMode(), ...("seen" in body ? {} : { state }) };
    const run = this.#begin();
    let start;
    try {
      start = await run.start(path, { ...body, ...given });
      if (!start) throw new Failure(t("offline"));
    } catch (error) {
      // The conversation was changed elsewhere, and the user should see how.
      if (error.status === 410) await this.#read().catch(() => {});
      this.run = null;
      this.#tell("change");
      throw error;
    }
    [this.thread, this.id] = [start.thread, start.thread.thread_id];
    this.#accept(start);
    this.#tell("start", "change");
    this.#finish(run, () => this.#follow(run)).then(() => {
      // A proxy or a sleeping phone can end the stream while the run goes on.
      if (!run.ending && !run.isStopped) this.refresh().catch(() => {});
    });
  }

  #rejoin() {
    const run = this.#begin();
    this.ending = null;
    return this.#finish(run, async () => {
      const start = await run.join(this.id);
      if (!start) return this.#read();
      this.#accept(start);
      this.#tell("change");
      return this.#follow(run, { joined: true });
    });
  }

  #begin() {
    this.#runs += 1;
    this.run = new Run();
    this.#tell("change");
    return this.run;
  }

  #accept({ changes }) {
    this.messages = merged(this.messages, changes);
    this.waiting = this.ending = null;
  }

  async #follow(run, { joined = false } = {}) {
    for await (const { stored, warning } of run.changes()) {
      if (stored) this.messages = merged(this.messages, [stored]);
      if (warning) this.warnings.add(warning);
      this.#tell("change");
    }
    const { ending } = run;
    if (ending?.reply) this.waiting = ending.waiting;
    if (joined || !ending?.reply || ending.reload) await this.#read();
    const isOwed = !isAnswer(lastSaid(this.messages) ?? {});
    if (run.isStopped && isOwed) this.ending = { stopped: true, partial: run.partial };
    else if (ending?.text && !ending.stopped) this.ending = { failure: ending.text };
  }

  async #finish(run, work) {
    try {
      await work();
    } catch (error) {
      this.ending = { lost: error.message, partial: run.partial };
    }
    this.run = null;
    this.#tell("change", "end");
  }

  async #read() {
    this.#become(await threads.view(this.id));
  }

  #become({ thread, messages, waiting, failure }) {
    if (this.ending?.lost || messages.at(-1)?.id !== this.messages.at(-1)?.id) this.ending = null;
    Object.assign(this, { thread, messages, waiting, isLoaded: true });
    if (failure) this.ending ??= { failure };
  }

  #tell(...names) {
    for (const name of names) this.dispatchEvent(new Event(name));
  }
}
