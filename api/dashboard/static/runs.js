// Keeps the cells of unfinished runs up to date, and leaves ticks and focus alone.
"use strict";

async function refresh() {
  if (!document.hidden && document.querySelector(".status.running, .status.queued, #empty")) {
    const reply = await reach(location.href);
    const page = new DOMParser().parseFromString(reply?.ok ? await reply.text() : "", "text/html");
    if (document.getElementById("empty") && page.querySelector(".runs")) location.reload();
    for (const cell of page.querySelectorAll("[data-live]")) document.getElementById(cell.id)?.replaceWith(cell);
  }
  setTimeout(refresh, 3000);
}

setTimeout(refresh, 3000);
