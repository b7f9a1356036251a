// Continuous actions: a slider for each number, moved by pointer, keys or a gamepad's sticks.

import { element, keycap, number } from "./dom.js";

const PAIRS = [["left", "right"], ["down", "up"], ["a", "d"], ["s", "w"]];
const NOTCHES = 1000; // a range input counts these, since its own rounding could pass a bound
const NUDGE = NOTCHES / 20;
const DEAD_ZONE = 0.12;

export class Sliders {
  #touched = new Set();
  #steered = false;

  constructor(box, { sliders }, input) {
    this.keys = new Set([...PAIRS.slice(0, sliders.length).flat(), "enter"]);
    this.rows = sliders.map(({ name, low, high }, i) => {
      const range = Object.assign(element("input"), { type: "range", max: NOTCHES, value: NOTCHES / 2, ariaLabel: name });
      const [output, dot] = [element("output"), element("i")];
      const title = element("div", "row", element("b", "", name), ...(PAIRS[i] ?? []).map(keycap), output);
      const ends = element("div", "row ends", element("span", "", number(low)), dot, element("span", "", number(high)));
      range.onpointerdown = ({ pointerId }) => this.#touched.add(pointerId) && input.changed(true);
      range.onpointerup = () => range.blur(); // or it would keep the keys for itself
      range.oninput = () => input.changed(true);
      return { low, high, range, output, dot, card: element("div", "slider", title, range, ends) };
    });
    box.replaceChildren(...this.rows.map(({ card }) => card));
  }

  get value() {
    return this.rows.map(({ low, high, range }) => Math.min(high, low + ((high - low) * range.value) / NOTCHES));
  }

  set value(action) {
    this.rows.forEach(({ low, high, range }, i) => (range.value = (NOTCHES * (action[i] - low)) / (high - low)));
  }

  forKeys(keys) {
    return keys.includes("enter") ? this.value : null;
  }

  // For a question, a key moves its slider a little. Returns whether the key has a slider.
  nudge(key) {
    const i = PAIRS.findIndex((pair) => pair.includes(key));
    if (this.rows[i]) this.rows[i].range.valueAsNumber += PAIRS[i][0] === key ? -NUDGE : NUDGE;
    return Boolean(this.rows[i]);
  }

  // Follows a gamepad's axes while any is pushed. Returns whether the sliders moved.
  steer(axes) {
    const used = axes.slice(0, Math.min(this.rows.length, 4)); // later axes are triggers, resting at -1
    const before = this.#steered;
    this.#steered = used.some((axis) => Math.abs(axis) > DEAD_ZONE);
    if (!(this.#steered || before)) return false;
    used.forEach((axis, i) => {
      const push = Math.abs(axis) > DEAD_ZONE ? (i % 2 ? -axis : axis) : 0; // up is negative
      this.rows[i].range.value = (NOTCHES * (1 + push)) / 2;
    });
    return true;
  }

  // In real time a key pushes its slider to the end, and sliders spring back to the middle.
  held(keys) {
    if (this.#touched.size || this.#steered) return this.value;
    this.rows.forEach(({ range }, i) => {
      const [less, more] = (PAIRS[i] ?? [null, null]).map((key) => keys.includes(key));
      range.value = (NOTCHES * (1 + more - less)) / 2;
    });
    return keys.length ? this.value : null;
  }

  resting() {
    return this.value;
  }

  release(pointerId) {
    if (pointerId === undefined) {
      this.#touched.clear();
      this.#steered = false;
    }
    this.#touched.delete(pointerId);
  }

  label(action) {
    return action.slice(0, 3).map(number).join(", ") + (action.length > 3 ? ", …" : "");
  }

  draw({ enabled, student }) {
    const value = this.value;
    this.rows.forEach(({ low, high, range, output, dot }, i) => {
      range.disabled = !enabled;
      range.ariaValueText = output.textContent = number(value[i]);
      dot.hidden = !student;
      if (student) dot.style.setProperty("--at", (student[i] - low) / (high - low));
    });
  }
}
