// Forms with data-call go to the REST API without leaving the page, so a refusal loses no input.
"use strict";

// Like fetch, but it shows a lost connection until a later call gets through.
async function reach(url, options) {
  let reply = null;
  try {
    reply = await fetch(url, options);
  } catch {
    // The banner says so.
  }
  const isDown = !reply || [502, 503, 504].includes(reply.status);
  document.getElementById("offline").hidden = !isDown;
  if (reply?.status === 401) location.reload(); // which leads to the login page
  return isDown ? null : reply;
}

function bodyOf(form) {
  const filled = [...form.elements].filter((field) => field.name && field.value !== "");
  if (form.querySelector("[type=file]")) {
    const body = new FormData();
    for (const field of filled) body.append(field.name, field.files?.[0] ?? field.value);
    return { body };
  }
  const valueOf = (field) => {
    if (field.multiple) return [...field.selectedOptions].map((option) => option.value);
    return field.type === "number" ? field.valueAsNumber + Number(field.dataset.plus ?? 0) : field.value;
  };
  const body = JSON.stringify(Object.fromEntries(filled.map((field) => [field.name, valueOf(field)])));
  return { body, headers: { "Content-Type": "application/json" } };
}

// Messages name the command line's options; here the fields have the same names.
function inPageTerms(message) {
  return message.replace(/(?<!\S)--([a-z])([a-z-]*)/g, (_, first, rest) => `“${first.toUpperCase()}${rest.replace("-", " ")}”`);
}

function clearRefusal(form) {
  form.querySelector(".error")?.remove();
  form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
}

function showRefusal(form, { detail, field: name }) {
  clearRefusal(form);
  const named = form.elements.namedItem(name ?? "file");
  const field = named && named.type !== "hidden" ? named : null;
  const message = document.createElement("p");
  message.className = "error";
  message.role = "alert";
  message.textContent = inPageTerms(detail);
  const container = field?.closest(".field, .toolbar");
  (container && form.contains(container) ? container : form).append(message);
  field?.setAttribute("aria-invalid", "true");
  const options = field?.closest("details") ?? (detail.includes(" --") && form.querySelector("[data-opens-on-error]"));
  if (options) options.open = true;
  return field;
}

function showNotes(form, notes) {
  const items = notes.map((note) => Object.assign(document.createElement("li"), { textContent: inPageTerms(note) }));
  const list = Object.assign(document.createElement("ul"), { className: "warnings", role: "status" });
  list.append(...items);
  if (items.length) form.append(list);
}

function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  // Not form.dataset, which a field of that name would hide.
  const [call, then, question, fileName] = ["call", "then", "confirm", "save"].map((key) => form.getAttribute(`data-${key}`));
  if (!call) return;
  event.preventDefault();
  if (question && !confirm(question)) return;
  const [method, url] = call.split(" ");
  const button = form.querySelector("button");
  button.disabled = true;
  const reply = await reach(url, { method, ...bodyOf(form) });
  button.disabled = false;
  clearRefusal(form);
  form.querySelector(":scope > .warnings")?.remove();
  if (!reply) {
    showRefusal(form, { detail: "The service cannot be reached. Try again in a moment.", field: "" });
  } else if (!reply.ok) {
    showRefusal(form, await reply.json())?.focus();
  } else if (fileName) {
    save(await reply.blob(), fileName);
    showNotes(form, JSON.parse(reply.headers.get("Tuner-Notes") ?? "[]"));
  } else if (then) {
    location.assign(then.includes("{id}") ? then.replace("{id}", (await reply.json()).id) : then);
  } else {
    document.dispatchEvent(new Event("changed"));
  }
});
