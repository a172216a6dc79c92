// What went into the prompt and what stayed out, each with its reason and signals.

import { colour, SECTIONS } from "./budget.js";
import { h } from "./dom.js";
import { count, sentence } from "./format.js";
import { signalList } from "./signals.js";
import { card, meta, rows, storedText, tag } from "./widgets.js";

const PREVIEW = 200;

export const isRanked = (item) => Object.keys(item.signals).length > 0;

function piece(item, included) {
  const section = !included && item.section === "recalled" ? "History" : SECTIONS[item.section];
  const summary = h(
    "summary",
    h("span.section", { vars: included && colour(item.section) }, section ?? item.section),
    h("span.preview", { dir: "auto" }, item.text.slice(0, PREVIEW) || sentence(item.reason)),
    h("span.figure", { title: "Score" }, isRanked(item) && item.score.toFixed(1)),
    h("span.figure", { title: "Tokens" }, String(item.tokens)),
  );
  const facts = meta(sentence(item.reason), item.shortened && tag("Shortened", "warn"), h("code", item.id));
  return h("details.piece", summary, h("div.stack", storedText(item.text), facts, signalList(item.signals)));
}

const heading = (label) => h("div.heads", h("h3", label), h("span", "Score"), h("span", "Tokens"));

/** The two cards, and `open(item)`, which shows one piece and gives it the focus. */
export function piecesCards({ items, omitted }) {
  const lists = new Map([[items, rows(items, (item) => piece(item, true), 200)]]);
  const byReason = Map.groupBy(omitted.toSorted((a, b) => b.score - a.score), (item) => item.reason);
  const groups = [...byReason].map(([reason, group]) => {
    lists.set(group, rows(group, (item) => piece(item, false), 6));
    return [heading(sentence(reason)), lists.get(group)];
  });
  function open(item) {
    const [group, list] = [...lists].find(([candidates]) => candidates.includes(item));
    const details = list.reveal(group.indexOf(item)).firstChild;
    details.open = true;
    details.firstChild.focus();
  }
  const nothing = h("p.hint", "Everything that was considered went in.");
  const cards = [
    card("In the prompt", count(items.length, "piece"), heading("Open a piece for its reason and signals"), lists.get(items)),
    card("Left out", count(omitted.length, "piece"), omitted.length ? groups : nothing),
  ];
  return { cards, open };
}
