// What this browser keeps. Storage may be full or forbidden, and the page must work without it.

const PREFIX = "chat-agent:";
const unsaved = new Map();

export function read(name, area = "localStorage") {
  if (unsaved.has(area + name)) return unsaved.get(area + name);
  try {
    return JSON.parse(window[area].getItem(PREFIX + name));
  } catch {
    return null;
  }
}

/** Null removes the value. */
export function write(name, value, area = "localStorage") {
  try {
    window[area].removeItem(PREFIX + name);
    if (value !== null) window[area].setItem(PREFIX + name, JSON.stringify(value));
    unsaved.delete(area + name);
  } catch {
    unsaved.set(area + name, value);
  }
}

export function removeAll(start) {
  try {
    const names = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX + start));
    for (const name of names) localStorage.removeItem(name);
  } catch {
    // Then nothing was kept.
  }
}
