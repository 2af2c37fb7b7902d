// The memory panel: the switch, and the user's facts.

import { call, me } from "./api.js";
import { $, button, fill, form, h, iconButton } from "./dom.js";
import { t } from "./language.js";
import * as storage from "./storage.js";

const LONGEST_FACT = 200;

/** "user" or "thread": the switch's choice, or else the server's. */
export const memoryMode = () => storage.read(`memory:${me.user}`) ?? me.memory;

export function setUpMemory() {
  const panel = $("memory");
  $("open-memory").onclick = () => {
    drawSwitch();
    panel.showModal();
    change();
  };
  $("close-memory").onclick = () => panel.close();
  panel.onpointerdown = (event) => {
    const isOutside = event.clientX < panel.getBoundingClientRect().left;
    if (isOutside) panel.close();
  };
  $("shared").onchange = () => {
    storage.write(`memory:${me.user}`, $("shared").checked ? "user" : "thread");
    drawSwitch();
  };
  $("add-fact").onsubmit = (event) => {
    event.preventDefault();
    change(async () => {
      await call("PUT", "facts", { body: { text: $("new-fact").value } });
      $("new-fact").value = "";
    });
  };
  // Another tab may have flipped it.
  addEventListener("storage", drawSwitch);
  drawSwitch();
}

function drawSwitch() {
  const isOn = memoryMode() === "user";
  $("shared").checked = isOn;
  $("open-memory").classList.toggle("on", isOn);
  $("shared-meaning").textContent = t(isOn ? "sharedOn" : "sharedOff");
  $("facts-meaning").textContent = t(isOn ? "factsOn" : "factsOff");
}

/** Does the action, if there is one, and then shows what the server holds. */
async function change(action) {
  fill($("facts-error"));
  try {
    await action?.();
    const { known } = await call("GET", "facts");
    const hadFocus = $("facts").contains(document.activeElement);
    fill($("facts"), known.map(row), !known.length && h("li.note", {}, t("noFacts")));
    if (hadFocus) $("new-fact").focus();
  } catch (error) {
    fill($("facts-error"), error.message);
  }
}

function row({ topic, text }) {
  const item = h("li");
  // A fact added by hand has a topic such as "note-1", which says nothing.
  const isNamed = !/^note-\d+$/.test(topic);
  const name = isNamed ? topic : text;
  const forget = () => change(() => call("DELETE", "facts", { query: { topic } }));
  const editButton = iconButton("pencil", t("editFact", name), edit);

  function show() {
    return fill(item,
      h("p", { dir: "auto" }, isNamed && h("span.note", {}, topic), text),
      editButton,
      iconButton("trash", t("forgetFact", name), forget));
  }

  function edit() {
    const input = h("input", { value: text, required: true, maxLength: LONGEST_FACT });
    input.setAttribute("aria-label", t("fact"));
    const save = () => {
      change(() => call("PUT", "facts", { body: { topic, text: input.value } }));
    };
    const cancel = () => {
      show();
      editButton.focus();
    };
    fill(item, form("form", save, input, h("div.buttons", {},
      button(t("cancel"), cancel), h("button.primary", {}, t("save")))));
    input.focus();
  }

  return show();
}
