"""Teachers that take time, fail or decline. Events and barriers stand in for clocks."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from active_il import QueryDQN, Teacher, make_env, read_advice
from active_il.advice import calls
from active_il.errors import InputError, TeacherError
from examples import chat_teacher
from tests.advice.test_budget import IDLE
from tests.toys import Each, balance, scalars

pytestmark = pytest.mark.filterwarnings("ignore:.*first update")
LONG = 60  # seconds; reached only if something is wrong


@pytest.fixture(autouse=True)
def no_back_off(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_BACK_OFF", 0)


def student(source, n_envs=1, query_budget=None, **options):
    terms = {"teachers": Teacher(source, **options), "query_budget": query_budget}
    env = make_env("cartpole", n_envs)
    return QueryDQN("MlpPolicy", env, advice_log="log", tensorboard_log="tb", **terms, **IDLE)


def statuses():
    return [query.status for query in read_advice("log")]


def scripted(*replies):
    waiting = list(replies)

    def teacher(obs):
        if isinstance(reply := waiting.pop(0) if waiting else 0, Exception):
            raise reply
        return reply

    return teacher


def test_each_retry_is_charged_and_a_failed_question_is_skipped():
    model = student(scripted(OSError(), "left", 1, *[OSError()] * 3, None), retries=2, name="a b/é")
    model.learn(4).dump_logs()
    assert statuses() == [*["failed"] * 2, "answered", *["failed"] * 3, "declined", "answered"]
    assert [query.step for query in read_advice("log")] == [0, 0, 0, 1, 1, 1, 2, 3]
    assert scalars("tb/QueryDQN_1")["teacher/failures/a_b"] == [(4, 5)]


def test_retries_back_off_and_end_with_the_budget(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_BACK_OFF", 0.25)
    model, waits = student(scripted(*[OSError()] * 9), query_budget=4, retries=5), []
    model.pool._calls.stopping.wait = waits.append
    assert (model.learn(3).n_queries, waits[:3]) == (4, [0.25, 0.5, 1])


@pytest.mark.parametrize("background", [False, True])
def test_a_teacher_that_keeps_failing_stops_the_run(background):
    model = student(lambda obs: 1 / 0, retries=1, background=background, name="Down")
    with pytest.raises(
        TeacherError, match=r"'Down' raised ZeroDivisionError.*5 questions in a row"
    ):
        model.learn(10**5)
    assert model.n_queries in (10, 11, 12)


def test_an_answer_that_comes_after_its_timeout_is_kept():
    release, threads = threading.Event(), []

    def slow(obs):
        threads.append(threading.current_thread())
        return int(release.wait(LONG))

    with pytest.raises(TeacherError, match=r"no answer within 0\.05 s"):
        student(slow, timeout=0.05).learn(5)
    assert statuses() == ["failed"]
    release.set(), threads[0].join(LONG)
    assert [query.action for query in read_advice("log")] == [1]


def test_workers_answer_one_steps_questions_side_by_side():
    together = threading.Barrier(4, timeout=LONG)
    model = student(lambda obs: together.wait() * 0 + balance(obs), n_envs=8, workers=4).learn(16)
    assert all(query.action == balance(query.obs) and query.outcome for query in read_advice("log"))
    assert model.n_queries == 16


def test_training_goes_on_while_background_calls_are_under_way_and_collects_them():
    release = threading.Event()

    def slow(obs):
        assert release.wait(LONG)
        return balance(obs)

    model = student(slow, workers=8, background=True)
    model.learn(50, Each(lambda model: release.set() if model.num_timesteps == 50 else None))
    assert [query.step for query in read_advice("log")] == list(range(8))
    assert all(query.action == balance(query.obs) for query in read_advice("log"))
    assert (len(model.answers), model.ledger.log.episodes()) == (8, [])


def test_a_run_that_is_stopped_waits_for_the_calls_under_way():
    model = student(lambda obs: int(stopping.wait(LONG)), workers=3, background=True)
    stopping = model.pool._calls.stopping
    with pytest.raises(ZeroDivisionError):
        model.learn(50, Each(lambda model: 1 / (model.num_timesteps - 9)))
    assert statuses() == ["answered"] * 3


def test_async_teachers_share_a_loop_and_overlap():
    loops, together = set(), asyncio.Barrier(3)

    async def teacher(obs):
        loops.add(asyncio.get_running_loop())
        await asyncio.wait_for(together.wait(), LONG)
        return balance(obs)

    assert len(student(teacher, n_envs=3, workers=3).learn(6).answers) == 6
    assert len(loops) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"timeout": 0}, "timeout must be"),
        ({"retries": 0.5}, "retries must be"),
        ({"workers": 0}, "workers must be"),
        ({"budget": -1}, "budget must be"),
        ({"background": "yes"}, "true or false"),
        ({"background": True, "termination": 0.5}, "cannot take turns"),
        ({"observe": 3}, "function of the environment"),
        ({"statistics": "file.pkl"}, "no checkpoint"),
    ],
)
def test_a_wrong_option(options, cause):
    with pytest.raises(InputError, match=cause):
        student(balance, **options)


def test_the_chat_example_against_a_server_that_delays_fails_and_refuses(monkeypatch):
    script, keys, release = (
        ["1", 500, "I cannot say.", "hang", "Action: 0", 429, " 1\n"],
        [],
        threading.Event(),
    )

    class StandIn(BaseHTTPRequestHandler):
        def do_POST(self):
            keys.append(self.headers["Authorization"])
            assert json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            if (reply := script.pop(0)) == "hang":
                return release.wait(LONG)
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sesame")
        monkeypatch.setenv("OPENAI_MODEL", "stand-in")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        student(chat_teacher.ask, query_budget=7, timeout=1, retries=2).learn(9).save("model")
        assert [query.action for query in read_advice("log")] == [1, None, None, None, 0, None, 1]
        assert statuses()[1:4] == ["failed", "declined", "failed"]
        release.set(), server.shutdown()
    assert keys == ["Bearer sesame"] * 7
    assert not any(b"sesame" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_the_text_of_an_exception_reaches_no_file():
    with pytest.raises(TeacherError, match="sesame"):
        student(scripted(OSError("key=sesame"))).learn(1)
    assert b"sesame" not in Path("log").read_bytes()
