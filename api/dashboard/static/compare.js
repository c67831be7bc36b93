"use strict";

const curves = document.getElementById("curves");
draw(curves, JSON.parse(curves.dataset.drawn));
