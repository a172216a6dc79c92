// The frame: the key, the user, the theme, and which view is shown.

import { key, store } from "./api.js";
import { fill, h } from "./dom.js";
import { entriesView } from "./entries.js";
import { healthView } from "./health.js";
import { pinsView } from "./pins.js";
import { promptView } from "./prompt.js";
import { reviewView } from "./review.js";
import { stateView } from "./state.js";
import { alert, card, empty, field, form, select, slot, submit } from "./widgets.js";

const VIEWS = new Map([
  ["prompt", ["Prompt", promptView]],
  ["entries", ["Entries", entriesView]],
  ["pins", ["Pins", pinsView]],
  ["review", ["Review", reviewView]],
  ["state", ["Task state", stateView]],
  ["health", ["Health", healthView]],
]);
const LISTED_USERS = 1000;
const THEME = "ctxmode-theme";

const byId = (id) => document.getElementById(id);
const address = (view, user) => `#${new URLSearchParams(user ? { view, user } : { view })}`;

function place() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return { view: VIEWS.has(fields.get("view")) ? fields.get("view") : "prompt", user: fields.get("user") };
}

function chooser(users, name) {
  const onchange = (event) => (location.hash = address(place().view, event.target.value));
  if (!users.next) return select([...new Set([...users.items, name])], name, onchange);
  const known = h("datalist", { id: "users" }, users.items.map((value) => h("option", { value })));
  return [h("input", { list: "users", value: name, onchange }), known];
}

/** Replaces an element's content without losing the keyboard's place in it. */
function refill(element, content, focusable) {
  const hadFocus = element.contains(document.activeElement);
  fill(element, content);
  if (hadFocus) element.querySelector(focusable)?.focus();
}

async function page() {
  const asked = location.hash;
  const [users, modes] = await Promise.all([store.at("users").get({ limit: LISTED_USERS }), store.at("modes").all()]);
  if (asked !== location.hash) return null;
  const { view, user } = place();
  const name = user || users.items[0];
  const [title, render] = VIEWS.get(view);
  const link = ([id, [label]]) => h("a", { href: address(id, name), "aria-current": id === view && "page" }, label);
  refill(byId("views"), [...VIEWS].map(link), "[aria-current]");
  refill(byId("user"), name && field("User", chooser(users, name)), "select, input");
  document.title = `${title} · ctxmode inspector`;
  if (!name && view !== "health") {
    return empty("No users yet", "A user appears here with their first entry. Add one, then reload this page.");
  }
  const scope = { name, user: name && store.at("users", name), modes };
  return [h("h1.unseen", title), await render(scope)];
}

function show() {
  byId("forget-key").hidden = !key.get();
  fill(byId("main"), slot(page));
}

function askForKey() {
  if (byId("key")) return;
  const refused = key.get();
  key.forget();
  const input = h("input", { id: "key", type: "password", required: true, autocomplete: "off" });
  // A header cannot carry other characters.
  Object.assign(input, { pattern: "\\s*[!-~]+\\s*", title: "A key has only ASCII letters, digits, - and _." });
  const unlock = () => {
    key.set(input.value.trim());
    show();
  };
  const hint = h("p.hint", "Make one with ", h("code", "ctxmode keys create"), ". It is kept in this tab only.");
  const warning = refused && alert("That key is unknown or revoked.");
  const entry = form(".stack", unlock, hint, warning, field("API key", input), submit("Unlock"));
  for (const id of ["views", "user"]) fill(byId(id));
  byId("forget-key").hidden = true;
  fill(byId("main"), h("div.gate", card("This server needs an API key", null, entry)));
  input.focus();
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").setAttribute("aria-pressed", theme === "dark");
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const restoreTheme = () => setTheme(localStorage.getItem(THEME) ?? (systemDark.matches ? "dark" : "light"));

systemDark.addEventListener("change", restoreTheme);
byId("theme").addEventListener("click", () => {
  localStorage.setItem(THEME, document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  restoreTheme();
});
byId("forget-key").addEventListener("click", () => {
  key.forget();
  location.reload();
});
addEventListener("keyneeded", askForKey);
addEventListener("hashchange", show);
restoreTheme();
show();
