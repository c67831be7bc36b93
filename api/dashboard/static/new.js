// New run. Whenever the form would send something else, the server checks it again. All that the
// page says of the run is drawn by `show`, from the form and the check of the form as it is now.
"use strict";

const settings = document.getElementById("settings");
const fields = settings.elements;
const switches = [...document.querySelectorAll("#columns [role=switch]")];
const directions = [...document.querySelectorAll("#columns select")];
const parameters = JSON.parse(fields.parameter.dataset.usual);
const [TYPING_MILLISECONDS, RETRY_MILLISECONDS] = [300, 2000];

// The user's own "keep" or "drop" for a column. Without one, its switch follows the checks.
const choices = () => new Map(JSON.parse(fields.choices.value));
const roleOf = (column) => ["target", "weight", "exposure"].find((role) => fields[role].value === column);
const isByName = () => "isByName" in fields.model.selectedOptions[0].dataset;
const hasParameter = () => Object.hasOwn(parameters, fields.metric.value);

function parsedSpace() {
  try {
    return JSON.parse(fields.space.value);
  } catch {
    return null;
  }
}

// What takes more than one field to say.
additions.settings = () => {
  const chosen = [...choices()].filter(([column]) => !roleOf(column));
  const lists = ["keep", "drop"].map((list) => [list, chosen.filter(([, choice]) => choice === list).map(([column]) => column)]);
  const directed = directions.filter(({ value, dataset: { column } }) => value && !roleOf(column) && choices().get(column) !== "drop");
  const rules = ["increasing", "decreasing"].map((way) => [way, directed.filter(({ value }) => value === way).map(({ dataset }) => dataset.column)]);
  return {
    ...Object.fromEntries([...lists, ...rules]),
    ...(isByName() && { model: fields.estimator.value.trim(), space: parsedSpace() }),
    ...(hasParameter() && { metric: `${fields.metric.value}:${fields.parameter.value}` }),
    ...(fields.metric.value === "cost" && { costs: JSON.parse(fields.costs.value) }),
  };
};

let checked = { question: null };
let checking = null;
let uploading = null;
let timer = null;

// The name changes nothing that the checks look at.
const question = () => JSON.stringify([{ ...JSON.parse(requestOf(settings, "").body), name: undefined }, fields.space.value]);

function unfinishedField() {
  if (!isByName()) return null;
  if (!fields.estimator.value.trim()) return { detail: "Name an estimator of scikit-learn.", field: "estimator" };
  return fields.space.value.trim() && !parsedSpace() ? { detail: "This is not valid JSON.", field: "space" } : null;
}

async function ask() {
  if (!fields.target.value) return {};
  if (unfinishedField()) return unfinishedField();
  const { url, ...request } = requestOf(settings, "checks");
  const reply = await reach(url, { method: "POST", ...request });
  return { ...(await refusalIn(reply)), isLost: !reply };
}

// One check runs at a time, since each reads the whole table.
function check() {
  checking ??= (async () => {
    if (checked.isLost) checked = { question: null };
    while (checked.question !== question()) {
      const asked = question();
      checked = { ...(await ask()), question: asked };
    }
    show();
    if (checked.isLost) checkIn(RETRY_MILLISECONDS);
  })().finally(() => (checking = null));
  return checking;
}

function checkIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(check, milliseconds);
}

beforeSending.settings = async () => {
  if (uploading && !(await uploading)) return false;
  await check();
  if (checked.detail) showRefusal(settings, inTheForm(checked))?.focus();
  return !checked.detail;
};

// The server blames a setting, which here may be spread over two fields.
function inTheForm({ detail, field }) {
  const second = (field === "model" && isByName() && "estimator") || (field === "metric" && hasParameter() && "parameter");
  return { detail, field: second || field };
}

function show() {
  const isCurrent = !uploading && checked.question === question();
  const found = isCurrent ? checked : {};
  document.getElementById("checks").innerHTML = found.html ?? (isCurrent || !fields.target.value ? "" : "<p>Checking…</p>"); // escaped by the server
  if (found.detail) showRefusal(settings, inTheForm(found));
  else clearRefusal(settings);
  for (const name of ["n_trials", "time_budget", "folds"]) fields[name].placeholder = found.planned?.[name] ?? "";
  if (found.metrics) offerMetrics(found);
  if (found.classes) offerCosts(found.classes);
  document.getElementById("by-name").hidden = !isByName();
  document.getElementById("cost-table").hidden = fields.metric.value !== "cost";
  fields.parameter.closest(".field").hidden = !hasParameter();
  fields.parameter.nextElementSibling.textContent = hasParameter() ? parameters[fields.metric.value][1] : "";
  showColumns(found);
}

function showColumns({ used, findings = [] }) {
  const [byColumn, usedColumns, chosen] = [Map.groupBy(findings, ([column]) => column), new Set(used), choices()];
  for (const toggle of switches) {
    const [column, row] = [toggle.value, toggle.closest("tr")];
    const [role, choice] = [roleOf(column), chosen.get(column)];
    toggle.disabled = Boolean(role);
    toggle.indeterminate = !role && !choice && !used;
    if (!toggle.indeterminate) toggle.checked = !role && (used ? usedColumns.has(column) : choice === "keep");
    const words = [role && `The ${role}`, "new" in toggle.dataset && "New since the earlier run", ...(byColumn.get(column) ?? []).map(([, text]) => text)];
    row.querySelector(".findings").textContent = [...new Set(words.filter(Boolean))].join(". ");
    row.classList.toggle("left-out", !toggle.checked && !toggle.indeterminate && !role);
    row.querySelector("select")?.toggleAttribute("hidden", Boolean(role) || choice === "drop");
  }
}

// A list that stays the same is left alone, because the user may have it open.
function offerMetrics({ metrics = {}, usual_metric: usual = "as suits the target" }) {
  const [{ metric }, offer] = [fields, JSON.stringify([metrics, usual])];
  if (metric.offer === offer) return;
  const chosen = metric.value;
  const groups = Object.entries(metrics).map(([label, names]) => {
    const group = Object.assign(document.createElement("optgroup"), { label });
    group.append(...names.map((name) => new Option(name)));
    return group;
  });
  metric.replaceChildren(new Option(usual, ""), ...groups);
  choose(metric, chosen, chosen);
  metric.offer = offer;
}

// The hidden field `costs` has each mistake's cost. Its table is drawn from it.
function offerCosts(classes) {
  const known = JSON.parse(fields.costs.value);
  if (classes.length === Object.keys(known).length && classes.every((name) => Object.hasOwn(known, name))) return;
  const mistakes = (truth) => Object.fromEntries(classes.filter((label) => label !== truth).map((label) => [label, 1]));
  fields.costs.value = JSON.stringify(Object.fromEntries(classes.map((truth) => [truth, mistakes(truth)])));
  drawCosts();
  if (fields.metric.value === "cost") checkIn(0);
}

function drawCosts() {
  const costs = JSON.parse(fields.costs.value);
  const [classes, table] = [Object.keys(costs), document.querySelector("#cost-table table")];
  const heading = (text) => Object.assign(document.createElement("th"), { textContent: text });
  table.replaceChildren();
  table.insertRow().append(heading("True class"), ...classes.map((label) => heading(`taken for ${label}`)));
  for (const truth of classes) {
    const row = table.insertRow();
    row.append(heading(truth));
    for (const label of classes) {
      const input = Object.assign(document.createElement("input"), { type: "number", step: "any", placeholder: "1", ariaLabel: `${truth} taken for ${label}` });
      input.value = label === truth ? "" : costs[truth][label];
      input.oninput = () => {
        costs[truth][label] = input.value === "" ? 1 : input.valueAsNumber;
        fields.costs.value = JSON.stringify(costs);
      };
      row.insertCell().append(label === truth ? "0" : input);
    }
  }
}

// Switching back leaves the column to the checks again, so that no leak is kept by a slip.
function toggleColumn({ value: column, checked: isOn, dataset }) {
  const chosen = choices();
  if (chosen.has(column) && !("new" in dataset)) chosen.delete(column);
  else chosen.set(column, isOn ? "keep" : "drop");
  fields.choices.value = JSON.stringify([...chosen]);
}

// A column that was harmless for one target may give the next away.
function forgetKeptColumns() {
  const isNew = (column) => switches.some(({ value, dataset }) => value === column && "new" in dataset);
  fields.choices.value = JSON.stringify([...choices()].filter(([column, choice]) => choice === "drop" || isNew(column)));
}

// It is read as its table was, and is deleted with the run. Gives whether it was accepted.
async function uploadTestFile(chooser) {
  const body = new FormData();
  const options = { ...JSON.parse(chooser.dataset.reading), unused: switches.map(({ value }) => value), temporary: true };
  for (const [name, value] of Object.entries({ ...options, file: chooser.files[0] })) for (const each of [value].flat()) body.append(name, each);
  const reply = await reach("api/v1/datasets", { method: "POST", body });
  const table = await refusalIn(reply);
  chooser.value = "";
  chooser.nextElementSibling.textContent = reply?.ok ? "" : table.detail;
  if (reply?.ok) choose(fields.test_dataset, String(table.id), `${table.id} · ${table.name}`);
  uploading = null;
  settleInput(0);
  return Boolean(reply?.ok);
}

function settleInput(millisecondsToCheck) {
  keepDraft(settings);
  show();
  checkIn(millisecondsToCheck);
}

document.addEventListener("input", ({ target: field }) => {
  if (field.form !== settings) return;
  if (field.role === "switch") toggleColumn(field);
  if (field.files?.length) uploading = uploadTestFile(field);
  if (field === fields.target) {
    fields.task.value = "";
    forgetKeptColumns();
  }
  if (field === fields.target || field === fields.task) {
    fields.metric.value = "";
    offerMetrics({});
  }
  if (field === fields.metric && hasParameter()) fields.parameter.value = parameters[field.value][0];
  settleInput(field.matches("select, [type=checkbox]") ? 0 : TYPING_MILLISECONDS);
});

// The other table's page takes this one's place in the history, and so gets its drafts.
document.getElementById("reading").addEventListener("changed", async ({ detail: reply }) => {
  history.replaceState({ ...history.state, reading: undefined }, "", `new/${(await reply.json()).id}${location.search}`);
  location.reload();
});

drawCosts();
show();
check();
