// Forms with data-call go to the REST API without leaving the page, so a refusal loses no input.
"use strict";

// Like fetch, but it shows a lost connection until a later call gets through.
// The header makes messages name the page's fields, and not the command line's options.
async function reach(url, options) {
  let reply = null;
  try {
    reply = await fetch(url, { ...options, headers: { ...options?.headers, "Tuner-Dashboard": "1" } });
  } catch {
    // The banner says so.
  }
  const isDown = !reply || [502, 503, 504].includes(reply.status);
  document.getElementById("offline").hidden = !isDown;
  if (reply?.status === 401 && !("stays" in document.body.dataset)) location.reload(); // which leads to the login page
  return isDown ? null : reply;
}

function valueOf(field) {
  if (field.type === "textarea") return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (field.type === "number") return field.valueAsNumber + Number(field.dataset.plus ?? 0);
  return "json" in field.dataset ? JSON.parse(field.value) : (field.files?.[0] ?? field.value);
}

// By a form's id: a function that gives further values to send, and one that says whether to send.
const [additions, beforeSending] = [{}, {}];

// A field goes into the address where that has its {name}, or where it has data-in-query.
function requestOf(form, address, agreed = {}) {
  const [values, query] = [{}, []];
  for (const field of form.elements) {
    if (!field.name || (field.value === "" && !field.querySelector("[data-is-sent]:checked"))) continue;
    if (address.includes(`{${field.name}}`)) address = address.replace(`{${field.name}}`, encodeURIComponent(field.value));
    else if ("inQuery" in field.dataset) query.push(`&${field.name}=${encodeURIComponent(field.value)}`);
    else values[field.name] = valueOf(field);
  }
  Object.assign(values, additions[form.id]?.(), agreed);
  const url = address + query.join("");
  if (!form.querySelector("[type=file][name]")) return { url, body: JSON.stringify(values), headers: { "Content-Type": "application/json" } };
  const body = new FormData();
  for (const [name, value] of Object.entries(values)) for (const each of [value].flat()) body.append(name, each);
  return { url, body, headers: {} };
}

// Chromium will not read a file that has changed on disk since it was chosen. Firefox reads it,
// but sends it with its old size, which cuts the request short or leaves it hanging.
async function isUnchanged(file) {
  let size = 0;
  try {
    await file.stream().pipeTo(new WritableStream({ write: (chunk) => void (size += chunk.length) }));
  } catch {
    return false;
  }
  return size === file.size;
}

// The API says "n_trials: Input should be greater than 0." Beside its field, that needs no name.
function inPlainWords(message, name) {
  if (!message.startsWith(`${name}: `)) return message;
  return message
    .slice(name.length + 2)
    .replace(/ \w+(\.\w+)*: .*/, "") // another field's fault, which is shown once this one is mended
    .replace(/^Input should be greater than or equal to/, "Enter at least")
    .replace(/^Input should be less than or equal to/, "Enter at most")
    .replace(/^Input should be greater than/, "Enter more than")
    .replace(/^Input should be a valid integer.*/, "Enter a whole number.")
    .replace(/^Input should be a valid number.*/, "Enter a number.")
    .replace(/^String should have/, "Enter")
    .replace(/^Value error, (.)/, (_, first) => first.toUpperCase());
}

function clearRefusal(form) {
  form.querySelector(".error[role]")?.remove();
  form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
}

function showRefusal(form, { detail, field: name }) {
  clearRefusal(form);
  const named = form.elements.namedItem(name ?? "file");
  const field = named && named.type !== "hidden" ? named : null;
  const message = document.createElement("p");
  message.className = "error";
  message.role = "alert";
  message.textContent = inPlainWords(detail, name);
  const container = field?.closest(".field, .toolbar");
  (container && form.contains(container) ? container : (form.querySelector("[data-refusals]") ?? form)).append(message);
  field?.setAttribute("aria-invalid", "true");
  const options = field?.closest("details") ?? (detail.includes(" “") && form.querySelector("[data-opens-on-error]"));
  if (options) options.open = true;
  return field;
}

// A proxy's refusal is a page of its own.
async function refusalIn(reply) {
  if (!reply) return { detail: "The service cannot be reached. Try again in a moment.", field: "" };
  const fallback = reply.status === 413 ? "The file is larger than the service accepts." : `The service answered ${reply.status}.`;
  return reply.json().catch(() => ({ detail: fallback }));
}

function showNotes(form, notes) {
  const items = notes.map((note) => Object.assign(document.createElement("li"), { textContent: note }));
  const list = Object.assign(document.createElement("ul"), { className: "warnings", role: "status" });
  list.append(...items);
  if (items.length) form.append(list);
}

function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
}

// Sent again unchanged after a lost reply, a form does its work only once.
const retryKeys = new WeakMap();
document.addEventListener("input", ({ target }) => target.form && retryKeys.delete(target.form));

// Gives whether the page is about to be left.
async function send(form, agreed) {
  // Not form.dataset, which a field of that name would hide.
  const [call, then, fileName] = ["call", "then", "save"].map((key) => form.getAttribute(`data-${key}`));
  const chooser = form.querySelector("[type=file][name]");
  if (chooser && !(await isUnchanged(chooser.files[0]))) {
    chooser.value = "";
    showRefusal(form, { detail: "The file has changed since you chose it. Choose it again." }).focus();
    return false;
  }
  const [method, address] = call.split(" ");
  const { url, body, headers } = requestOf(form, address, agreed);
  if (!retryKeys.has(form)) retryKeys.set(form, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const reply = await reach(url, { method, body, headers: { ...headers, "Idempotency-Key": retryKeys.get(form) } });
  clearRefusal(form);
  form.querySelector(":scope > .warnings[role]")?.remove();
  if (reply) retryKeys.delete(form);
  if (!reply?.ok) {
    showRefusal(form, await refusalIn(reply))?.focus();
  } else if (fileName) {
    save(await reply.blob(), fileName);
    showNotes(form, JSON.parse(reply.headers.get("Tuner-Notes") ?? "[]"));
  } else if (then) {
    location.assign(then.includes("{id}") ? then.replace("{id}", (await reply.json()).id) : then);
    return true;
  } else if (call.endsWith("/resume") && !call.includes(`/${(await reply.clone().json()).id}/`)) {
    location.assign(`jobs/${(await reply.json()).id}`); // it goes on as a new job
    return true;
  } else if (form.hasAttribute("data-reloads")) {
    location.reload();
    return true;
  } else {
    form.dispatchEvent(new CustomEvent("changed", { bubbles: true, detail: reply }));
  }
  return false;
}

// Asks the form's data-confirm, or the question that the server gives now at its data-ask.
// Gives the values that go with a yes, or null.
async function agreement(form) {
  let question = { text: form.getAttribute("data-confirm"), values: {} };
  if (form.hasAttribute("data-ask")) {
    const reply = await reach(requestOf(form, form.getAttribute("data-ask")).url);
    question = await refusalIn(reply);
    if (!reply?.ok) {
      showRefusal(form, question);
      return null;
    }
  }
  return !question.text || confirm(question.text) ? question.values : null;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.hasAttribute("data-call")) return;
  event.preventDefault();
  const button = form.querySelector("button");
  if (button.disabled) return;
  let isLeaving = false;
  button.disabled = true;
  try {
    const agreed = (await beforeSending[form.id]?.()) !== false && (await agreement(form));
    if (agreed) isLeaving = await send(form, agreed);
  } finally {
    button.disabled = isLeaving; // or a second click could come before the next page does
  }
});

// The browser's own bubble vanishes, and cannot point into a closed section.
document.addEventListener(
  "invalid",
  (event) => {
    const field = event.target;
    if (!field.form?.hasAttribute("data-call")) return;
    event.preventDefault();
    const { stepMismatch, patternMismatch } = field.validity;
    const detail = stepMismatch ? "Enter a whole number." : patternMismatch ? field.title : field.validationMessage;
    showRefusal(field.form, { detail, field: field.name || field.id })?.focus();
  },
  true,
);
