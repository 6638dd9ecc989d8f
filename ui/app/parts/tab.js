// Tells the app which browser tab this is; see tab.py.

const KEY = "graindex-tab";

function newName() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export default function (component) {
  if (!window.graindexTab) {
    const name = (window.graindexTab = sessionStorage.getItem(KEY) ?? newName());
    // A duplicated tab gets a copy of this storage, so the name is there only while we are away.
    const store = (isAway) => (isAway ? sessionStorage.setItem(KEY, name) : sessionStorage.removeItem(KEY));
    document.addEventListener("visibilitychange", () => store(document.hidden));
    window.addEventListener("pagehide", () => store(true));
    store(document.hidden);
  }
  sender(component)(window.graindexTab);
}
