// The Entries view: browse in order of time, or search.

import { h } from "./dom.js";
import { count, messageText, moment } from "./format.js";
import { signalList } from "./signals.js";
import { button, card, empty, field, form, meta, rows, select, slot, storedText, submit, tag } from "./widgets.js";

const PAGE = 100;
const HITS = 30;

const said = (item, text, ...details) =>
  h("div.entry", h("div.speaker", tag(item.role, item.role), item.name), h("div", storedText(text), details));

function entryRow(entry) {
  const priority = entry.priority !== "normal" && tag(entry.priority, entry.priority === "critical" && "warn");
  const facts = [moment(entry.time), entry.session, entry.mode, count(entry.tokens, "token"), h("code", entry.id)];
  return said(entry, messageText(entry), meta(...facts, priority));
}

function hitRow(hit) {
  const signals = h("details.why", h("summary", `Score ${hit.score.toFixed(1)}`), signalList(hit.signals));
  return said(hit, hit.text, meta(moment(hit.time), hit.source, hit.mode, h("code", hit.id)), signals);
}

async function pageAfter(user, filters, after) {
  const { items, next } = await user.at("entries").get({ ...filters, after, limit: PAGE });
  if (!items.length) return empty("No entries", "Nothing is stored for this user, session and mode.");
  const later = next && slot(() => pageAfter(user, filters, next), button("Show later entries", () => later.load(), "more"));
  return [rows(items, entryRow, PAGE), later];
}

async function found(user, filters, query) {
  const { items } = await user.at("search").post({ ...filters, query, k: HITS });
  const nothing = empty("Nothing found", "Try other words, or all sessions and modes.");
  return card("Search results", "Best first", items.length ? rows(items, hitRow) : nothing);
}

export async function entriesView({ user, modes }) {
  const sessions = (await user.at("sessions").all()).reverse();
  const load = () => output.load();
  const query = h("input", { type: "search", placeholder: "By meaning, keyword or date" });
  query.addEventListener("input", () => query.value || load());
  const session = select([["", "All"], ...sessions.map((one) => [one.name, `${one.name} (${one.entries})`])], "", load);
  const mode = select([["", "All"], ...modes.map((one) => one.name)], "", load);
  const output = slot(async () => {
    const filters = { session: session.value, mode: mode.value };
    if (query.value.trim()) return found(user, filters, query.value);
    return card("Entries", "Oldest first", await pageAfter(user, filters));
  });
  const fields = [field("Search", query), field("Session", session), field("Mode", mode)];
  return [form(".card.controls", load, fields, submit("Search")), output];
}
