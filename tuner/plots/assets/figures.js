// Draws the figures of tuner/plots in the page's colours. The dashboard and the report share it.
"use strict";

const CONFIG = { displayModeBar: false, responsive: true, doubleClick: "autosize" };
const FRAME_MILLISECONDS = 500;

function draw(plot, figure) {
  const { color, fontFamily } = getComputedStyle(plot);
  // Plotly's own slider cannot be reached by keyboard, so the page has one instead.
  const { sliders, updatemenus, ...layout } = figure.layout;
  layout.font = { color, family: fontFamily, size: 12 };
  layout.uirevision = plot.dataset.view ?? "kept";
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a finger scrolls
  plot.figure = figure;
  const data = figure.frames ? figure.frames[player.show(plot)].data : figure.data;
  return Plotly.react(plot, structuredClone(data), structuredClone(layout), CONFIG);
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
