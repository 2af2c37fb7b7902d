// Renaming, exporting and deleting a conversation.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { $, h } from "./dom.js";
import { t } from "./language.js";
import { attempt } from "./notices.js";
import * as threads from "./threads.js";

const LONGEST_NAME = 200;

export function setUpMenu({ currentThread, onRenamed, onDeleted }) {
  const actions = {
    rename: (thread) => rename(thread, onRenamed),
    "export-markdown": (thread) => attempt(() => save(thread, "md")),
    "export-json": (thread) => attempt(() => save(thread, "json")),
    delete: async (thread) => (await remove(thread)) && onDeleted(thread.thread_id),
  };
  for (const [id, action] of Object.entries(actions)) {
    $(id).onclick = () => {
      $("menu").hidePopover();
      $("open-menu").focus();
      action(currentThread());
    };
  }
}

function rename(thread, onRenamed) {
  const value = threads.titleOf(thread);
  const name = h("input", { value, required: true, maxLength: LONGEST_NAME });
  return ask({
    title: t("rename"),
    text: t("nameMeaning"),
    fields: [h("label", {}, t("name"), name)],
    action: t("save"),
    submit: async () => onRenamed(await threads.rename(thread.thread_id, name.value)),
  });
}

function remove(thread) {
  return ask({
    title: t("deleteQuestion"),
    text: t("deleteMeaning", threads.titleOf(thread)),
    action: t("delete"),
    isDangerous: true,
    submit: () => threads.remove(thread.thread_id).catch((error) => {
      if (error.status !== 404) throw error;
    }),
  });
}

async function save(thread, extension) {
  const options = { query: { markdown: extension === "md" }, asText: true };
  const text = await call("GET", `threads/${thread.thread_id}/export`, options);
  const href = URL.createObjectURL(new Blob([text]));
  h("a", { href, download: `${threads.titleOf(thread)}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
