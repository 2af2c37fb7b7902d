// The list of conversations, and searching them.

import { addressOf } from "./address.js";
import { call } from "./api.js";
import { $, button, fill, h, isComposing } from "./dom.js";
import { t, when } from "./language.js";
import { announce, errorCard } from "./notices.js";
import * as threads from "./threads.js";

const STEP = 100;
const DAY = 24 * 60 * 60 * 1000;
const TYPING_PAUSE = 250;
const list = $("conversations");

let known = [];
let currentId = null;
let most = STEP;
let changes = 0;
let search = null;

export function setUpSidebar() {
  let timer;
  const searchSoon = (event) => {
    clearTimeout(timer);
    if (!event.isComposing) timer = setTimeout(find, TYPING_PAUSE);
  };
  $("search").addEventListener("input", searchSoon);
  $("search").addEventListener("compositionend", searchSoon);
  $("open-sidebar").onclick = () => setDrawer(true);
  $("close-sidebar").onclick = $("shade").onclick = () => setDrawer(false);
  $("sidebar").onkeydown = (event) => {
    if (event.key === "Escape" && !isComposing(event)) setDrawer(false);
  };
  matchMedia("(width <= 48rem)").onchange = () => setDrawer(false);
}

/** On a phone, the sidebar slides over the conversation. */
export function setDrawer(open) {
  if (open === $("main").inert) return;
  $("main").inert = $("skip").inert = open;
  $("app").classList.toggle("drawer", open);
  $("open-sidebar").setAttribute("aria-expanded", open);
  $(open ? "close-sidebar" : "open-sidebar").focus();
}

export async function loadThreads() {
  const before = changes;
  try {
    const found = await threads.list();
    if (before !== changes) return loadThreads();
    known = found;
    drawList();
  } catch (error) {
    if (!known.length) fill(list, errorCard({ text: error.message, retry: loadThreads }));
  }
}

/** Adds or updates a thread; null removes it. */
export function noteThread(id, thread) {
  changes += 1;
  known = [thread, ...known.filter((other) => other.thread_id !== id)].filter(Boolean);
  known.sort(threads.byActivity);
  if (search && !thread) find();
  drawList();
}

export function markCurrent(id) {
  currentId = id;
  for (const link of list.querySelectorAll("a")) {
    if (link.hash === addressOf(id)) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
}

function drawList() {
  if (search) return;
  const groups = Map.groupBy(known.slice(0, most), ageOf);
  const showMore = () => {
    most += STEP;
    drawList();
    list.querySelectorAll("a")[most - STEP].focus();
  };
  show(
    [...groups].map(([age, members]) => group(t(age), members.map(threadLink))),
    known.length > most && button(t("showMore"), showMore, ".quiet.more"),
    !known.length && h("p.note", {}, t("noConversations")));
}

async function find() {
  const text = $("search").value.trim();
  search?.abort();
  search = text ? new AbortController() : null;
  if (!search) return drawList();
  const { signal } = search;
  const folded = (words) => words.normalize("NFKC").toLowerCase();
  const titled = known.filter((thread) => folded(threads.titleOf(thread)).includes(folded(text)));
  const titles = () => group(t("inTitles"), titled.slice(0, STEP).map(threadLink));
  show(titles(), h("p.note", {}, t("searching")));
  try {
    const matches = await call("GET", "search", { query: { text }, signal });
    if (signal.aborted) return;
    const count = titled.length + matches.length;
    show(
      titles(),
      group(t("inMessages"), matches.map((match) => matchLink(match, text))),
      !count && h("p.note", {}, t("found", 0)));
    announce(t("found", count));
  } catch (error) {
    if (!signal.aborted) show(titles(), errorCard({ text: error.message, retry: find }));
  }
}

function show(...children) {
  const focused = list.contains(document.activeElement) && document.activeElement.hash;
  fill(list, ...children);
  markCurrent(currentId);
  if (focused) [...list.querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
}

function ageOf(thread) {
  const days = (new Date().setHours(0, 0, 0, 0) - threads.lastActive(thread)) / DAY;
  if (days <= 0) return "today";
  if (days <= 1) return "yesterday";
  return days <= 7 ? "thisWeek" : "older";
}

function group(title, links) {
  const items = links.map((link) => h("li", {}, link));
  return links.length > 0 && h("div", {}, h("h2", {}, title), h("ul", {}, items));
}

function threadLink(thread) {
  const title = threads.titleOf(thread);
  return h("a", { href: addressOf(thread.thread_id), title, dir: "auto" }, title);
}

function matchLink(match, text) {
  const words = text.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pieces = match.text.split(new RegExp(`(${words.join("|")})`, "i"));
  return h("a.match", { href: addressOf(match.conversation_id, match.message_id) },
    h("span.quote", {}, pieces.map((piece, at) => (at % 2 ? h("mark", {}, piece) : piece))),
    h("span.note", {}, [match.conversation, when(match.time)].filter(Boolean).join(" · ")));
}
