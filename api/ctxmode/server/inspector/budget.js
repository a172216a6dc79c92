// How the budget was spent.

import { h } from "./dom.js";
import { number, percent } from "./format.js";
import { card, meta, tag } from "./widgets.js";

export const SECTIONS = {
  system: "System",
  tools: "Tools",
  constraints: "Constraints",
  state: "Task state",
  profile: "Profile",
  summaries: "Summaries",
  recalled: "Recalled",
  documents: "Documents",
  window: "Window",
  request: "Request",
};

export const colour = (section) => ({ colour: `var(--${section})` });

function shares({ items, tokens, budget }) {
  const parts = Object.entries(SECTIONS).map(([section, label]) => {
    const own = items.filter((item) => item.section === section);
    return { section, label, tokens: own.reduce((sum, item) => sum + item.tokens, 0) };
  });
  const listed = parts.reduce((sum, part) => sum + part.tokens, 0);
  parts.push({ section: "headings", label: "Headings", tokens: tokens - listed });
  parts.push({ section: "free", label: "Free", tokens: budget - tokens });
  return parts.filter((part) => part.tokens > 0);
}

export function budgetCard(context) {
  const { tokens, budget, route, has_evidence } = context;
  const parts = shares(context);
  const segment = (part) =>
    h("span", { title: `${part.label}: ${number(part.tokens)}`, vars: { ...colour(part.section), size: part.tokens } });
  const entry = (part) => h("li", { vars: colour(part.section) }, h("span", part.label), h("b", number(part.tokens)));
  const noEvidence = has_evidence === false && tag("No evidence in the documents", "warn");
  return card(
    "Budget",
    meta(noEvidence, ["Mode ", tag(route.mode, "accent")], `Route: ${route.reason}`),
    h("p.spent", h("strong", number(tokens)), ` of ${number(budget)} tokens · ${percent(tokens / budget)}`),
    h("div.bar", { "aria-hidden": "true" }, parts.map(segment)),
    h("ul.legend", parts.map(entry)),
  );
}
