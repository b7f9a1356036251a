// Draws what the run says. The run holds all the state, so every tab shows the same.

import { Buttons } from "./buttons.js";
import { $, element, write } from "./dom.js";
import { drawFigures } from "./figures.js";
import { Input } from "./input.js";
import { Link } from "./link.js";
import { Sliders } from "./sliders.js";
import * as stage from "./stage.js";

const MODES = { wait: "Answer and wait", queue: "Queue", watch: "Watch and take over", play: "Play" };
const LINGER_MS = 300; // the next question often follows at once, and the page should not blink

const view = {};
let shownAt = Infinity;
let lingering = null; // the question that has just closed
let answered = null;
let lingerTimer, toastTimer;

const spent = () => view.status.budget_left === 0;
const isLive = () => link.connected && Boolean(view.live) && !view.ended && !spent();

// The question that can be answered now. With the connection down, its answer is sent later.
function question() {
  const waiting = link.unconfirmed.some(({ id }) => id === view.question?.id);
  return waiting || answered?.id === view.question?.id ? null : view.question;
}

function answer(asked, action) {
  if (!asked || asked.id !== question()?.id || (action === null && !asked.skip)) return;
  if (asked.allowed?.[action] === false) return toast("That action is not allowed here. Choose another.");
  answered = { id: asked.id, action };
  link.answer(asked.id, action);
  draw();
}

function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 3000);
}

async function update(news) {
  // Decode first, so that a question and its picture appear together.
  const isNew = news.question && news.question.id !== view.question?.id;
  const pictures = isNew ? news.question.clip : news.live ? [news.live.picture] : [];
  const frames = await Promise.all(pictures.map(stage.decode));
  if (news.question === null && view.question) {
    lingering = view.question;
    stage.hold();
    clearTimeout(lingerTimer);
    lingerTimer = setTimeout(() => {
      lingering = null;
      draw();
    }, LINGER_MS);
  }
  Object.assign(view, news);
  if (!input.controls) build(view.setup);
  if (frames.length) stage.play(frames, view.setup.fps, view.question?.marks);
  if (isNew) {
    shownAt = performance.now();
    const start = view.question.earlier ?? view.question.student;
    if (input.controls instanceof Sliders && start) input.controls.value = start;
  }
  if (news.status || news.curve || "open" in news) drawFigures(view);
  draw();
}

function build({ title, mode, controls }) {
  document.title = `${title} · active_il`;
  write("title", title);
  write("mode", MODES[mode]);
  input.controls = new (controls.buttons ? Buttons : Sliders)($("controls"), controls, input);
}

function words(asked) {
  const { mode } = view.setup;
  const alone = view.status.playing;
  if (view.ended === "stopped") return ["Thank you", `Your answers are kept${alone ? "" : ", and training goes on without you"}. You can close this tab.`];
  if (view.ended) return [alone ? "The game is over" : "Training has ended", "Your answers are kept. You can close this tab."];
  if (!link.connected) return ["Reconnecting…", "Nothing is lost. If the run was started again, open its new address."];
  if (asked) return [asked.headline, asked.text];
  if (spent()) return ["The budget is spent", "Your answers are kept, and the student goes on learning from them."];
  if (mode === "play") return input.playing ? ["Your turn", "Each action is saved as advice. Leave this tab to pause."] : ["Ready when you are", "Press an action’s key or button to play."];
  if (mode === "watch") return input.holding === null ? ["The student is playing", "Hold an action to take over, and let go to hand back. Shift keeps control between actions."] : ["You have control", "Each step is saved as advice. Let go to hand back."];
  return ["Training…", "The next question will appear here."];
}

function draw() {
  const over = Boolean(view.ended);
  const connected = document.hasFocus() ? "Connected" : "Click the page to use keys";
  write("link", over ? "Ended" : link.connected ? connected : "Reconnecting…");
  $("link").className = over ? "over" : link.connected ? "good" : "";
  $("stop").disabled = over || !link.connected;
  if (!input.controls) return;
  const { mode } = view.setup;
  const asked = over ? null : view.question ?? lingering;
  const [headline, text] = words(asked);
  write("headline", headline);
  write("text", text);
  document.body.dataset.question = question()?.id ?? "";
  document.body.classList.toggle("live", isLive());
  document.body.classList.toggle("resting", over || !link.connected || !(asked || view.live));
  document.body.classList.toggle("yours", isLive() && mode === "watch" && view.live.yours);
  if (!asked) $("film").hidden = true;
  $("marks").hidden = !asked;

  const student = asked ? asked.student : view.live && !view.live.yours && !over ? view.live.action : null;
  const chosen = asked ? (answered?.id === asked.id ? answered.action : asked.earlier) : input.holding;
  input.controls.draw({ enabled: Boolean(asked) || isLive(), allowed: asked?.allowed, student, chosen });
  const legend = Object.keys(asked?.marks ?? {}).map((name) => element("span", name, name));
  if (student != null) legend.push(element("span", "student", `The student’s choice: ${input.controls.label(student)}`));
  else if (document.body.classList.contains("yours")) legend.push(`Your choice: ${input.controls.label(view.live.action)}`);
  $("caption").replaceChildren(...legend);

  const asks = mode === "wait" || mode === "queue";
  Object.assign($("send"), { hidden: !(asks && input.controls instanceof Sliders), disabled: !asked });
  Object.assign($("skip"), { hidden: !asks || Boolean(view.status.playing), disabled: !asked?.skip });
  write("skip-label", asked?.skip ?? "Skip");
  Object.assign($("correct"), { hidden: mode !== "queue", disabled: !view.last || !link.connected || view.question?.earlier != null });
  write("correct-label", view.last ? `Change last: ${input.controls.label(view.last.action)}` : "Change last");
  $("speeds").hidden = mode !== "watch";
  for (const button of $("speeds").children) {
    button.ariaPressed = String(Number(button.dataset.speed) === view.speed);
    button.disabled = over;
  }
}

const link = new Link({
  onView: update,
  onChange: () => input.letGo(),
  onRefusal: () => toast("That question had already closed, so this answer was not counted."),
});
const send = (message) => link.send(message);
const input = new Input({ question, answer, isLive, send, draw, shownAt: () => shownAt, mode: () => view.setup.mode });

input.answersOnClick($("send"), () => input.controls.value);
input.answersOnClick($("skip"), () => null);
addEventListener("focus", draw);
$("stop").onclick = () => send({ type: "stop" });
$("correct").onclick = () => {
  $("correct").blur();
  send({ type: "reopen", id: view.last.id });
};
for (const button of $("speeds").children) {
  button.onclick = () => {
    button.blur();
    send({ type: "speed", speed: Number(button.dataset.speed) });
  };
}
