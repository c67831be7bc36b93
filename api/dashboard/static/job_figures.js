// The figures of a run's page. Only those in view are fetched and drawn.
"use strict";

const base = `jobs/${document.getElementById("job").dataset.id}`;
let seen = JSON.parse(document.getElementById("job").dataset.seen);
const inView = new Set();
const LIVE_MILLISECONDS = 2500;

function isStale(plot) {
  if (!plot.figure) return true;
  // Open trials report steps, which no count of finished trials shows.
  if (plot.isLive && seen.state === "running") return Date.now() - plot.loadedAt > LIVE_MILLISECONDS;
  if (plot.isLive && plot.state !== seen.state) return true;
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

// Plotly reports a click only on a point of its own choice, so the page listens for itself.
document.addEventListener("click", (click) => {
  const plot = click.target.closest?.(".plot");
  const found = plot?.figure && click.target.matches(".nsewdrag") && trialAt(plot, click);
  if (found) location.assign(`${base}/trials/${found.trial}`);
});

async function update(plot) {
  if (plot.dataset.drawn) return plot.figure || draw(plot, JSON.parse(plot.dataset.drawn));
  if (plot.isLoading || !isStale(plot)) return;
  const [name, index] = plot.dataset.figure.split("-");
  const start = plot.figure && plot.grows ? plot.done : 0;
  const [view, { state }] = [plot.dataset.view, seen];
  plot.isLoading = true;
  try {
    const reply = await reach(`${base}/figures/${name}?start=${start}&${index ? `x=${index}` : (view ?? "")}`);
    if (!reply?.ok || view !== plot.dataset.view) return;
    const { figure, done, grows, pair, is_live: isLive } = await reply.json();
    Object.assign(plot, { done, grows, isLive, state, loadedAt: Date.now() });
    await draw(plot, start ? appended(plot.figure, figure) : figure);
    pair?.forEach((chosen, axis) => pickers[axis] && (pickers[axis].value = chosen));
  } finally {
    plot.isLoading = false;
  }
}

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

// Call it again when a part of the page has been replaced.
function watchFigures() {
  for (const plot of inView) if (!plot.isConnected) inView.delete(plot);
  document.querySelectorAll(".plot").forEach((plot) => watcher.observe(plot));
}
