// Shows a new key's token, which no page can show again.
"use strict";

// The first key locks this page's reader out, which must not take the token from the screen.
document.getElementById("add").addEventListener("submit", () => (document.body.dataset.stays = ""));

document.addEventListener("changed", async ({ target: form, detail: reply }) => {
  delete document.querySelector("main").dataset.live;
  document.getElementById("keys").hidden = true;
  document.getElementById("token").textContent = (await reply.json()).token;
  document.getElementById("made").hidden = false;
  form.hidden = true;
});
