// The filters of the list of runs, and the ticks for a comparison, which hold across its pages.
"use strict";

const ticked = () => JSON.parse(sessionStorage.getItem("ticked") ?? "[]");
const asQuery = (ids) => new URLSearchParams(ids.map((id) => ["job", id]));

function setTicks(ids) {
  sessionStorage.setItem("ticked", JSON.stringify(ids));
  const compare = document.getElementById("compare");
  if (!compare) return;
  for (const box of document.querySelectorAll("[name=job]")) box.checked = ids.includes(box.value);
  compare.disabled = ids.length > Number(compare.dataset.most);
  compare.textContent = compare.disabled ? `Tick ${compare.dataset.most} at most` : `Compare selected${ids.length ? ` (${ids.length})` : ""}`;
  document.getElementById("untick").hidden = !ids.length;
}

async function showTicksOfExistingRuns() {
  const asked = ticked();
  setTicks(asked);
  const reply = asked.length ? await reach(`existing?${asQuery(asked)}`) : null;
  if (!reply?.ok) return;
  const existing = (await reply.json()).map(String);
  setTicks(ticked().filter((id) => existing.includes(id) || !asked.includes(id)));
}

document.addEventListener("change", ({ target: field }) => {
  if (field.matches("#filters select")) field.form.submit();
  if (field.name === "job") setTicks(field.checked ? [...ticked(), field.value] : ticked().filter((id) => id !== field.value));
});
document.addEventListener("click", ({ target: { id } }) => {
  if (id === "untick") setTicks([]);
  if (id === "compare") location.assign(`compare?${asQuery(ticked())}`);
});
document.addEventListener("refreshed", showTicksOfExistingRuns);
showTicksOfExistingRuns();
