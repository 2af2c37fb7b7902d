// The picker of models, and the words that say which model answered.

import { me } from "./api.js";
import { $, h } from "./dom.js";
import { language, number, t } from "./language.js";
import * as storage from "./storage.js";

const picker = h("select", { id: "model", "aria-label": t("model"), hidden: true });
const storedAs = () => `model:${me.user}`;

/** Amounts have no unit: they are in whatever currency the server's prices are. */
export const money = new Intl.NumberFormat(language, {
  maximumSignificantDigits: 2,
  maximumFractionDigits: 2,
  roundingPriority: "morePrecision",
}).format;

/** What a turn's context needs to reach the chosen model. The default needs nothing. */
export const modelChoice = () => (picker.value ? { model: picker.value } : {});

/** `me.models` holds the names that a turn may choose, the default first. */
export function setUpModels() {
  const [usual, ...others] = me.models;
  if (!others.length) return;
  picker.append(new Option(usual, ""), ...others.map((name) => new Option(name, name)));
  const earlier = storage.read(storedAs());
  picker.value = others.includes(earlier) ? earlier : "";
  picker.onchange = () => storage.write(storedAs(), picker.value || null);
  picker.hidden = false;
  $("title").after(picker);
}

/** A line under a reply that a fallback wrote. */
export function fallbackNote({ model, fallback_for: asked }) {
  return asked && h("p.note.fallback", {}, t("answeredInstead", model, asked));
}

/** Who wrote a reply, if there is a choice, and what it used. */
export function modelNote({ usage_metadata: used }, { model, cost }) {
  const parts = [!picker.hidden && model, cost > 0 && !me.only_chats && t("costs", money(cost))];
  const cached = used?.input_token_details?.cache_read ?? 0;
  const counts = used && [used.input_tokens, cached, used.output_tokens].map(number);
  const title = counts ? t("tokensUsed", ...counts) : "";
  return parts.some(Boolean) && h("span.note.model", { title }, parts.filter(Boolean).join(" · "));
}
