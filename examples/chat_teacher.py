"""A language model teaches CartPole, through any endpoint that works like OpenAI's chat API.

Set OPENAI_BASE_URL, OPENAI_MODEL and OPENAI_API_KEY, and run: python examples/chat_teacher.py
"""

import json
import os
import re
from urllib.request import Request, urlopen

from active_il import QueryDQN, Teacher

PROMPT = (
    "A pole stands on a cart. The cart is at {:.2f} m and moves at {:.2f} m/s. The pole leans "
    "{:.3f} rad and turns at {:.2f} rad/s. Positive means to the right. To keep the pole up, "
    "answer 0 to push left or 1 to push right, or say that you are unsure. Answer with one word."
)


def ask(obs):
    """The model's action, or None if it names none. An error counts as a failed call."""
    message = {"role": "user", "content": PROMPT.format(*obs)}
    body = json.dumps({"model": os.environ["OPENAI_MODEL"], "messages": [message]})
    request = Request(
        os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions", body.encode()
    )
    request.add_header("Content-Type", "application/json")
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['OPENAI_API_KEY']}")
    with urlopen(request, timeout=300) as response:
        text = json.load(response)["choices"][0]["message"]["content"] or ""
    named = set(re.findall(r"\b[01]\b", text))
    return int(named.pop()) if len(named) == 1 else None


if __name__ == "__main__":
    if unset := {"OPENAI_BASE_URL", "OPENAI_MODEL", "OPENAI_API_KEY"} - os.environ.keys():
        raise SystemExit(f"set {', '.join(sorted(unset))} first")
    teacher = Teacher(ask, budget=100, timeout=30, retries=2, workers=8, background=True)
    model = QueryDQN("MlpPolicy", "CartPole-v1", teachers=[teacher], advice_log="chat-advice.log")
    model.learn(10_000).save("chat-student")
    print(f"{len(model.answers)} answers from {model.n_queries} calls; saved chat-student.zip")
