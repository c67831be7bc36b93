// Draws the figures of tuner/plots in the page's colours. The dashboard and the report share it.
"use strict";

const CONFIG = { displayModeBar: false, responsive: true, doubleClick: "autosize" };
const FRAME_MILLISECONDS = 500;
const REACH_PIXELS = 6;

function draw(plot, figure) {
  const { color, fontFamily } = getComputedStyle(plot);
  // Plotly's own slider cannot be reached by keyboard, so the page has one instead.
  const { sliders, updatemenus, ...layout } = figure.layout;
  layout.font = { color, family: fontFamily, size: 12 };
  layout.uirevision = plot.dataset.view ?? "kept";
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a finger scrolls
  plot.figure = figure;
  const data = figure.frames ? figure.frames[player.show(plot)].data : figure.data;
  const drawing = Plotly.react(plot, structuredClone(data), structuredClone(layout), CONFIG);
  plot.removeAllListeners("plotly_beforehover");
  if (data.some((trace) => trace.customdata)) plot.on("plotly_beforehover", (pointer) => hoverOverTrial(plot, pointer));
  return drawing;
}

// Shows the tooltip of the trial that a click would open, in place of Plotly's choice.
function hoverOverTrial(plot, pointer) {
  const found = trialAt(plot, pointer);
  if (found) Plotly.Fx.hover(plot, [{ curveNumber: found.curveNumber, pointNumber: found.pointNumber }]);
  else Plotly.Fx.unhover(plot);
  return false;
}

// Finds the trial under the pointer: the best's star, or else the nearest dot that covers it, or
// else the top line that does, or else the nearest of all within reach. Plotly knows only a line's
// corners, ignores which is on top, and lets a line that is no trial's hide a dot.
function trialAt(plot, { clientX, clientY }) {
  const { xaxis, yaxis } = plot._fullLayout;
  const area = plot.querySelector(".nsewdrag").getBoundingClientRect();
  let found = null;
  const consider = (mark, rank) => {
    if (rank <= (found?.rank ?? Infinity)) found = { ...mark, rank }; // of equals, the later is on top
  };
  plot.data.forEach(({ customdata, x, y, mode, marker, line, visible }, curveNumber) => {
    if (!customdata || visible === "legendonly") return;
    const offset = (i) => (x[i] == null || y[i] == null ? [NaN, NaN] : [area.left + xaxis.d2p(x[i]) - clientX, area.top + yaxis.d2p(y[i]) - clientY]);
    const hasDots = mode.includes("markers");
    const radius = hasDots ? (marker?.size ?? 6) / 2 : line.width / 2 + 1;
    customdata.forEach((trial, index) => {
      const [distance, along] = hasDots ? [Math.hypot(...offset(index)), 0] : distanceToSegment(offset(index), offset(index + 1));
      const mark = { trial, curveNumber, pointNumber: index + Math.round(along) };
      if (distance <= radius) consider(mark, marker?.symbol === "star" ? -1 : hasDots ? distance : 100);
      else if (distance <= radius + REACH_PIXELS) consider(mark, 200 + distance);
    });
  });
  return found;
}

// Gives the distance from the origin, and the share of the segment at which it is least.
function distanceToSegment([x, y], [endX, endY]) {
  const [dx, dy] = [endX - x || 0, endY - y || 0];
  const along = Math.min(1, Math.max(0, -(x * dx + y * dy) / (dx * dx + dy * dy) || 0));
  return [Math.hypot(x + along * dx, y + along * dy), along];
}

const player = {
  timer: null,

  // Sets the controls for the plot's frames, and gives the index of the one to show.
  show(plot) {
    const [slider, frames] = [document.getElementById("round"), plot.figure.frames];
    const isAtEnd = slider.value === slider.max;
    slider.max = frames.length - 1;
    if (isAtEnd) slider.value = slider.max;
    document.getElementById("round-label").value = `after ${frames[slider.value].name} trials`;
    slider.oninput = () => draw(plot, plot.figure);
    document.getElementById("play").onclick = () => this.toggle(slider);
    return slider.value;
  },

  toggle(slider) {
    const step = (value) => {
      slider.value = value;
      slider.oninput();
      if (slider.value === slider.max && this.timer) this.toggle(slider);
    };
    if (this.timer) {
      this.timer = clearInterval(this.timer);
    } else {
      if (slider.value === slider.max) step(0);
      this.timer = setInterval(() => step(Number(slider.value) + 1), FRAME_MILLISECONDS);
    }
    document.getElementById("play").textContent = this.timer ? "Pause" : "Play";
  },
};

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const plot of document.querySelectorAll(".plot")) if (plot.figure) draw(plot, plot.figure);
});
