// The parts that the views share.

import { fill, h } from "./dom.js";
import { number } from "./format.js";

const SHOWN_CHARACTERS = 1500;
const SHOWN_ROWS = 50;

export const tag = (text, tone) => h("span.tag", { "data-tone": tone }, text);

export const empty = (title, hint) => h("div.empty", h("strong", title), h("p", hint));

export const field = (label, control) => h("label.field", h("span", label), control);

export const button = (label, onclick, tone) => h("button", { type: "button", onclick, "data-tone": tone }, label);

export const submit = (label) => h("button", { "data-tone": "primary" }, label);

export const meta = (...parts) => h("div.meta", parts.filter(Boolean).map((part) => h("span", part)));

export const alert = (text, tone = "bad") => h("p.alert", { role: "alert", "data-tone": tone }, text);

export function card(title, aside, ...body) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), h("span.aside", aside)), body);
}

/** `choices` are values, or pairs of value and label. */
export function select(choices, chosen, onchange) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  const options = pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { onchange }, options);
}

export function form(selector, action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action();
  };
  return h(`form${selector}`, { onsubmit }, children);
}

/** An entry can hold megabytes, so a long one is laid out only on request. */
export function storedText(text) {
  const element = h("div.text", { dir: "auto", tabindex: -1 }, text.slice(0, SHOWN_CHARACTERS));
  if (text.length > SHOWN_CHARACTERS) {
    element.append("… ", button(`Show all ${number(text.length)} characters`, () => fill(element, text).focus(), "link"));
  }
  return element;
}

/** A list that grows on request. `reveal(index)` returns a row, showing it first if need be. */
export function rows(items, row, step = SHOWN_ROWS) {
  const list = h("ul.rows");
  const more = button("", () => reveal(list.children.length).querySelector("button, summary")?.focus(), "more");
  function reveal(index) {
    if (index >= list.children.length) {
      list.append(...items.slice(list.children.length, index + step).map((item) => h("li", row(item))));
    }
    more.hidden = list.children.length === items.length;
    more.textContent = `Show more (${number(items.length - list.children.length)} left)`;
    return list.children[index];
  }
  reveal(0);
  return Object.assign(h("div", list, more), { reveal });
}

/** An area that shows what `produce` gives, or its error. Only the latest `load` counts. */
export function slot(produce, placeholder) {
  const element = h("div.slot", { tabindex: -1 }, placeholder);
  let latest = 0;
  element.load = async () => {
    const turn = ++latest;
    element.setAttribute("aria-busy", "true");
    let content;
    try {
      content = await produce();
    } catch (error) {
      content = h("div.failed", alert(error.message), button("Try again", element.load));
    }
    if (turn !== latest) return;
    const hadFocus = element.contains(document.activeElement);
    fill(element, content).removeAttribute("aria-busy");
    if (hadFocus) element.focus({ preventScroll: true });
  };
  if (!placeholder) element.load();
  return element;
}

let fading;

export function notify(text, tone) {
  const notice = document.getElementById("notice");
  clearTimeout(fading);
  fill(notice, h("p", { "data-tone": tone }, text, tone && button("Dismiss", () => fill(notice), "link")));
  if (!tone) fading = setTimeout(() => fill(notice), 3000);
}

/** Runs a write and reports how it went. `then` runs only if it worked, so that a failure keeps what was typed. */
export async function change(write, done, then) {
  // A double click must not write twice.
  if (document.body.matches(".writing")) return;
  document.body.classList.add("writing");
  try {
    await write();
    notify(done);
    await then();
  } catch (error) {
    notify(error.message, "bad");
  } finally {
    document.body.classList.remove("writing");
  }
}

/** A row of text, details and actions, whose text can be reworded in place. */
export function editable({ text, details, actions, saveLabel, save }) {
  const row = h("div.row");
  const edit = button("Edit", () => {
    const input = h("textarea", { "aria-label": "Wording", rows: 2, required: true }, text);
    const cancel = () => {
      show();
      edit.focus();
    };
    const buttons = h("div.actions", submit(saveLabel), button("Cancel", cancel));
    const editor = form(".editor", () => save(input.value), input, buttons);
    editor.addEventListener("keydown", (event) => event.key === "Escape" && cancel());
    fill(row, editor);
    input.focus();
  });
  const show = () => fill(row, h("div", storedText(text), details), h("div.actions", edit, actions));
  return show();
}
