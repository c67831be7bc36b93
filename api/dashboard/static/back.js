// Browsers may keep a page in memory for the Back button, even if told not to store it. The service
// has moved on since, and the reader may have logged out, so such a page is asked for again.
"use strict";

addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  document.body.style.display = "none";
  location.reload();
});
