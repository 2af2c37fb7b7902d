// The standard thread API, used as chat_agent.client uses it, so that both see the same things.

import { Failure, json, me } from "./api.js";
import { t } from "./language.js";

export const GRAPH = "agent";
const PAGE = 1000;
const TITLE_LENGTH = 40;
const WITHOUT_MESSAGES = [
  "thread_id", "metadata", "status", "created_at", "updated_at", "state_updated_at",
];

function search(query) {
  const select = me.selects ? WITHOUT_MESSAGES : undefined;
  return json("POST", "threads/search", { body: { ...query, select } });
}

/** The user's threads that have this metadata, the last one used first. */
export async function list(metadata = {}) {
  const found = [];
  for (let page = null; !page || page.length === PAGE; found.push(...page)) {
    page = await search({
      metadata: { owner: me.user, ...metadata },
      limit: PAGE,
      offset: found.length,
      sort_by: "created_at",
      sort_order: "asc",
    });
  }
  return found.filter((thread) => !thread.metadata.importing).sort(byActivity);
}

export async function get(id) {
  let thread;
  try {
    if (/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(id)) {
      [thread] = me.selects ? await search({ ids: [id] }) : [await json("GET", `threads/${id}`)];
    }
  } catch (error) {
    if (error.status !== 404) throw error;
  }
  if (thread?.metadata.owner !== me.user) throw new Failure(t("noSuchConversation"), 404);
  return thread;
}

export function create(firstWords) {
  const letters = [...firstWords.trim().replace(/\s+/g, " ")];
  if (letters.length > TITLE_LENGTH) letters.splice(TITLE_LENGTH - 1, Infinity, "…");
  const metadata = { owner: me.user, graph_id: GRAPH, title: letters.join(""), wants_title: true };
  return json("POST", "threads", { body: { metadata } });
}

export async function rename(id, typed) {
  const name = typed.normalize("NFC").trim();
  if (!name) throw new Failure(t("nameEmpty"), 400);
  if ((await list({ name })).some((other) => other.thread_id !== id)) {
    throw new Failure(t("nameTaken", name), 400);
  }
  return json("PATCH", `threads/${id}`, { body: { metadata: { name } } });
}

export const remove = (id) => json("DELETE", `threads/${id}`);
export const state = (id) => json("GET", `threads/${id}/state`);

/** Changes the transcript with no model call, and leaves nothing waiting to run. */
export function write(id, messages) {
  const body = { values: { messages, jump_to: "end" }, as_node: "model" };
  return json("POST", `threads/${id}/state`, { body });
}

export const titleOf = ({ metadata }) => String(metadata.name || metadata.title || t("untitled"));

export function lastActive({ metadata, state_updated_at, updated_at }) {
  // An imported conversation keeps its own date until its first run.
  const imported = metadata.assistant_id ? null : metadata.last_said;
  return new Date(imported || state_updated_at || updated_at);
}

export const byActivity = (one, other) => lastActive(other) - lastActive(one);
