// Shows what the checks find, each time the settings change.
"use strict";

const settings = document.getElementById("settings");
const checks = document.getElementById("checks");
let latest = 0;

async function check() {
  const mine = ++latest;
  clearRefusal(settings); // now, because a slow reply must not wipe a later refusal of Start
  checks.textContent = settings.elements.target.value ? "Checking…" : "";
  if (!checks.textContent) return;
  const reply = await reach("/checks", { method: "POST", ...bodyOf(settings) });
  const found = await reply?.json();
  if (mine !== latest) return;
  checks.innerHTML = found?.html ?? ""; // escaped by the server's templates
  if (found?.detail) showRefusal(settings, found);
}

// Only these decide what is found. Redrawing for the others would move Start from under a click.
for (const name of ["target", "task", "group", "time_column", "drop", "keep"]) {
  settings.elements[name].addEventListener("change", check);
}
check();
