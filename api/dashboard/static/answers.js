// The questions that a run's model answers in place: the score by a column, and one row's
// prediction. An answer goes as soon as anything that it was worked out from changes.
"use strict";

function clearAnswer(form) {
  if (!form) return;
  form.asked = null;
  form.querySelector(".answer").replaceChildren();
  clearRefusal(form);
}

async function showAnswer(form, url, options) {
  clearAnswer(form);
  const [asked, answer] = [(form.asked = {}), form.querySelector(".answer")];
  answer.textContent = "Working…";
  const reply = await reach(url, options);
  const found = reply?.ok ? { html: await reply.text() } : await refusalIn(reply);
  if (form.asked !== asked) return;
  answer.innerHTML = found.html ?? ""; // escaped by the server's templates
  if (found.detail) showRefusal(form, found);
}

function showSlices() {
  const form = document.getElementById("slices");
  if (form?.elements.by.value) showAnswer(form, `${base}/slices?by=${encodeURIComponent(form.elements.by.value)}`);
  else clearAnswer(form);
}

function predictRow(form) {
  const cells = [...form.querySelectorAll("[data-column]")].map((field) => [field.dataset.column, field.value === "" ? null : valueOf(field)]);
  const threshold = document.getElementById("predict").elements.threshold;
  const body = JSON.stringify({ row: Object.fromEntries(cells), threshold: threshold?.value ? threshold.valueAsNumber : null });
  showAnswer(form, `${base}/predict`, { method: "POST", body, headers: { "Content-Type": "application/json" } });
}

document.addEventListener("input", ({ target: field }) => {
  if (field.form?.id === "slices") showSlices();
  if (field.form?.id === "row" || (field.name || field.id) === "threshold") clearAnswer(document.getElementById("row"));
});
document.addEventListener("submit", (event) => {
  if (event.target.id !== "row") return;
  event.preventDefault();
  predictRow(event.target);
});
