// Draws the figures that came with the page.
"use strict";

function drawNew() {
  for (const plot of document.querySelectorAll("[data-drawn]")) if (!plot.figure) draw(plot, JSON.parse(plot.dataset.drawn));
}

document.addEventListener("refreshed", drawNew);
drawNew();
