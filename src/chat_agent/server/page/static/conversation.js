// What is known of one conversation, and all that can be done in it. It draws nothing.

import { Failure } from "./api.js";
import { t } from "./language.js";
import { memoryMode } from "./memory.js";
import {
  again, asShown, attachmentsOf, isAnswer, lastSaid, merged, pendingIn, removal,
  roleOf, textOf, unsavedResults, userMessage,
} from "./messages.js";
import { Run } from "./run.js";
import * as threads from "./threads.js";

/** Its events: "change"; "start" once a run is accepted; and "end" when that run is over. */
export class Conversation extends EventTarget {
  thread = null;
  messages = [];
  pending = [];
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
    // Before the state, or a run could end between the two and be missed by both.
    const thread = await threads.get(this.id);
    const state = await threads.state(this.id);
    if (runs !== this.#runs) return;
    this.thread = thread;
    this.#become(state);
    if (thread.status === "busy") this.#rejoin();
    else this.#tell("change");
  }

  // Each of these resolves once the server has accepted the run, and throws if it has not.

  send(text, attachments) {
    return this.#start(async () => {
      if (!this.id) {
        this.thread = await threads.create(text);
        this.id = this.thread.thread_id;
      }
      return { input: { messages: [userMessage(text, attachments, memoryMode())] } };
    });
  }

  /** Replaces the last answer, or finishes a turn that failed. Tools' results are kept. */
  retry() {
    return this.#start(async () => {
      await this.#checkUnchanged();
      const last = lastSaid(this.messages);
      return { input: { messages: isAnswer(last) ? [again(last)] : unsavedResults(this.messages) } };
    });
  }

  edit(raw, text) {
    return this.#start(async () => {
      await this.#checkUnchanged();
      const at = this.messages.findIndex(({ id }) => id === raw.id);
      if (at < 0) throw new Failure(t("noSuchMessage"), 410);
      const later = this.messages.slice(at + 1).filter((other) => roleOf(other) !== "system");
      const edited = userMessage(text, attachmentsOf(raw), memoryMode(), raw.id);
      return { input: { messages: [...later.map(removal), edited] } };
    });
  }

  decide(pending, decisions) {
    return this.#start(async () => {
      await this.#checkUnchanged(pending);
      return { command: { resume: { [pending[0].interrupt]: { decisions } } } };
    });
  }

  async #start(prepare) {
    if (this.run) throw new Failure(t("busy"), 409);
    const [run, wasNew] = [this.#begin(), !this.id];
    let what;
    try {
      what = await prepare();
      await run.start(this.id, what);
    } catch (error) {
      if (wasNew && this.id) {
        // The server refused the run, so it should keep nothing.
        await threads.remove(this.id).catch(() => {});
        this.id = this.thread = null;
      }
      this.run = null;
      this.#tell("change");
      throw error;
    }
    const input = what.input?.messages ?? [];
    this.messages = merged(this.messages, input.map(asShown));
    this.pending = [];
    this.ending = null;
    this.#tell("start", "change");
    this.#follow(run, input).then(() => {
      // A proxy or a sleeping phone can end the stream while the run goes on.
      const isSettled = run.failure || run.isStopped || this.pending.length;
      if (!isSettled && !isAnswer(lastSaid(this.messages) ?? {})) this.refresh().catch(() => {});
    });
  }

  async #rejoin() {
    const run = this.#begin();
    this.ending = null;
    try {
      const record = await run.join(this.id);
      if (!record) return await this.#finish(run, () => this.#read());
      // A run that has not begun has not saved the user's words.
      const given = record.status === "pending" && (record.kwargs ?? record).input?.messages;
      const input = Array.isArray(given) ? given.filter((raw) => raw.id) : [];
      this.messages = merged(this.messages, input);
      this.pending = [];
      this.#tell("change");
      await this.#follow(run, input, { joined: true });
    } catch (error) {
      await this.#finish(run, () => Promise.reject(error));
    }
  }

  #begin() {
    this.#runs += 1;
    this.run = new Run();
    this.#tell("change");
    return this.run;
  }

  #follow(run, input, { joined = false } = {}) {
    return this.#finish(run, async () => {
      let last = null;
      for await (const { stored = [], pending, warning } of run.changes()) {
        if (stored.length) [this.messages, last] = [merged(this.messages, stored), stored.at(-1)];
        if (pending) this.pending = pending;
        if (warning) this.warnings.add(warning);
        this.#tell("change");
      }
      // A stream also ends quietly when its run is cancelled, or its events are lost.
      if (joined || !(this.pending.length || (last && isAnswer(last)))) await this.#read();
      if (run.failure) this.ending = { failure: run.failure };
      else if (run.isStopped) await this.#keepUnsaved(run, input);
    });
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

  async #keepUnsaved(run, input) {
    // A run that was stopped before it began has not saved what the user said.
    const said = input.find((raw) => raw.type === "human");
    const isSaved = (raw) => raw.id === said.id && textOf(raw) === textOf(said);
    const words = said && !this.messages.some(isSaved) ? input : [];
    const unsaved = [...unsavedResults(this.messages), ...words];
    if (unsaved.length) {
      await threads.write(this.id, unsaved);
      await this.#read();
    }
    const last = lastSaid(this.messages);
    if (last && !isAnswer(last)) this.ending = { stopped: true, partial: run.partial };
  }

  /** What was decided on one transcript must not be done to another. */
  async #checkUnchanged(pending = this.pending) {
    const mark = (calls) => JSON.stringify([lastSaid(this.messages)?.id, calls]);
    const shown = mark(pending);
    await this.#read();
    if (mark(this.pending) !== shown) throw new Failure(t("changed"), 410);
  }

  async #read() {
    this.#become(await threads.state(this.id));
  }

  #become(state) {
    const lastShown = this.messages.at(-1)?.id;
    this.messages = state.values?.messages ?? [];
    this.pending = pendingIn(state.interrupts);
    this.isLoaded = true;
    if (this.ending?.lost || this.messages.at(-1)?.id !== lastShown) this.ending = null;
    // A failed step keeps its exception as Python prints it.
    const error = state.tasks?.find((task) => task.error)?.error;
    const failure = /^ModelError\((["'])(.*)\1\)$/s.exec(error)?.[2].replace(/\\(['\\])/g, "$1");
    if (failure) this.ending ??= { failure };
  }

  #tell(...names) {
    for (const name of names) this.dispatchEvent(new Event(name));
  }
}
