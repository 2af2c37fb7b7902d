// The user's conversations on the server, and how the page names and orders them.

import { call } from "./api.js";
import { t } from "./language.js";

const pathOf = (id, action) => ["threads", encodeURIComponent(id), action].filter(Boolean).join("/");

/** The user's conversations, the last one used first. */
export async function list() {
  const found = await call("GET", "threads");
  return found.filter((thread) => !thread.metadata.importing).sort(byActivity);
}

export const get = (id) => call("GET", pathOf(id));
export const remove = (id) => call("DELETE", pathOf(id));

/** Resolves to `{ thread, messages, waiting, failure }`. */
export const view = (id) => call("GET", pathOf(id, "view"));

export function rename(id, name) {
  return call("PUT", pathOf(id, "name"), { body: { name }, subject: name.trim() });
}

export const titleOf = (thread) => thread.title || t("untitled");
export const lastActive = (thread) => new Date(thread.active_at);
export const byActivity = (one, other) => lastActive(other) - lastActive(one);
