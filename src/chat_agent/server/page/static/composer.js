// The input. A draft stays, here and in storage, until the server has accepted it.

import { me } from "./api.js";
import { $, fill, fitHeight, h, iconButton, isComposing, submitOnEnter } from "./dom.js";
import { imageBlock } from "./images.js";
import { t } from "./language.js";
import { imageOf } from "./messages.js";
import { clearAlert, showAlert } from "./notices.js";
import * as storage from "./storage.js";

const input = $("message");
let conversation = null;
let draftId = null;
let images = [];

// Apart, so that a key press does not write the images again.
const textKey = (id) => `draft:${me.user}:${id}:text`;
const imagesKey = (id) => `draft:${me.user}:${id}:images`;

export function setUpComposer() {
  submitOnEnter(input);
  $("composer").onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  input.oninput = () => setText(input.value);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !isComposing(event)) conversation.run?.stop();
  });
  $("stop").onclick = () => conversation.run?.stop();
  $("attach").onclick = () => $("files").click();
  $("files").onchange = () => {
    attach([...$("files").files]);
    $("files").value = "";
  };
  input.onpaste = (event) => {
    // Office programs put a picture of the copied text beside it.
    if (!event.clipboardData.types.includes("text/plain")) take(event, event.clipboardData);
  };
  $("main").ondragover = (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  $("main").ondrop = (event) => take(event, event.dataTransfer);
  addEventListener("resize", () => fitHeight(input));
}

export function showComposer(shown) {
  if (shown === conversation) return;
  [conversation, draftId] = [shown, shown.id];
  setImages(storage.read(imagesKey(draftId)) ?? []);
  setText(storage.read(textKey(draftId)) ?? "");
}

export function drawComposer() {
  const isRunning = Boolean(conversation.run);
  if (document.activeElement === $(isRunning ? "send" : "stop")) input.focus();
  $("send").hidden = isRunning;
  $("stop").hidden = !isRunning;
  $("send").disabled = !input.value.trim() && !images.length;
}

export function forgetDraft(id) {
  storage.write(textKey(id), null);
  storage.write(imagesKey(id), null);
}

export const forgetDrafts = () => storage.removeAll(`draft:${me.user}:`);

async function send() {
  const [sender, id, text, sent] = [conversation, draftId, input.value, images];
  if (sender.run || !(text.trim() || sent.length)) return;
  clearAlert();
  try {
    if (!sender.isLoaded) await sender.refresh();
    await sender.send(text, sent);
  } catch (error) {
    const retry = sender === conversation && !error.isFinal && send;
    return showAlert({ title: t("notSent"), text: error.message, retry });
  }
  forgetDraft(id);
  if (sender !== conversation) return;
  draftId = sender.id;
  // The user may have gone on typing.
  setText(input.value.startsWith(text) ? input.value.slice(text.length) : input.value);
  setImages(images.filter((image) => !sent.includes(image)));
}

function take(event, { files }) {
  if (!files.length) return;
  event.preventDefault();
  attach([...files]);
}

async function attach(files) {
  const receiver = conversation;
  clearAlert();
  for (const file of files) {
    const block = await imageBlock(file).catch(() => null);
    if (receiver !== conversation) return;
    if (block) setImages([...images, block]);
    else showAlert({ text: t("notImage", file.name) });
  }
  input.focus();
}

function setText(text) {
  // Setting the value ends a composition and empties the undo history.
  if (input.value !== text) input.value = text;
  storage.write(textKey(draftId), text || null);
  fitHeight(input);
  drawComposer();
}

function setImages(blocks) {
  images = blocks;
  storage.write(imagesKey(draftId), images.length ? images : null);
  $("attachments").hidden = !images.length;
  fill($("attachments"), images.map((image) => h("li", {},
    h("img", { src: imageOf(image), alt: image.metadata.name }),
    iconButton("close", t("remove", image.metadata.name), () => {
      setImages(images.filter((other) => other !== image));
      input.focus();
    }))));
  drawComposer();
}
