// Cards for what a turn waits for: whether tools may run, or the graph's own question.

import { parse } from "./api.js";
import { $, button, fill, form, h } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./language.js";
import { attempt } from "./notices.js";

/** The turn goes on once each call has a decision. */
export function approvals(conversation, waiting) {
  const decisions = waiting.calls.map(() => null);
  const cards = waiting.calls.map((call, at) => card(call, (decision) => decide(at, decision)));

  async function decide(at, decision) {
    decisions[at] = decision;
    const undecided = decisions.indexOf(null);
    if (undecided >= 0) return cards[undecided].element.focus();
    $("message").focus();
    const given = [...decisions];
    if (await attempt(() => conversation.decide(waiting, given))) return;
    decisions.fill(null);
    for (const { ask } of cards) ask();
  }

  return h("div.approvals", {}, cards.map(({ element }) => element));
}

/** The graph's own question. What the user sends next answers it. */
export function questionCard({ text }) {
  return h("section.approval", { "aria-label": t("question") },
    h("h2", {}, t("question")),
    h("p.plain", { dir: "auto" }, text),
    h("p.note", {}, t("questionMeaning")));
}

function card({ name, args }, decide) {
  const title = t("approval", name);
  const body = h("div");
  const element = h("section.approval", { tabIndex: -1, "aria-label": title },
    h("h2", {}, icon("shield"), title), body);
  const row = (...buttons) => h("div.buttons", {}, buttons);

  function ask() {
    fill(body, table(args), row(
      button(t("approve"), () => settle({ type: "approve" }), ".primary"),
      button(t("edit"), edit),
      button(t("reject"), reject)));
  }

  function back() {
    ask();
    element.focus();
  }

  function edit() {
    const value = JSON.stringify(args, null, 2);
    const rows = Math.min(12, value.split("\n").length);
    const input = h("textarea", { value, rows, spellcheck: false, "aria-label": t("arguments") });
    const error = h("p.error", { role: "alert" });
    const submit = () => {
      const edited = objectIn(input.value);
      if (edited) settle({ type: "edit", edited_action: { name, args: edited } });
      else fill(error, t("badArguments"));
    };
    fill(body, form("form", submit, input, error,
      row(h("button.primary", {}, t("approveEdited")), button(t("cancel"), back))));
    input.focus();
  }

  function reject() {
    const input = h("input", { placeholder: t("reason"), "aria-label": t("reason") });
    const submit = () => settle({ type: "reject", message: input.value.trim() });
    fill(body, table(args), form("form", submit, input,
      row(h("button.primary", {}, t("reject")), button(t("cancel"), back))));
    input.focus();
  }

  function settle(decision) {
    const change = () => {
      decide(null);
      back();
    };
    fill(body, table(decision.edited_action?.args ?? args), row(
      h("span.note", {}, t(decision.type === "reject" ? "rejected" : "approved")),
      button(t("change"), change)));
    decide(decision);
  }

  ask();
  return { element, ask };
}

function table(args) {
  return h("dl", {}, Object.entries(args ?? {}).flatMap(([name, value]) => [
    h("dt", {}, name),
    h("dd", {}, typeof value === "string" ? value : JSON.stringify(value, null, 2)),
  ]));
}

function objectIn(text) {
  try {
    return text.trim().startsWith("{") && parse(text);
  } catch {
    return null;
  }
}
