// The threshold's slider: it says what a threshold would do, and hands it to the form that predicts.
"use strict";

function showEffect(slider, threshold) {
  const { cuts, rows, positives } = JSON.parse(slider.dataset.effects);
  const [, precision, recall] = cuts.find(([from]) => from >= threshold - 1e-9) ?? [1, 1, 0];
  const [found, percent] = [Math.round(recall * positives), (share) => `${Math.round(100 * share)}%`];
  const wrong = precision ? Math.round((recall * positives) / precision) - found : null;
  const alarms = wrong === null ? "" : `, and wrongly labels ${wrong} of the other ${Math.round(rows - positives)}`;
  const counts =
    "isWeighted" in slider.dataset
      ? `rows are labelled “${slider.dataset.label}”`
      : `the model finds ${found} of the ${Math.round(positives)} unseen rows that are “${slider.dataset.label}”${alarms}`;
  document.getElementById("effect").textContent =
    `From ${threshold} on, ${counts}. Recall is ${percent(recall)}${recall ? ` and precision ${percent(precision)}` : ""}.`;
  const plot = slider.closest(".card").querySelector(".plot");
  const figure = JSON.parse(plot.dataset.drawn);
  figure.layout.shapes = [{ type: "line", x0: threshold, x1: threshold, yref: "paper", y0: 0, y1: 1, line: { color: "#8A919C", width: 2 } }];
  plot.dataset.drawn = JSON.stringify(figure);
  if (plot.figure) draw(plot, figure);
}

function startThreshold() {
  const slider = document.getElementById("threshold");
  if (!slider) return;
  const field = document.getElementById("predict").elements.threshold;
  field.oninput = () => {
    if (!field.validity.valid) return;
    slider.value = field.value || slider.dataset.own;
    showEffect(slider, Number(field.value || slider.dataset.own));
  };
  slider.oninput = () => {
    field.value = slider.value;
    field.oninput();
  };
  slider.onchange = () => keepDraft(field.form);
  field.oninput();
}
