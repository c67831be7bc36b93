// A run's page. It asks each second what has changed.
"use strict";

const ROWS = 25;

// The table may have been fetched after these trials ended, and so have them already.
async function addRows(html) {
  const body = document.querySelector("[data-follows]");
  if (!body) return;
  body.insertAdjacentHTML("afterbegin", html);
  const byNumber = new Map([...body.rows].map((row) => [Number(row.dataset.trial), row]));
  const newest = [...byNumber].sort(([a], [b]) => b - a).map(([, row]) => row);
  body.replaceChildren(...newest.slice(0, ROWS));
  if (newest.length > ROWS && !document.querySelector("#trials nav")) await showTrials("");
}

// What was typed or chosen in the part's forms stays.
function replace(part, html) {
  const typed = [...part.querySelectorAll("form[id] [name]")].map((field) => [field.form.id, field]);
  part.innerHTML = html;
  for (const [id, old] of typed) {
    const field = document.getElementById(id)?.elements.namedItem(old.name);
    if (field?.type === "file") field.files = old.files;
    else if (field) field.value = old.value;
  }
}

questions.publish = async (form) => {
  const reply = await reach("api/v1/models");
  const taken = reply?.ok && (await reply.json()).items.find(({ name }) => name === form.elements.name.value);
  form.elements.expected_release.value = taken ? taken.release : 0; // only what was agreed to is replaced
  return taken && `Programs that call “${taken.name}” now get the model of run ${taken.job}. Replace it?`;
};

async function follow() {
  const reply = await reach(`${base}/news?${new URLSearchParams(seen)}`);
  if (reply?.status === 404) location.reload(); // it was deleted
  if (!reply?.ok) return;
  const news = await reply.json();
  if (news.since !== seen.done) return; // another call has brought this news
  if (news.more.some((name) => !document.querySelector(`[data-figure=${name}]`))) location.reload(); // its first curve
  seen = news.seen;
  // All HTML here was escaped by the server's templates.
  for (const [part, html] of Object.entries(news.parts)) replace(document.getElementById(part), html);
  if ("model" in news.parts) startThreshold();
  if (news.rows) await addRows(news.rows);
  if (seen.done) document.getElementById("figures").hidden = false;
  watchFigures();
  inView.forEach(update);
}

async function showTrials(query) {
  const reply = await reach(`${base}/table${query}`);
  if (reply?.ok) document.getElementById("trials").innerHTML = await reply.text();
}

document.getElementById("trials").addEventListener("click", async (event) => {
  const link = event.target.closest("a");
  if (!link?.search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  history.replaceState(null, "", `${link.href}#trials`);
  await showTrials(link.search);
  [...document.querySelectorAll("#trials a")].find((next) => next.textContent === link.textContent)?.focus();
});

document.addEventListener("changed", () => {
  seen.rest = "changed"; // whatever the form did, the buttons are then drawn again
  follow();
});

startThreshold();
watchFigures();
(async function keepFollowing() {
  try {
    if (!document.hidden) await follow();
  } finally {
    setTimeout(keepFollowing, ["queued", "running"].includes(seen.state) ? 1000 : 3000);
  }
})();
