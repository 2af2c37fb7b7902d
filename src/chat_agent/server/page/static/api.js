// Requests to the server, and its refusals as sentences that name the next step.

import { t } from "./language.js";
import * as storage from "./storage.js";

const address = new URLSearchParams(location.search);
const who = { user: address.get("user") ?? "", graph: address.get("graph") ?? "" };
let key = storage.read("key", "sessionStorage") ?? storage.read("key");

/** Who the server takes us for, and what it can do. `identify` fills it in. */
export const me = {};
export const hooks = { onKeyRefused() {} };

export class Failure extends Error {
  /** `status` is 0 when no answer came. */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
    this.isFinal = [400, 403, 404, 410, 413, 422].includes(status);
  }
}

export async function identify() {
  return Object.assign(me, await call("GET", "me"));
}

export function useKey(value, { keep = false } = {}) {
  key = value;
  storage.write("key", keep ? value : null);
  storage.write("key", keep ? null : value, "sessionStorage");
}

/** Resolves to the JSON, or with `asText` the text, that one of our routes answers. */
export async function call(method, path, { asText, ...options } = {}) {
  const text = await connected((await request(method, path, options)).text());
  return asText ? text : parse(text || "null");
}

/** `subject` is what the request is about, for a refusal that names it. */
export async function request(method, path, { query, body, signal, subject } = {}) {
  const url = `chat/api/${path}?${new URLSearchParams({ ...who, ...query })}`;
  const headers = {};
  // A header cannot hold other characters, and `fetch` would throw.
  if (key) headers["x-api-key"] = key.replace(/[^ -~]/g, "?");
  if (body) {
    headers["content-type"] = "application/json";
    body = new Blob([JSON.stringify(body)]);
    // The server hangs up on a body that is too large, which looks like being offline.
    if (body.size > me.max_request_mb * 2 ** 20) {
      throw new Failure(t("tooLarge", me.max_request_mb), 413);
    }
  }
  const response = await connected(fetch(url, { method, headers, body, signal }));
  if (response.ok) return response;
  if (response.status === 401) hooks.onKeyRefused();
  throw new Failure(await refusal(response, subject), response.status);
}

/** The server-sent events of a response, as `[name, data]`. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, name, data] = ["", "", ""];
  for (let part; !(part = await connected(reader.read())).done; ) {
    const lines = (rest + part.value).split(/\r?\n/);
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event:")) name = line.slice(6).trim();
      else if (line.startsWith("data:")) data += line.slice(5);
      else if (!line) {
        if (data.trim()) yield [name, parse(data)];
        [name, data] = ["", ""];
      }
    }
  }
}

/** Keeps long integers whole: an id in a tool's arguments must be approved as it is. */
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value);
}

function connected(promise) {
  return promise.catch(() => Promise.reject(new Failure(t("offline"))));
}

async function refusal(response, subject) {
  const { status } = response;
  const body = await response.json().catch(() => null);
  const said = body?.detail ?? body?.message ?? `HTTP ${status}`;
  const detail = typeof said === "string" ? said : JSON.stringify(said);
  const wait = Number(response.headers.get("retry-after") ?? /(\d+) seconds/.exec(detail)?.[1]);
  if (body?.code) return t(body.code, subject);
  if (status === 401) return t("needsKey");
  if (status === 409) return t("busy");
  if (status === 429 && wait) return t("tooFast", wait);
  return status >= 500 ? t("serverError", detail) : detail;
}
