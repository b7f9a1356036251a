// Discrete actions. `Sliders` has the same methods.

import { element, keycap } from "./dom.js";

const chordName = (keys) => [...new Set(keys)].sort().join("+");

export class Buttons {
  #touched = new Map(); // pointer -> action
  #previous = 0;

  constructor(box, { buttons, idle }, input) {
    this.names = buttons.map(({ name }) => name);
    this.idle = idle;
    this.chords = new Map(buttons.flatMap(({ chords }, i) => chords.map((keys) => [chordName(keys), i])));
    this.keys = new Set(buttons.flatMap(({ chords }) => chords.flat()));
    this.hasChords = buttons.some(({ chords }) => chords[0]?.length > 1);
    this.buttons = buttons.map(({ name, chords, place }, action) => {
      const caps = element("span", "", ...(chords[0] ?? []).map(keycap));
      const button = element("button", "action", element("b", "", name), caps);
      if (place) button.style.gridArea = place.join(" / ");
      input.answersOnClick(button, () => action);
      button.onpointerdown = ({ pointerId }) => {
        if (button.disabled) return;
        this.#touched.set(pointerId, action);
        input.changed(true);
      };
      button.oncontextmenu = (event) => event.preventDefault(); // a long touch is a hold
      return button;
    });
    box.className = buttons[0].place ? "pad" : "list";
    box.replaceChildren(...this.buttons);
  }

  // The action for some keys: all of them together, or else the latest alone.
  forKeys(keys) {
    return this.chords.get(chordName(keys)) ?? this.chords.get(keys.at(-1)) ?? null;
  }

  // In real time: the action being held, or null.
  held(keys) {
    const action = [...this.#touched.values()].at(-1) ?? this.forKeys(keys);
    this.#previous = action ?? this.#previous;
    return action;
  }

  // With control but no key: wait if the game can, and otherwise carry on as before.
  resting() {
    return this.idle ?? this.#previous;
  }

  release(pointerId) {
    if (pointerId === undefined) this.#touched.clear();
    this.#touched.delete(pointerId);
  }

  label(action) {
    return this.names[action];
  }

  draw({ enabled, allowed, student, chosen }) {
    this.buttons.forEach((button, action) => {
      button.disabled = !enabled || allowed?.[action] === false;
      button.classList.toggle("student", action === student);
      button.classList.toggle("chosen", action === chosen);
    });
  }
}
