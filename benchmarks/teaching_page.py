"""Frames a second, and the time from a key to its first frame, while a student learns Pong.

python -m benchmarks.teaching_page [--presses N]

Run it from the repository's root, on an idle machine with Chromium and the `dev` extra.
"""

import argparse
import threading

import numpy as np

from active_il import Human, QueryDQN, make_env
from tests.web.browser import chromium

WARM_UP = 32  # steps; the measurement begins once the student makes gradient updates
# A key's time ends at the browser's first paint of a frame that the key's action led to.
PROBE = """() => {
  Object.assign(window, {frames_at: [], delays: []});
  const draw = CanvasRenderingContext2D.prototype.drawImage;
  CanvasRenderingContext2D.prototype.drawImage = function (...image) {
    frames_at.push(performance.now());
    draw.apply(this, image);
  };
  let pressed = null;
  addEventListener("keydown", (event) => (pressed = event.timeStamp));
  new MutationObserver(() => {
    if (pressed === null || !document.body.classList.contains("yours")) return;
    const since = pressed;
    pressed = null;
    requestAnimationFrame(() => delays.push(performance.now() - since));
  }).observe(document.body, {attributes: true});
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presses", type=int, default=50)
    presses, rng = parser.parse_args().presses, np.random.default_rng(0)
    person = Human("watch", open_browser=False)
    model = QueryDQN(
        "CnnPolicy", make_env("pong"), teachers=person, learning_starts=WARM_UP, buffer_size=5000
    )
    page, finished = model.pool.teachers[0].source.screen.page, threading.Event()
    page.open()
    learning = threading.Thread(target=model.learn, args=[10**6, lambda *_: not finished.is_set()])
    learning.start()
    try:
        with chromium() as browser:
            tab = browser.new_page()
            tab.goto(page.address)
            while model.num_timesteps < 2 * WARM_UP:
                tab.wait_for_timeout(200)
            tab.evaluate(PROBE)
            for _ in range(presses):
                tab.keyboard.down("ArrowRight")
                tab.wait_for_timeout(250)
                tab.keyboard.up("ArrowRight")
                tab.wait_for_timeout(rng.uniform(250, 400))  # at no fixed phase of the clock
            frames, delays = tab.evaluate("[frames_at, delays]")
    finally:
        finished.set()
        learning.join()
    model.ledger.mark_saved(len(model.ledger.log.answers))  # scripted answers need no recovery file
    median, high = np.percentile(delays, [50, 95])
    print(f"{1000 * (len(frames) - 1) / (frames[-1] - frames[0]):.1f} frames a second")
    print(f"key to frame: median {median:.0f} ms, 95th percentile {high:.0f} ms")
    print(f"{len(delays)} of {presses} presses seen; {model._n_updates} gradient updates")


if __name__ == "__main__":
    main()
