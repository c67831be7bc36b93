// Browsers may keep a page in memory for the Back button, even if told not to store it. Its reader
// may have logged out since, so such a page is hidden and asked for again.
"use strict";

addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  document.body.style.display = "none";
  location.reload();
});
