// Where the user is: `#THREAD`, or `#THREAD/MESSAGE`.

export function addressOf(thread, message) {
  return `#${[thread, message].filter(Boolean).map(encodeURIComponent).join("/")}`;
}

export function currentAddress() {
  try {
    const [thread, message] = location.hash.slice(1).split("/").map(decodeURIComponent);
    return { thread: thread || null, message };
  } catch {
    return { thread: location.hash };
  }
}

/** Changes the address without going anywhere. */
export function replaceAddress(thread, message) {
  history.replaceState(null, "", addressOf(thread, message));
}
