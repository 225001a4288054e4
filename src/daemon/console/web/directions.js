// Amounts by direction, drawn as a rose: the decoder's probabilities, and the trials collected.

import { degrees, fill, svg } from "./dom.js";

/** @param {string} id @param {number[]} shares From 0 to 1, counter-clockwise from +x. @param {string[]} labels */
export function showRose(id, shares, labels) {
  /** @param {number} place @param {number} radius @param {number} count */
  const at = (place, radius, count = shares.length) => {
    const angle = (2 * Math.PI * place) / count;
    return [radius * Math.cos(angle), -radius * Math.sin(angle)];
  };
  // A petal's area is its share.
  const petals = shares.map(Math.sqrt).map((radius, place) =>
    svg("path", { d: `M0 0L${at(place - 0.5, radius)}A${radius} ${radius} 0 0 0 ${at(place + 0.5, radius)}Z` }),
  );
  const texts = labels.map((label, place) => {
    const [x, y] = at(place, 1.16, labels.length);
    return svg("text", { x, y }, label);
  });
  fill(id, ...[1, Math.SQRT1_2].map((r) => svg("circle", { r, class: "guide" })), ...petals, ...texts);
}

/** @param {import("./recent.js").Recent} recent */
export function showDirections({ bins }) {
  const probabilities = bins.at(-1)?.direction_probabilities ?? [];
  showRose("directions", probabilities, ["0°", "90°", "180°", "270°"]);
  const most = Math.max(...probabilities);
  const angle = degrees((2 * Math.PI * probabilities.indexOf(most)) / probabilities.length);
  fill("likeliest", most > 0 ? `${angle}°, ${Math.round(100 * most)}% likely` : "not decoding");
}
