// What is entered in a form with data-keeps is stored in the browser's history, and so outlasts a
// reload, Back, and the form being drawn again.
//
// The browser's own restoring is switched off everywhere, with autocomplete="off". It sets fields
// at a time of its own and tells no script, so that whatever was worked out from them is wrong.
"use strict";

function draftFields(form) {
  const isEntered = ({ type, name }) => !["file", "checkbox", "submit", "button"].includes(type) && !(type === "hidden" && name);
  return [...form.elements].filter((field) => (field.name || field.id) && isEntered(field));
}

function keepDraft(form) {
  const entries = draftFields(form).map((field) => [field.name || field.id, [field.value, field.selectedOptions?.[0]?.text]]);
  history.replaceState({ ...history.state, [form.id]: Object.fromEntries(entries) }, "");
}

// Two options may have one value. A list with data-is-open gets options that come later.
function choose(select, value, text) {
  const alike = [...select.options].filter((option) => option.value === value);
  if (!alike.length && "isOpen" in select.dataset) select.add((alike[0] = new Option(text, value)));
  const option = alike.find((each) => each.text === text) ?? alike[0];
  if (option) option.selected = true;
}

function restoreDrafts(within) {
  for (const form of within.querySelectorAll("form[data-keeps]")) {
    for (const field of draftFields(form)) {
      const [value, text] = history.state?.[form.id]?.[field.name || field.id] ?? [field.value];
      const isChanged = value !== field.value;
      if (field.options) choose(field, value, text);
      else field.value = value;
      if (isChanged) field.closest("details")?.setAttribute("open", "");
    }
  }
}

document.addEventListener("input", ({ target: { form } }) => form?.hasAttribute("data-keeps") && keepDraft(form));
restoreDrafts(document);
