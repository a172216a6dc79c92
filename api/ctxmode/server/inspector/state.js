// The Task state view: two versions, field by field.

import { fill, h } from "./dom.js";
import { count, moment } from "./format.js";
import { card, empty, field, select, slot, tag } from "./widgets.js";

const isObject = (value) => value !== null && typeof value === "object";
const isBranch = (value) => isObject(value) && (Array.isArray(value) ? value.some(isObject) : Object.keys(value).length);

/** Pairs of a JSON Pointer and the JSON found there. A list of plain values counts as one value. */
function leaves(branch, path = "") {
  return Object.entries(branch).flatMap(([name, value]) => {
    const pointer = `${path}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    return isBranch(value) ? leaves(value, pointer) : [[pointer, JSON.stringify(value)]];
  });
}

function difference(older, newer) {
  const [before, after] = [older, newer].map((state) => new Map(leaves(state.value)));
  const pointers = [...new Set([...after.keys(), ...before.keys()])];
  const row = (pointer) => {
    const [was, is] = [before.get(pointer), after.get(pointer)];
    const [verdict, tone] = !was ? ["Added", "good"] : !is ? ["Removed", "bad"] : ["Changed", "warn"];
    const cells = was === is ? [was, is, null] : [was && h("del", was), is && h("ins", is), tag(verdict, tone)];
    return h("tr", h("th", { scope: "row" }, pointer), cells.map((cell) => h("td", cell)));
  };
  const changed = pointers.filter((pointer) => before.get(pointer) !== after.get(pointer));
  const heads = ["Field", `Version ${older.version}`, `Version ${newer.version}`, "Change"];
  const table = h("table.diff", h("thead", h("tr", heads.map((head) => h("th", head)))), h("tbody", pointers.map(row)));
  return card("Difference", count(changed.length, "change"), h("div.scrolls", table));
}

function comparison(history, choosers) {
  const states = [{ version: 0, value: {} }, ...history];
  const labels = states.map(({ version, time, abandoned }, index) => [
    index,
    `${version} · ${time ? moment(time) : "empty"}${abandoned ? " · rolled back" : ""}`,
  ]);
  const output = h("div");
  const compare = () => fill(output, difference(states[from.value], states[to.value]));
  const [from, to] = [2, 1].map((back) => select(labels, states.length - back, compare));
  fill(choosers, field("From version", from), field("To version", to));
  return compare();
}

export async function stateView({ user, modes }) {
  const sessions = (await user.at("sessions").all()).map((one) => one.name).reverse();
  const load = () => output.load();
  // A session that has a state but no entries is not listed, so its name can be typed.
  const session = h("input", { list: "sessions", placeholder: sessions[0] ?? "default", onchange: load });
  const known = h("datalist", { id: "sessions" }, sessions.map((value) => h("option", { value })));
  const mode = select([["", "The session's current"], ...modes.map((one) => one.name)], "", load);
  const choosers = h("div.contents");
  const output = slot(async () => {
    const asked = { session: session.value || session.placeholder, mode: mode.value };
    const history = await user.at("state", "history").all(asked);
    if (history.length) return comparison(history, choosers);
    fill(choosers);
    return empty("No task state", `Nothing is recorded for the session ${asked.session} in this mode.`);
  });
  return [h("div.card.controls", field("Session", session), known, field("Mode", mode), choosers), output];
}
