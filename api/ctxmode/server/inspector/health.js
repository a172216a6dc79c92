// The Health view: the store, and each mode.

import { resource, store } from "./api.js";
import { h } from "./dom.js";
import { number, percent, sentence } from "./format.js";
import { alert, card, tag } from "./widgets.js";

const milliseconds = (value) => (value == null ? "–" : `${value.toFixed(1)} ms`);

const COLUMNS = [
  ["Entries", "Stored in this mode", (mode) => number(mode.entries)],
  ["Tokens", "Of those entries", (mode) => number(mode.tokens)],
  ["Prompts", "The latest prompts, over which the rates and times are measured", (mode) => number(mode.prompts)],
  ["Evicted", "The share of the window that did not fit", (mode) => percent(mode.eviction_rate)],
  ["Critical kept", "The share of critical entries that reached the prompt", (mode) => percent(mode.critical_share)],
  ["Median", "Time to assemble", (mode) => milliseconds(mode.median_ms)],
  ["p95", "Time to assemble", (mode) => milliseconds(mode.p95_ms)],
];

function storeCard(health) {
  const figures = {
    Index: sentence(health.index),
    "Waiting for the index": number(health.index_backlog),
    "LLM jobs waiting": number(health.jobs_waiting),
    "LLM jobs failing": number(health.jobs_failing),
    Cache: `${(health.cache_bytes / 1e6).toFixed(1)} MB`,
  };
  return card(
    "Store",
    health.ok ? tag("Healthy", "good") : tag("Degraded", "bad"),
    health.problems.map((problem) => alert(problem)),
    h("dl.figures", Object.entries(figures).map(([label, value]) => h("div", h("dt", label), h("dd", value)))),
  );
}

function modesCard(title, aside, stats) {
  const status = (mode) => (mode.alarms.length ? tag("Alarm", "warn") : mode.entries ? tag("OK", "good") : tag("Unused"));
  const row = (mode) =>
    h("tr", h("th", { scope: "row" }, mode.mode), COLUMNS.map(([, , cell]) => h("td", cell(mode))), h("td", status(mode)));
  const heads = h("tr", h("th", "Mode"), COLUMNS.map(([label, title]) => h("th", { title }, label)), h("th", "Status"));
  return card(
    title,
    aside,
    stats.map((mode) => mode.alarms.map((alarm) => alert(`${mode.mode}: ${alarm}`, "warn"))),
    h("div.scrolls", h("table.numbers", h("thead", heads), h("tbody", stats.map(row)))),
  );
}

export async function healthView({ name, user }) {
  const [health, rights] = await Promise.all([resource("health").get(), store.at("rights").get()]);
  return [
    storeCard(health),
    user && modesCard("This user's modes", name, await user.at("stats").all()),
    rights.admin && modesCard("All users' modes", null, await store.at("stats").all()),
  ];
}
