// The Review view: what waits for a decision.

import { h } from "./dom.js";
import { count, messageText, moment, percent, sentence } from "./format.js";
import { button, card, change, editable, empty, meta, rows, slot, storedText, tag } from "./widgets.js";

function source(user, id) {
  const quote = slot(async () => {
    const entry = await user.at("entries", id).get();
    return h("blockquote", storedText(messageText(entry)), meta(entry.session, moment(entry.time)));
  }, "Loading…");
  return h("details.why", { ontoggle: (event) => event.target.open && quote.load() }, h("summary", "Source"), quote);
}

function itemRow(user, item, reload) {
  const decide = (verb, done, body) => change(() => user.at("review", item.id, verb).post(body), done, reload);
  const confidence = item.confidence != null && `${percent(item.confidence)} confident`;
  return editable({
    text: item.text,
    details: [
      meta(tag(sentence(item.kind), "accent"), confidence, moment(item.time)),
      item.kind !== "summary" && item.sources.map((id) => source(user, id)),
    ],
    actions: [
      button("Reject", () => decide("reject", "Rejected."), "bad"),
      button("Accept", () => decide("accept", "Accepted."), "primary"),
    ],
    saveLabel: "Accept as edited",
    save: (text) => decide("accept", "Accepted.", { text }),
  });
}

export function reviewView({ user }) {
  const output = slot(async () => {
    const queue = await user.at("review").all();
    const done = empty("Nothing to review", "Doubtful constraints and facts, and sampled summaries, wait here.");
    const list = queue.length ? rows(queue, (item) => itemRow(user, item, output.load)) : done;
    return card("Review queue", count(queue.length, "item"), list);
  });
  return output;
}
