// Turns keys, pointers and a gamepad into answers, or into held actions in real time.
// A press belongs to the question that was on the screen when it began, and to no other.

import { $ } from "./dom.js";

const CHORD_MS = 50; // keys pressed within this of each other count as pressed together
const REPEAT_MS = 70;
const RENEW_MS = 250; // the run lets go of a hold that is not renewed
const NAMES = { ArrowUp: "up", ArrowDown: "down", ArrowLeft: "left", ArrowRight: "right", " ": "space" };

function keyName({ key, code }) {
  const digit = /^Digit(\d)$/.exec(code); // by position, since Shift changes what it types
  return digit?.[1] ?? NAMES[key] ?? key.toLowerCase();
}

export class Input {
  controls = null;
  holding = null; // the action held in real time
  playing = false; // in real-time play, from the first key until the page loses focus
  #down = new Map(); // key position -> name, oldest first
  #chord = null;
  #answeredAt = 0;
  #padPressed = false;

  // `page` has question(), shownAt(), isLive(), mode(), answer(question, action), send() and draw().
  constructor(page) {
    this.page = page;
    addEventListener("keydown", (event) => this.#keyDown(event));
    addEventListener("keyup", ({ code }) => this.#down.delete(code) && this.changed());
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, ({ pointerId }) => {
        this.controls?.release(pointerId);
        this.changed();
      });
    }
    addEventListener("blur", () => this.letGo());
    document.addEventListener("visibilitychange", () => this.letGo());
    addEventListener("gamepadconnected", () => this.#pollGamepad(), { once: true });
    setInterval(() => this.holding !== null && this.changed(), RENEW_MS);
  }

  answersOnClick(button, action) {
    let begunOn = null;
    button.addEventListener("pointerdown", () => (begunOn = this.page.question()));
    button.addEventListener("click", ({ detail }) => {
      const byPointer = detail > 0;
      if (byPointer) button.blur(); // or Enter and Space would press it again
      this.page.answer(byPointer ? begunOn : this.page.question(), action());
    });
  }

  changed(pressed = false) {
    if (!this.controls) return;
    if (this.page.isLive()) {
      const keys = [...this.#down.values()];
      const held = this.controls.held(keys.filter((key) => key !== "shift"));
      this.playing ||= pressed && held !== null && this.page.mode() === "play";
      const action = held ?? (this.playing || keys.includes("shift") ? this.controls.resting() : null);
      if (action !== null || this.holding !== null) this.page.send({ type: "hold", action, pressed });
      this.holding = action;
    } else {
      this.holding = null;
    }
    this.page.draw();
  }

  letGo() {
    this.#down.clear();
    this.controls?.release();
    this.playing = false;
    this.changed();
  }

  #keyDown(event) {
    if (!this.controls || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = keyName(event);
    const question = event.timeStamp >= this.page.shownAt() ? this.page.question() : null;
    const focused = document.activeElement;
    if (focused.matches("button:enabled") && (key === "enter" || key === "space")) {
      if (event.repeat) event.preventDefault();
      return;
    }
    if (key === "escape") return $("stop").focus();
    if (key === "backspace" && !event.repeat) return $("correct").click();
    if (key === "tab" && !event.shiftKey && !$("skip").hidden && focused === document.body) {
      event.preventDefault();
      return event.repeat || this.page.answer(question, null);
    }
    if (!this.controls.keys.has(key) && !(key === "shift" && this.page.isLive())) return;
    if (focused.matches("input:focus-visible") && key !== "enter" && !this.page.isLive()) return;
    event.preventDefault();
    if (key !== "shift") focused.blur();
    this.#down.set(event.code, key);
    if (this.page.isLive()) return event.repeat || this.changed(true);
    if (!question) return;
    if (this.controls.nudge?.(key)) return this.changed();
    if (!event.repeat || (question.repeat && event.timeStamp - this.#answeredAt > REPEAT_MS)) {
      this.#press(question, key);
    }
  }

  #press(question, key) {
    if (this.#chord?.question === question) return this.#chord.keys.push(key);
    const chord = (this.#chord = { question, keys: [key] });
    const finish = () => {
      if (this.#chord === chord) this.#chord = null;
      this.#answeredAt = performance.now();
      const action = this.controls.forKeys([...this.#down.values(), ...chord.keys]);
      if (action !== null) this.page.answer(question, action);
    };
    if (this.controls.hasChords) setTimeout(finish, CHORD_MS);
    else finish();
  }

  #pollGamepad() {
    requestAnimationFrame(() => this.#pollGamepad());
    if (!this.controls?.steer) return;
    const pad = document.hasFocus() ? navigator.getGamepads().find(Boolean) : null;
    if (this.controls.steer(pad?.axes ?? [])) this.changed(Boolean(pad) && this.holding === null);
    const pressed = Boolean(pad?.buttons[0]?.pressed);
    if (pressed && !this.#padPressed) this.page.answer(this.page.question(), this.controls.value);
    this.#padPressed = pressed;
  }
}
