// When the recalled entries were said, beside the best of those that missed.

import { h } from "./dom.js";
import { day, moment } from "./format.js";
import { isRanked } from "./pieces.js";
import { card, meta, slot } from "./widgets.js";

// Each mark costs a request for its entry's time.
const MOST_RECALLED = 120;
const MOST_MISSED = 24;
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

const best = (items, most) =>
  items.filter((item) => item.section === "recalled").sort((a, b) => b.score - a.score).slice(0, most);

function chart(marks, open) {
  const scores = marks.filter(({ item }) => isRanked(item)).map(({ item }) => item.score);
  const [low, high] = [Math.min(...scores), Math.max(...scores)];
  const buttons = [];
  const mark = ({ item, entry, included }) => {
    const label = `${moment(entry.time)}, ${included ? "recalled" : "left out"}: ${item.text.slice(0, 120)}`;
    const size = isRanked(item) && high > low ? (item.score - low) / (high - low) : 0.5;
    const attributes = { title: label, "aria-label": label, "data-included": included, vars: { size } };
    buttons.push(h("button.mark", { ...attributes, tabindex: buttons.length ? -1 : 0, onclick: () => open(item) }));
    return buttons.at(-1);
  };
  const column = ([date, own]) => {
    const sessions = [...new Set(own.map(({ entry }) => entry.session))].join(", ");
    return h("li", h("div.marks", own.map(mark)), h("time", date), h("span", { title: sessions }, sessions));
  };
  const onkeydown = (event) => buttons[buttons.indexOf(event.target) + STEPS[event.key]]?.focus();
  return h("ol.timeline", { onkeydown }, [...Map.groupBy(marks, ({ entry }) => day(entry.time))].map(column));
}

export function timelineCard(user, { items, omitted }, open) {
  const [recalled, missed] = [best(items, MOST_RECALLED), best(omitted, MOST_MISSED)];
  const dated = async (item) => {
    const entry = await user.at("entries", item.id).get();
    return { item, entry, included: recalled.includes(item) };
  };
  const body = slot(async () => {
    const marks = await Promise.all([...recalled, ...missed].map(dated));
    marks.sort((a, b) => new Date(a.entry.time) - new Date(b.entry.time));
    return marks.length ? chart(marks, open) : h("p.hint", "No older history was considered for this request.");
  });
  const swatch = (selector, label, shown, all) => {
    const total = best(all).length;
    return h(selector, shown.length < total ? `${label}: best ${shown.length} of ${total}` : label);
  };
  const legend = meta(
    swatch("span.swatch.included", "Recalled", recalled, items),
    swatch("span.swatch", "Left out", missed, omitted),
    "Height is score",
  );
  return card("Timeline", legend, body);
}
