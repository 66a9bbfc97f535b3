// The script of review.html: it filters the cards, and keeps the filters and the place across a reload.

import { byId, field, filtered } from "./dom.js";

const cards = [...document.querySelectorAll("article")].map((card) => ({
  card,
  kind: card.dataset.kind ?? "",
  name: card.dataset.name ?? "",
}));

/** @param {string} kind @param {string} name */
function showCards(kind, name) {
  const shown = new Set(filtered(cards, kind, name));
  for (const each of cards) each.card.hidden = !shown.has(each);
  byId("shown").textContent = `${shown.size} of ${cards.length} shown`;
}

function keepPlace() {
  const top = byId("filters").getBoundingClientRect().bottom;
  const first = scrollY ? cards.findIndex(({ card }) => card.getBoundingClientRect().bottom > top + 1) : -1;
  sessionStorage.setItem(location.href, JSON.stringify([field("kind").value, field("class").value, first]));
}

const [kind, name, first] = JSON.parse(sessionStorage.getItem(location.href) ?? '["", "", -1]');
history.scrollRestoration = "manual";
byId("filters").hidden = false;
byId("filters").onchange = () => showCards(field("kind").value, field("class").value);
showCards(kind, name);
cards[first]?.card.scrollIntoView();
addEventListener("pagehide", keepPlace);
