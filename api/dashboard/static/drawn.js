// Draws the figures that came with the page.
"use strict";

for (const plot of document.querySelectorAll("[data-drawn]")) draw(plot, JSON.parse(plot.dataset.drawn));
