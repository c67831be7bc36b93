// Shows what the checks find, and which columns they leave out, each time the settings change.
"use strict";

const settings = document.getElementById("settings");
const checks = document.getElementById("checks");
const switches = [...document.querySelectorAll("#columns [role=switch]")];
const { target, task, metric, weight } = settings.elements;
let latest = 0;

// A switch that the user has not touched follows the checks.
function showColumns({ used, findings = [] }) {
  const byColumn = Map.groupBy(findings, ([column]) => column);
  const usedColumns = used && new Set(used);
  for (const toggle of switches) {
    const role = { [weight.value]: "The weight", [target.value]: "The target" }[toggle.value];
    const isApart = typeof role === "string";
    toggle.disabled = isApart;
    toggle.checked = !isApart && (toggle.dataset.list ? toggle.dataset.list === "keep" : (usedColumns?.has(toggle.value) ?? true));
    const words = [isApart && role, "new" in toggle.dataset && "New since the earlier run", ...(byColumn.get(toggle.value) ?? []).map(([, text]) => text)];
    const row = toggle.closest("tr");
    row.querySelector(".findings").textContent = [...new Set(words.filter(Boolean))].join(". ");
    row.classList.toggle("left-out", !toggle.checked && !isApart);
  }
}

function offerMetrics({ metrics = [], usual_metric: usual = "as suits the target" }) {
  const chosen = metric.value;
  metric.replaceChildren(new Option(usual, ""), ...metrics.filter((name) => name !== usual).map((name) => new Option(name)));
  metric.value = metrics.includes(chosen) ? chosen : "";
}

async function check() {
  const mine = ++latest;
  clearRefusal(settings); // now, because a slow reply must not wipe a later refusal of Start
  checks.textContent = target.value ? "Checking…" : "";
  if (!target.value) return showColumns({});
  const { url, ...request } = requestOf(settings, "checks");
  const reply = await reach(url, { method: "POST", ...request });
  const found = reply ? await refusalIn(reply) : {};
  if (mine !== latest) return;
  checks.innerHTML = found.html ?? ""; // escaped by the server's templates
  if (found.detail && !settings.querySelector(".error")) showRefusal(settings, found);
  if (found.metrics) offerMetrics(found);
  showColumns(found);
}

settings.addEventListener("change", ({ target: field }) => {
  if (field.role === "switch") {
    // Switching back leaves the column to the checks again, so that no leak is kept by a slip.
    if (field.dataset.list && !("new" in field.dataset)) delete field.dataset.list;
    else field.dataset.list = field.checked ? "keep" : "drop";
  }
  if (field === target) {
    task.value = "";
    for (const toggle of switches) if (toggle.dataset.list === "keep" && !("new" in toggle.dataset)) delete toggle.dataset.list;
  }
  if (field === target || field === task) offerMetrics({});
  if (field === target || field === weight) showColumns({});
  if (field.role === "switch" || field.type === "select-one") check();
});
// Not on leaving the field: clearing its refusal then would move Start from under the click.
settings.elements.folds.addEventListener("input", check);
check();
