// A run's page. It asks each second what has changed, and draws only the figures in view.
"use strict";

const { id, seen: seenAtFirst } = document.getElementById("job").dataset;
const base = `/jobs/${id}`;
const ROWS = 25;
const inView = new Set();
let seen = JSON.parse(seenAtFirst);

function isStale(plot) {
  if (!plot.figure) return true;
  if (plot.done >= seen.done) return false;
  // A figure that cannot be appended to is sent whole, so only once the run has grown by a tenth.
  return plot.grows || seen.state !== "running" || seen.done >= 1.1 * plot.done;
}

function appended(figure, news) {
  const data = news.data.map((trace, index) => {
    const joined = { ...trace };
    for (const key of ["x", "y", "customdata"]) {
      if (trace[key]) joined[key] = figure.data[index][key].concat(trace[key]);
    }
    return joined;
  });
  return { ...news, data };
}

async function update(plot) {
  if (plot.isLoading || !isStale(plot)) return;
  const [name, index] = plot.dataset.figure.split("-");
  const start = plot.figure && plot.grows ? plot.done : 0;
  const view = plot.dataset.view;
  plot.isLoading = true;
  try {
    const reply = await reach(`${base}/figures/${name}?start=${start}&${index ? `x=${index}` : (view ?? "")}`);
    if (!reply?.ok || view !== plot.dataset.view) return;
    const { figure, done, grows, pair } = await reply.json();
    Object.assign(plot, { done, grows });
    await draw(plot, start ? appended(plot.figure, figure) : figure);
    pair?.forEach((chosen, axis) => pickers[axis] && (pickers[axis].value = chosen));
    plot.removeAllListeners("plotly_click");
    plot.on("plotly_click", ({ points: [{ customdata: number }] }) => {
      if (number !== undefined) location.assign(`${base}/trials/${number}`);
    });
  } finally {
    plot.isLoading = false;
  }
}

async function follow() {
  const reply = await reach(`${base}/news?${new URLSearchParams(seen)}`);
  if (reply?.status === 404) location.reload(); // it was deleted
  if (!reply?.ok) return;
  const news = await reply.json();
  if (news.since !== seen.done) return; // another call has brought this news
  seen = news.seen;
  // All HTML here was escaped by the server's templates.
  for (const [part, html] of Object.entries(news.parts)) document.getElementById(part).innerHTML = html;
  const rows = document.querySelector("[data-follows]");
  if (news.rows && rows) {
    const hasPages = document.querySelector("#trials nav");
    rows.insertAdjacentHTML("afterbegin", news.rows);
    if (rows.children.length > ROWS && !hasPages) await showTrials("");
    while (rows.children.length > ROWS) rows.lastElementChild.remove();
  }
  inView.forEach(update);
}

async function showTrials(query) {
  const reply = await reach(`${base}/table${query}`);
  if (reply?.ok) document.getElementById("trials").innerHTML = await reply.text();
}

document.getElementById("trials").addEventListener("click", async (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link) return;
  event.preventDefault();
  await showTrials(link.search);
  [...document.querySelectorAll("#trials a")].find((next) => next.textContent === link.textContent)?.focus();
});

const pickers = [...document.querySelectorAll("#swarm select")];
for (const picker of pickers) {
  picker.addEventListener("change", () => {
    const plot = document.querySelector("[data-figure=swarm]");
    plot.dataset.view = `x=${pickers[0].value}&y=${pickers[1].value}`;
    plot.figure = null;
    update(plot);
  });
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) inView[isIntersecting ? "add" : "delete"](target);
    inView.forEach(update);
  },
  { rootMargin: "200px" },
);
document.querySelectorAll(".plot").forEach((plot) => watcher.observe(plot));

document.addEventListener("changed", follow);
(async function keepFollowing() {
  try {
    if (!document.hidden) await follow();
  } finally {
    setTimeout(keepFollowing, ["queued", "running"].includes(seen.state) ? 1000 : 3000);
  }
})();
