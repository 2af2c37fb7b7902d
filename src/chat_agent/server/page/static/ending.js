// What follows the last stored message: a reply being written, approvals, or what went wrong.

import { approvals, questionCard } from "./approval.js";
import { $, arrange, button, fill, h } from "./dom.js";
import { fold } from "./entry.js";
import { t } from "./language.js";
import { discard, markdown } from "./markdown.js";
import { isAnswer, lastSaid, roleOf } from "./messages.js";
import { attempt, errorCard } from "./notices.js";

export function partialText(partial) {
  return partial?.text ? (partial.missedStart ? "… " : "") + partial.text : "";
}

export class Ending {
  #conversation;
  #kept = new Map();
  #text = "";
  #thought = h("p.plain", { dir: "auto" });
  #label = h("span");
  #reasoning = fold(this.#label, this.#thought);
  #body = h("div");
  #dots = h("div.dots", { role: "img", "aria-label": t("replying") }, h("i"), h("i"), h("i"));
  #reply = h("article.assistant.partial", { "aria-label": t("assistant") });

  constructor(conversation) {
    this.#conversation = conversation;
  }

  /** `now` is the conversation as it was when its Markdown was sent to be rendered. */
  draw(now) {
    const [before, kept] = [this.#kept, new Map()];
    // Kept by what they show, so that typing in a card outlives a redraw.
    const keep = (data, make) => {
      const key = JSON.stringify(data);
      return kept.set(key, before.get(key) ?? make()).get(key);
    };
    const { isRunning, waiting, ending } = now;
    const last = lastSaid(now.messages);
    const isAsked = now.messages.some((raw) => roleOf(raw) === "user");
    const isOwed = isAsked && !isAnswer(last);
    const isReplying = isRunning && isOwed && !waiting;
    arrange($("ending"), [
      (now.partial || isReplying) && this.#drawReply(now.partial, isRunning),
      ...now.warnings.map((text) => keep(text, () => h("p.notice", {}, text))),
      waiting?.calls.length > 0 && keep(waiting, () => approvals(this.#conversation, waiting)),
      waiting?.question && keep(waiting.question, () => questionCard(waiting.question)),
      !isRunning && !waiting && (isOwed || ending?.lost) &&
        keep({ ending }, () => this.#drawOutcome(ending ?? {})),
    ]);
    this.#kept = kept;
  }

  #drawReply(partial, isRunning) {
    const text = partialText(partial);
    if (text !== this.#text) {
      discard(this.#text);
      this.#text = text;
      fill(this.#body, text && markdown(text));
    }
    this.#label.textContent = t(isRunning && !text ? "thinking" : "reasoning");
    this.#thought.textContent = partial?.reasoning ?? "";
    this.#reply.setAttribute("aria-busy", isRunning);
    arrange(this.#reply, [
      partial?.reasoning && this.#reasoning,
      text && this.#body,
      isRunning && this.#dots,
    ]);
    return this.#reply;
  }

  #drawOutcome({ failure, lost, stopped }) {
    const retry = () => {
      $("message").focus();
      attempt(() => (lost ? this.#conversation.refresh() : this.#conversation.retry()));
    };
    if (failure || lost) {
      return errorCard({ title: failure && t("failed"), text: failure ?? lost, retry });
    }
    const text = t(stopped ? "stopped" : "unanswered");
    return h("div.notice", {}, h("p", {}, text), button(t("retry"), retry));
  }
}
