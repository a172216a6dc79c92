// The Prompt view: a request, and what would be sent for it.

import { store } from "./api.js";
import { budgetCard } from "./budget.js";
import { h } from "./dom.js";
import { count, messageText } from "./format.js";
import { piecesCards } from "./pieces.js";
import { timelineCard } from "./timeline.js";
import { alert, card, empty, field, form, rows, select, slot, storedText, submit, tag } from "./widgets.js";

// What was last asked for each user, so that a look at another view loses nothing.
const lastAsked = new Map();

function messagesCard({ messages }) {
  const row = (message) => [
    h("div.speaker", tag(message.role, message.role), message.name),
    storedText(messageText(message)),
  ];
  const element = card("Messages", count(messages.length, "message"), rows(messages, row));
  element.classList.add("messages");
  return element;
}

async function result(user, asked) {
  const context = await user.at("assemble").post(asked);
  const pieces = piecesCards(context);
  return [
    context.warnings.map((warning) => alert(warning, "warn")),
    h("div.columns", budgetCard(context), timelineCard(user, context, pieces.open)),
    h("div.columns", h("div.stack", pieces.cards), messagesCard(context)),
  ];
}

export async function promptView({ name, user, modes }) {
  const [sessions, bases] = await Promise.all([user.at("sessions").all(), store.at("knowledge").all()]);
  const names = sessions.map((session) => session.name).reverse();
  let unused = "new";
  while (names.includes(unused)) unused += "+";

  const before = lastAsked.get(name) ?? {};
  const placeholder = "What would the user say next?";
  const request = h("textarea", { rows: 1, required: true, placeholder, dir: "auto" }, before.request);
  const session = select([...names, [unused, "A new session"]], before.session);
  const mode = select([["", "Automatic"], ...modes.map((one) => one.name)], before.mode);
  const budget = h("input", { type: "number", min: 1, placeholder: "The mode's", value: before.budget });
  const boxes = bases.map((value) => h("input", { type: "checkbox", value, checked: before.knowledge?.includes(value) }));

  const hint = "Type a request to see the prompt that it would get, and why. This changes no memory.";
  const output = slot(() => result(user, lastAsked.get(name)), before.request ? null : empty("No prompt yet", hint));
  const assemble = () => {
    lastAsked.set(name, {
      request: request.value,
      session: session.value,
      mode: mode.value,
      budget: budget.value && budget.valueAsNumber,
      knowledge: boxes.filter((box) => box.checked).map((box) => box.value),
    });
    output.load();
  };
  const choices = boxes.map((box) => h("label.check", box, box.value));
  const controls = form(
    ".card.controls.ask",
    assemble,
    field("Request", request),
    field("Session", session),
    field("Mode", mode),
    field("Budget", budget),
    boxes.length > 0 && h("fieldset", h("legend", "Knowledge"), choices),
    submit("Assemble"),
  );
  request.addEventListener("keydown", (event) => {
    // An input method's Enter picks a candidate.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    controls.requestSubmit();
  });
  return [controls, output];
}
