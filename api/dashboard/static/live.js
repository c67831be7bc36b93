// A page whose main element has data-live asks for itself again every so many seconds, and takes
// over what the service has changed. Load this before any script that changes the page.
"use strict";

let lastSent = document.querySelector("main").cloneNode(true);

// Nodes that the service has not changed stay, with whatever was typed, ticked or drawn in them.
function takeOver(shown, before, after) {
  if (before.isEqualNode(after)) return;
  const counts = new Set([shown, before, after].map((node) => node.childNodes.length));
  if (counts.size > 1 || !before.cloneNode().isEqualNode(after.cloneNode())) return shown.replaceWith(after.cloneNode(true));
  [...shown.childNodes].forEach((child, index) => takeOver(child, before.childNodes[index], after.childNodes[index]));
}

async function refresh() {
  const isLive = () => !document.hidden && "live" in document.querySelector("main").dataset;
  const reply = isLive() ? await reach(location.href) : null;
  if (!reply || !isLive()) return;
  if ([403, 404, 422].includes(reply.status)) location.reload(); // which says what has gone
  if (!reply.ok) return;
  const sent = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
  const focused = document.activeElement;
  takeOver(document.querySelector("main"), lastSent, sent);
  lastSent = sent;
  if (!focused.isConnected) document.getElementById(focused.id)?.focus();
  document.dispatchEvent(new Event("refreshed"));
}

(function keepRefreshing() {
  setTimeout(() => refresh().finally(keepRefreshing), 1000 * lastSent.dataset.live);
})();
