// A run's page. It asks each second what has changed.
"use strict";

const ROWS = 25;

// The table may have been fetched after these trials ended, and so have them already.
async function addRows(html) {
  const body = document.querySelector("[data-follows]");
  if (!body) return showTrials(); // they may belong anywhere, or have changed the front
  body.insertAdjacentHTML("afterbegin", html);
  const byNumber = new Map([...body.rows].map((row) => [Number(row.dataset.trial), row]));
  const newest = [...byNumber].sort(([a], [b]) => b - a).map(([, row]) => row);
  body.replaceChildren(...newest.slice(0, ROWS));
  if (newest.length > ROWS && !document.querySelector("#trials nav")) await showTrials();
}

// What was typed or chosen in the part's forms stays.
function replace(part, html) {
  const files = part.querySelector("[type=file]")?.files;
  part.innerHTML = html; // escaped by the server's templates
  restoreDrafts(part);
  if (files?.length) part.querySelector("[type=file]").files = files;
  if (part.id === "model") startModel();
}

function startModel() {
  startThreshold();
  showSlices();
}

async function follow() {
  const asked = seen;
  const reply = await reach(`${base}/news?${new URLSearchParams(asked)}`);
  if (reply?.status === 404) location.reload(); // it was deleted
  if (!reply?.ok) return;
  const news = await reply.json();
  if (asked !== seen) return; // another call has brought this news
  seen = news.seen;
  for (const [part, html] of Object.entries(news.parts)) replace(document.getElementById(part), html);
  for (const group of document.querySelectorAll("[data-group]")) group.hidden = !news.groups.includes(group.dataset.group);
  if (news.rows) await addRows(news.rows);
  watchFigures();
  inView.forEach(update);
}

// The order and the page are those of the address.
async function showTrials() {
  const query = location.search;
  const reply = await reach(`${base}/table${query}`);
  const html = reply?.ok && (await reply.text());
  if (html && query === location.search) document.getElementById("trials").innerHTML = html;
}

document.getElementById("trials").addEventListener("click", async (event) => {
  const link = event.target.closest("a");
  if (!link?.search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  history.replaceState(history.state, "", `${link.href}#trials`);
  await showTrials();
  [...document.querySelectorAll("#trials a")].find((next) => next.textContent === link.textContent)?.focus();
});

document.addEventListener("changed", follow);

startModel();
watchFigures();
(async function keepFollowing() {
  try {
    if (!document.hidden) await follow();
  } finally {
    setTimeout(keepFollowing, ["queued", "running"].includes(seen.state) ? 1000 : 3000);
  }
})();
