// The Pins view: constraints, the profile, and the history of both.

import { h } from "./dom.js";
import { count, moment, percent, sentence } from "./format.js";
import {
  button, card, change, editable, empty, field, form, meta, rows, select, slot, storedText, submit, tag,
} from "./widgets.js";

function pinRow(user, pin, reload) {
  const remote = user.at("pins", pin.id);
  return editable({
    text: pin.text,
    details: meta(
      pin.explicit ? tag("Pinned", "accent") : tag(`Detected · ${percent(pin.confidence)}`),
      pin.scope === "user" ? "Everywhere" : `In the ${pin.scope} ${pin[pin.scope]}`,
      moment(pin.time),
      pin.expires && `Until ${moment(pin.expires)}`,
    ),
    actions: button("Unpin", () => change(remote.delete, "Unpinned. Undo it under Changes.", reload), "bad"),
    saveLabel: "Save",
    save: (text) => change(() => remote.patch({ text }), "Saved.", reload),
  });
}

function changeRow(user, step, reload) {
  const undo = () => change(user.at("pin-changes", step.id, "undo").post, "Undone.", reload);
  const text = h("div", storedText(step.text), meta(tag(sentence(step.action)), moment(step.time)));
  return h("div.row", text, h("div.actions", button("Undo", undo)));
}

async function lists(user, reload) {
  const [pins, facts, changes] = await Promise.all(["pins", "profile", "pin-changes"].map((path) => user.at(path).all()));
  const listed = (items, row, none, step) => (items.length ? rows(items, (item) => row(user, item, reload), step) : none);
  const noPins = empty("No constraints", "Pin one above. Rules that the user states are detected too.");
  const noFacts = empty("No facts yet", "Lasting facts that the user mentions appear here.");
  const noChanges = empty("No changes yet", "Each change to a constraint or fact can be undone here.");
  return h(
    "div.columns",
    h(
      "div.stack",
      card("Constraints", count(pins.length, "rule"), listed(pins, pinRow, noPins)),
      card("Profile", count(facts.length, "fact"), listed(facts, pinRow, noFacts)),
    ),
    card("Changes", "Newest first", listed(changes.reverse(), changeRow, noChanges, 10)),
  );
}

export async function pinsView({ user }) {
  const sessions = (await user.at("sessions").all()).reverse();
  const output = slot(() => lists(user, () => output.load()));
  const text = h("input", { required: true, placeholder: "A rule for every prompt, such as: No Windows servers" });
  const session = select([["", "Every session"], ...sessions.map((one) => one.name)]);
  const expires = h("input", { type: "datetime-local" });
  const write = () => user.at("pins").post({ text: text.value, session: session.value, expires: expires.value });
  const pin = () =>
    change(write, "Pinned.", () => {
      text.value = "";
      return output.load();
    });
  const fields = [field("New pin", text), field("Holds in", session), field("Until", expires)];
  return [form(".card.controls", pin, fields, submit("Pin")), output];
}
