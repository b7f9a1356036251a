// The budget and the score.

import { $, number, write } from "./dom.js";

const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function drawFigures({ status, curve, open, setup }) {
  const { budget_left: left, answers = 0, score, step, notes = [], playing } = status;
  const limited = left != null;
  const budget = status.budget ?? left;
  write("budget-label", limited ? "Budget left" : playing ? "Actions saved" : "Answers");
  write("budget", number(limited ? left : answers));
  Object.assign($("budget-bar"), { hidden: !(limited && budget), max: budget || 1, value: left ?? 0 });
  const counts = limited ? [count(answers, "answer")] : notes.length ? [] : ["No budget limit"];
  if (setup.mode === "queue") counts.push(`${number(open)} waiting`);
  write("counts", [...counts, ...notes].join(" · "));

  write("score-label", playing ? "Your score" : "Student’s score");
  write("score", score == null ? "–" : number(score));
  const scores = curve.map(([, y]) => y);
  const [low, high] = [Math.min(...scores), Math.max(...scores)];
  write("steps", score == null ? "No episode yet" : count(step ?? 0, "step"));
  write("range", high > low ? ` · low ${number(low)}, high ${number(high)}` : "");
  const first = curve[0]?.[0];
  const points = curve.length < 2 ? [] : curve.map(([x, y]) => [
    (100 * (x - first)) / (curve.at(-1)[0] - first),
    high > low ? (90 * (high - y)) / (high - low) : 50,
  ]);
  $("curve-line").setAttribute("points", points.join(" "));
  $("curve-area").setAttribute("points", points.length ? `0,100 ${points.join(" ")} 100,100` : "");
}
