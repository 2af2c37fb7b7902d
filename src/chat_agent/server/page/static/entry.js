// One message as it is shown.

import { copyButton } from "./clipboard.js";
import { $, button, fitHeight, form, h, iconButton, isComposing, submitOnEnter } from "./dom.js";
import { icon } from "./icons.js";
import { t, when } from "./language.js";
import { isPrepared, markdown } from "./markdown.js";
import { attachmentsOf, imageOf, notesOf, reasoningOf, roleOf, textOf } from "./messages.js";
import { attempt } from "./notices.js";
import { why } from "./why.js";

export const markdownIn = ({ raw }) => (roleOf(raw) === "assistant" ? textOf(raw) : "");

/** Differs whenever the entry must be drawn again. */
export function versionOf(entry, activity) {
  const { raw, results } = entry;
  const calls = raw.tool_calls?.map(({ name, args }) => [name, args, activity]);
  const { refused, cut } = notesOf(raw);
  const text = [textOf(raw), isPrepared(markdownIn(entry))];
  return JSON.stringify([text, calls, results.map(textOf), refused, cut]);
}

/** `activity` is the word for a call that has no result. */
export function drawEntry(conversation, entry, activity) {
  const { raw } = entry;
  const role = roleOf(raw);
  const article = h(`article.${role}`, { tabIndex: -1, "aria-label": t(role) });
  let parts = [fold(t(role), h("pre", {}, textOf(raw)))];
  if (role === "user") parts = question(conversation, raw, article);
  if (role === "assistant") parts = reply(conversation, entry, activity);
  article.append(...parts.flat().filter(Boolean));
  return article;
}

export function fold(label, ...contents) {
  return h("details", {}, h("summary", {}, icon("chevron"), label), h("div", {}, ...contents));
}

function question(conversation, raw, article) {
  const text = textOf(raw);
  const edit = iconButton("pencil", t("edit"), () => {
    openEditor(conversation, raw, article, edit);
  }, ".when-idle");
  return [
    attachments(raw),
    text && h("p.bubble", { dir: "auto" }, text),
    "refused" in notesOf(raw) && h("p.note", {}, t("refused")),
    h("div.actions", {}, text && copyButton(t("copy"), text), edit),
  ];
}

function reply(conversation, { raw, results }, activity) {
  const [text, notes, calls] = [textOf(raw), notesOf(raw), raw.tool_calls ?? []];
  const [toggle, panel] = why(conversation.id, raw);
  const regenerate = () => {
    $("message").focus();
    attempt(() => conversation.retry());
  };
  return [
    reasoningOf(raw) && fold(t("reasoning"), h("p.plain", { dir: "auto" }, reasoningOf(raw))),
    text && markdown(text),
    attachments(raw),
    calls.map((call) => {
      const result = results.find((other) => other.tool_call_id === call.id);
      return toolCall(call, result, notes, activity);
    }),
    notes.cut && h("p.note", {}, t("cut")),
    [notes.warnings ?? []].flat().map((warning) => h("p.notice", {}, String(warning))),
    !calls.length && h("div.actions", {},
      toggle,
      copyButton(t("copy"), text),
      iconButton("redo", t("regenerate"), regenerate, ".when-idle.when-last"),
      h("span.note", {}, when(notes.time))),
    !calls.length && panel,
  ];
}

function toolCall(call, result, { held, approved }, activity) {
  let status = result ? result.status === "error" && "callFailed" : activity;
  if (held?.includes(call.id) && approved?.includes(call.id) === false) status = "callRejected";
  const details = fold([h("code", {}, call.name), status && h("span.note", {}, t(status))],
    h("p.note", {}, t("arguments")),
    h("pre", {}, JSON.stringify(call.args, null, 2)),
    result && [h("p.note", {}, t("result")), h("pre", {}, textOf(result)), attachments(result)]);
  if (result) details.dataset.result = result.id;
  return details;
}

function attachments(raw) {
  const shown = attachmentsOf(raw).map((block) => {
    const [src, name] = [imageOf(block), block.metadata?.filename ?? block.file?.filename];
    if (src) return h("img", { src, alt: t("image") });
    return h("span.note", {}, [t("notShown"), name].filter(Boolean).join(" · "));
  });
  return shown.length > 0 && h("div.attachments", {}, shown);
}

function openEditor(conversation, raw, article, opener) {
  const input = h("textarea", {
    value: textOf(raw),
    rows: 1,
    dir: "auto",
    "aria-label": t("editMessage"),
    oninput: () => fitHeight(input),
  });
  const editor = form("form.editor", send,
    input,
    h("div.buttons", {},
      h("span.note", {}, t("editMeaning")),
      button(t("cancel"), () => close(opener)),
      h("button.primary", {}, t("send"))));

  function close(next) {
    editor.remove();
    article.classList.remove("editing");
    next.focus();
  }

  function send() {
    if (!input.value.trim() && !attachmentsOf(raw).length) return;
    attempt(async () => {
      await conversation.edit(raw, input.value);
      close($("message"));
    });
  }

  editor.onkeydown = (event) => {
    if (event.key === "Escape" && !isComposing(event)) close(opener);
  };
  submitOnEnter(input);
  article.classList.add("editing");
  article.append(editor);
  fitHeight(input);
  input.focus();
}
