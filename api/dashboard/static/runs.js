// Keeps the list of runs up to date, and the ticks for a comparison across its pages.
"use strict";

const ticked = new Set();
const list = document.getElementById("list");

function showTicks() {
  sessionStorage.setItem("ticked", JSON.stringify([...ticked]));
  for (const box of list.querySelectorAll("[name=job]")) box.checked = ticked.has(box.value);
  const compare = document.getElementById("compare");
  compare.disabled = ticked.size > Number(compare.dataset.most);
  compare.textContent = compare.disabled ? `Tick ${compare.dataset.most} at most` : `Compare selected${ticked.size ? ` (${ticked.size})` : ""}`;
  document.getElementById("untick").hidden = !ticked.size;
}

// While the rows are the same, only their changed cells are replaced, so that no click is lost.
function show(fresh) {
  const [before, after] = [list, fresh].map((each) => [...each.querySelectorAll("tbody tr")]);
  if (before.map((row) => row.id).join() === after.map((row) => row.id).join()) {
    const cells = after.flatMap((row) => [...row.cells]);
    before.flatMap((row) => [...row.cells]).forEach((cell, index) => cell.isEqualNode(cells[index]) || cell.replaceWith(cells[index]));
  } else {
    const focused = document.activeElement.closest("tr")?.id;
    list.replaceChildren(...fresh.children);
    if (focused) document.getElementById(focused)?.querySelector("input").focus();
    showTicks();
  }
}

async function refresh() {
  try {
    const reply = document.hidden ? null : await reach(location.href);
    if (!reply?.ok) return;
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("list");
    if (list && fresh) show(fresh);
    else if (list || fresh) location.reload();
  } finally {
    setTimeout(refresh, 2000);
  }
}

if (list) {
  list.addEventListener("change", ({ target: box }) => {
    ticked[box.checked ? "add" : "delete"](box.value);
    showTicks();
  });
  document.getElementById("untick").onclick = () => {
    ticked.clear();
    showTicks();
  };
  document.getElementById("compare").onclick = () => location.assign(`compare?${new URLSearchParams([...ticked].map((id) => ["job", id]))}`);
  for (const filter of document.querySelectorAll("#filters select")) filter.onchange = () => filter.form.submit();
  const recall = () => {
    ticked.clear();
    for (const id of JSON.parse(sessionStorage.getItem("ticked") ?? "[]")) ticked.add(id);
    showTicks();
  };
  recall();
  addEventListener("pageshow", recall); // after Back, since another page may have changed them
}
setTimeout(refresh, 2000);
