// Words, numbers and dates in the browser's language.

import en from "./en.js";
import zh from "./zh.js";

const locale = navigator.languages.find((tag) => /^(en|zh)\b/i.test(tag)) ?? "en";
const words = /^zh/i.test(locale) ? zh : en;
export const language = words === zh ? "zh-Hans" : "en";

export function t(key, ...values) {
  return typeof words[key] === "function" ? words[key](...values) : words[key];
}

export const number = new Intl.NumberFormat(language).format;

export function when(time) {
  const date = new Date(time ?? NaN);
  if (Number.isNaN(date.getTime())) return "";
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(language, isToday ? { timeStyle: "short" } : { dateStyle: "medium" });
}
