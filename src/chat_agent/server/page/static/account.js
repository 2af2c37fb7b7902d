// Who the user is: asking for a key, and signing out.

import { hooks, identify, me, useKey } from "./api.js";
import { forgetDrafts } from "./composer.js";
import { ask } from "./dialog.js";
import { $, h } from "./dom.js";
import { t } from "./language.js";

/** Resolves once the server knows who we are. */
export async function signIn() {
  try {
    await identify();
  } catch (error) {
    if (error.status !== 401) throw error;
    await askForKey();
  }
  hooks.onKeyRefused = async () => {
    hooks.onKeyRefused = () => {};
    await askForKey();
    // The new key may be someone else's.
    location.reload();
  };
  $("account").hidden = !me.user;
  $("user").append(h("span", {}, me.user));
  $("sign-out").hidden = !me.has_keys;
  $("sign-out").onclick = () => {
    useKey(null);
    forgetDrafts();
    location.replace(location.pathname);
  };
}

function askForKey() {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const keep = h("input", { type: "checkbox" });
  return ask({
    title: t("keyTitle"),
    text: t("keyMeaning"),
    fields: [h("label", {}, t("key"), key), h("label.check", {}, keep, t("keepKey"))],
    action: t("signIn"),
    isRequired: true,
    async submit() {
      useKey(key.value.trim(), { keep: keep.checked });
      try {
        await identify();
      } catch (error) {
        useKey(null);
        throw error.status === 401 ? new Error(t("wrongKey")) : error;
      }
    },
  });
}
