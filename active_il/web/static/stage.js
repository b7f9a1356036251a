// The picture: a still, a live frame or a looping clip, with outlines on it.

import { $, element } from "./dom.js";

const REST_MS = 1400; // a clip rests on its last frame, which is the state asked about
let timer;
let showing = [];

export function decode(picture) {
  return createImageBitmap(new Blob([Uint8Array.from(atob(picture), (c) => c.charCodeAt(0))]));
}

export function play(frames, fps, marks = {}) {
  hold();
  showing.forEach((frame) => frame.close());
  showing = frames;
  $("frame").hidden = false;
  $("film").hidden = frames.length < 2;
  $("film").replaceChildren(...frames.map(() => element("i")));
  $("marks").replaceChildren(...Object.entries(marks).map(outline));
  const advance = (index) => {
    draw(frames[index]);
    [...$("film").children].forEach((tick, i) => tick.classList.toggle("on", i <= index));
    const wait = index === frames.length - 1 ? REST_MS : 1000 / fps;
    if (frames.length > 1) timer = setTimeout(advance, wait, (index + 1) % frames.length);
  };
  advance(0);
}

export function hold() {
  clearTimeout(timer);
}

function draw(frame) {
  const canvas = $("picture");
  const { width, height } = frame;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  $("frame").style.setProperty("--ratio", width / height);
  canvas.classList.toggle("pixels", Math.max(width, height) < 300);
  canvas.getContext("2d").drawImage(frame, 0, 0);
}

function outline([name, box]) {
  const mark = element("div", `mark ${name}`);
  const [left, top, width, height] = box.map((share) => `${100 * share}%`);
  Object.assign(mark.style, { left, top, width, height });
  return mark;
}
