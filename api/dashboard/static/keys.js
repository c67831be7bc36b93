// Shows a new key's token, which no page can show again.
"use strict";

document.addEventListener("changed", async ({ target: form, detail: reply }) => {
  document.getElementById("token").textContent = (await reply.json()).token;
  document.getElementById("made").hidden = false;
  form.hidden = true;
});
