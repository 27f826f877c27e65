"""The dashboard in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
import wave

import numpy as np
import pytest
from broker import Broker
from playwright.sync_api import expect, sync_playwright

import cluster
import sluice as sluice_client
from harness import BINARY, PATIENCE_S, Server, sluice

pytestmark = pytest.mark.once
expect.set_options(timeout=PATIENCE_S * 250)

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"
ODD_NAME = "<b>it's #1?"
LAYERS = 60
CONFIGS = {
    "double": """
inputs: {x: {dtype: float32, shape: [rows, 2]}}
nodes: {twice: {op: scale, input: x, factor: 2}}
outputs: {twice: twice}
""",
    "slow": """
inputs: {id: {dtype: int64, shape: [rows]}}
constants: {table: {file: table.npy}, w: {file: w.npy}}
nodes:
  found: {op: lookup_table, inputs: [table, id], group: before}
  heavy: {op: matmul, inputs: [found, w], group: middle}
  odds: {op: softmax, input: heavy, group: after}
  best: {op: top_k, input: odds, k: 1, group: after}
outputs: {best: best.indices}
groups: {before: {}, middle: {replicas: 1, batch: {max_rows: 1}}, after: {}}
""",
    "paced": """
inputs: {x: {dtype: float32, shape: [rows]}}
nodes: {tap: {op: rate_limit, input: x, rate: 45, burst: 20}}
outputs: {y: tap}
""",
    ODD_NAME: f"""
inputs:
  text: {{dtype: string, shape: [rows]}}
nodes:
  {json.dumps(MARKUP)}: {{op: concat, inputs: [text, text], axis: 0, group: {json.dumps(MARKUP)}}}
outputs: {{{json.dumps(MARKUP)}: {json.dumps(MARKUP)}}}
groups: {{{json.dumps(MARKUP)}: {{}}}}
""",
    "kinds": """
inputs:
  id: {dtype: int64, shape: [rows]}
  blob: {dtype: bytes, shape: [rows]}
outputs: {id: id, blob: blob}
""",
    "sound": """
inputs: {samples: {dtype: float32, shape: [rows], sample_rate: 16000}}
nodes: {twice: {op: scale, input: samples, factor: 2}}
outputs: {twice: twice}
""",
    # Five nodes a layer, which fusion cannot join.
    "deep": "inputs: {n0: {dtype: float32, shape: [rows, 4]}}\nnodes:\n"
    + "".join(
        f"  a{i}: {{op: softmax, input: n{i}}}\n"
        f"  b{i}: {{op: cum_sum, input: a{i}, axis: 1}}\n"
        f"  c{i}: {{op: softmax, input: b{i}, log: true}}\n"
        f"  d{i}: {{op: add, inputs: [c{i}, n{i}]}}\n"
        f"  n{i + 1}: {{op: cum_sum, input: d{i}, axis: 1}}\n"
        for i in range(LAYERS)
    )
    + f"outputs: {{y: n{LAYERS}}}\n",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    np.save(folder / "table.npy", np.ones((2, 4096), np.float32))
    np.save(folder / "w.npy", np.ones((4096, 1024), np.float32))
    for name, config in CONFIGS.items():
        (folder / f"{name}.yaml").write_text(config)
    return folder


def serve(folder, names, *more, http="127.0.0.1:0", env=None):
    targets = [folder / f"{name}.yaml" for name in names]
    return Server(*targets, *more, "--no-tune", "--http", http, env=env)


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, CONFIGS) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        pytest.skip("NOT TESTED: the dashboard's tests need the program chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails on an error in the console, but for the failed requests that `may_fail` matches; on a
    dialog; and on a request to any other server."""
    page, trouble, hosts = browser.new_page(viewport={"width": 1300, "height": 900}), [], set()
    page.may_fail = "nothing"
    page.on("console", lambda m: m.type in ("error", "warning") and trouble.append(m.text))
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("dialog", lambda dialog: trouble.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda request: hosts.update(re.findall(r"//[^/]+", request.url)[:1]))
    yield page
    page.close()
    excused = re.compile(f"Failed to load resource: .*({page.may_fail})")
    assert [text for text in trouble if not excused.match(text)] == []
    assert len(hosts) == 1


def choose(page, server, name):
    if not page.url.startswith(server.url):
        page.goto(server.url)
    page.locator("#pipelines a", has=page.get_by_text(name, exact=True)).click()
    expect(page.locator("#name")).to_have_text(name)


def figure(page, key):
    return page.locator(f"#figure-{key} .value")


def plotted(page, chart):
    """For each series, its points as (seconds, value)."""
    script = """canvas => Chart.getChart(canvas).data.datasets.map(
        set => [set.label, set.data.map(point => [point.x, point.y])])"""
    return dict(page.locator(f"#chart-{chart} canvas").evaluate(script))


def area(points):
    times, rates = np.array(points).T
    return float(np.diff(times) @ rates[1:])


@pytest.fixture
def load(server):
    running = []

    def start(pipeline, *options):
        command = [BINARY, "bench", "--connect", server.address, "--pipeline", pipeline]
        running.append(subprocess.Popen([*command, "--seconds", str(PATIENCE_S), *options]))

    yield start
    for process in running:
        process.kill()
        process.wait()


def test_the_numbers_agree_with_the_load_and_are_there_on_opening(server, page):
    choose(page, server, "double")
    expect(page.locator("#sentence")).to_have_text("No traffic in the last 3 seconds.")
    expect(page.locator("#chart-memory .legend")).to_contain_text("MiB")
    page.goto("about:blank")
    client = server.connect()
    for _ in range(1200):
        client.infer({"x": np.ones((5, 2), np.float32)}, "double")
    for _ in range(7):
        client.send_infer({"wrong": [1]}, "double")
    assert all(client.receive().error for _ in range(7))
    sent_s = client.call("stats")["process"]["uptime_s"]
    while not client.call("stats", sent_s)["history"]["time_s"]:
        page.wait_for_timeout(100)

    choose(page, server, "double")
    expect(figure(page, "answered")).to_have_text("1,200")
    expect(page.locator("#figure-errors")).to_contain_text("7 invalid_input")
    throughput = plotted(page, "throughput")
    # The times of samples are rounded to milliseconds.
    assert area(throughput["requests"]) == pytest.approx(1200, rel=0.02)
    assert area(throughput["rows"]) == pytest.approx(6000, rel=0.02)
    assert round(area(plotted(page, "errors")["invalid_input"])) == 7
    assert {rows for _, rows in plotted(page, "batch")["rows"]} == {None, 5}
    for quantile in "p50", "p99":
        assert any(us for _, us in plotted(page, quantile)["computing"])
    assert len(plotted(page, "cores")) > 1


def test_the_slow_stage_is_the_one_marked(server, page, load):
    choose(page, server, "slow")
    load("slow", "--concurrency", "700")
    load("paced", "--concurrency", "40")
    expect(page.locator("#sentence")).to_contain_text("Stage 'middle' is the bottleneck")
    expect(page.locator(".stage.bottleneck h3")).to_have_text(["middle"])
    expect(page.locator(".ring").nth(1)).to_have_text(re.compile(r"ring: [1-9]\d+ of"))
    expect(page.locator("#time-rows td").first).to_have_text("heavy")
    expect(figure(page, "fusion")).to_have_text("4 → 3")
    page.get_by_text("2 fused").click()
    expect(page.locator("details[open] li")).to_have_text(["odds", "best"])

    choose(page, server, "paced")
    expect(page.locator("#sentence")).to_contain_text("of its rate limit")
    expect(figure(page, "rate")).to_have_text(re.compile(r"^4\d(\.\d)?$"))


def send(page):
    page.get_by_role("button", name="Send").click()
    return page.locator("#answer pre")


def replay(page, cwd=None, env=None):
    """The first output's data, from the page's curl line in a shell."""
    line = page.locator("#curl").inner_text()
    done = subprocess.run(line, shell=True, cwd=cwd, env=env, capture_output=True, check=True)
    return json.loads(done.stdout)["outputs"][0]["data"]


def test_names_and_results_stay_text(server, page):
    choose(page, server, ODD_NAME)
    expect(page.locator(".stage h3")).to_have_text(MARKUP)
    expect(page.locator(".node .name")).to_have_text(MARKUP)
    expect(page.locator("#time-rows td").first).to_have_text(MARKUP)
    text = f"it's $HOME `{MARKUP}` \\ é"
    page.get_by_role("textbox").fill(text)
    expect(send(page)).to_have_text([json.dumps(text, ensure_ascii=False)] * 2)
    expect(page.locator("#answer h3")).to_contain_text(MARKUP)
    expect(page.locator("#sentence")).to_contain_text(MARKUP)
    assert replay(page) == [text, text]
    assert page.locator("main script, main img").count() == 0


def test_trying_json(server, page):
    page.may_fail = "400"
    choose(page, server, "double")
    expect(send(page)).to_have_text(["1, 1"])
    box, status = page.get_by_role("textbox"), page.locator("#try-status")
    for typed, complaint in [
        ('{"x": [[1, 2, 3]]}', "input 'x'"),
        ('{"y": 1}', "there is no input 'y'; expected 'x'"),
        ("[1]", "expected an object"),
        ("{x", "JSON"),
    ]:
        box.fill(typed)
        send(page)
        expect(status).to_contain_text(complaint)
    choose(page, server, "kinds")
    box.fill(f'{{"id": [{2**62 + 1}], "blob": "b"}}')
    expect(send(page)).to_have_text([str(2**62 + 1), '"b"'])


def test_trying_files(server, page, tmp_path):
    def try_files(pipeline, *paths):
        choose(page, server, pipeline)
        page.get_by_label("File").check()
        for i, path in enumerate(paths):
            page.locator("[type=file]").nth(i).set_input_files(tmp_path / path)
        return send(page)

    values = np.arange(6).reshape(3, 2)
    for array in values.astype(">f8"), np.asfortranarray(values), values.astype("f2"):
        np.save(tmp_path / "x.npy", array)
        expect(try_files("double", "x.npy")).to_have_text(["0, 2", "4, 6", "8, 10"])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    try_files("double", "cut.npy")
    expect(page.locator("#try-status")).to_have_text("Error: cut.npy: it is cut short")

    (tmp_path / "a.txt").write_bytes("\ufeffone\r\n\r\ntwo\r\n".encode())
    expect(try_files(ODD_NAME, "a.txt")).to_have_text(['"one"', '"two"'] * 2)
    (tmp_path / "id.json").write_text("[7]")
    (tmp_path / "blob").write_text("a\nb")
    expect(try_files("kinds", "id.json", "blob")).to_have_text(["7", '"a\\nb"'])

    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((2, 2, 16000, 0, "NONE", ""))
        sound.writeframes(np.int16([[-8192, -16384]] * 3).tobytes())
    expect(try_files("sound", "a.wav")).to_have_text(["-0.75, -0.75, -0.75"])
    with page.expect_download() as saving:
        page.get_by_text("Save request.bin").click()
    saving.value.save_as(tmp_path / saving.value.suggested_filename)
    assert replay(page, cwd=tmp_path) == [-0.75] * 3


def test_repeated_layers_are_folded(server, folder, page):
    choose(page, server, "deep")
    expect(page.locator(".repeat > p")).to_have_text(f"{LAYERS} × 5 nodes")
    expect(page.locator(".node")).to_have_count(5)
    edges = page.locator("#graph .edges").get_attribute("d")
    assert edges.count("V") == 4  # the residual comes from the repetition before
    page.get_by_role("button", name=f"Show all {5 * LAYERS}").click()
    expect(page.locator("#time-rows tr")).to_have_count(5 * LAYERS)
    page.get_by_label("Sum by operator").check()
    expect(page.locator("#time-rows tr")).to_have_count(3)


def test_narrow_dark_and_by_keyboard(server, page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    for name in ODD_NAME, "deep", "double":
        choose(page, server, name)
        assert page.evaluate("document.documentElement.scrollWidth") == 320

    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    def tab_to(text):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent").startswith(text):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reached {text}")

    page.reload()
    assert brightness() < 50
    tab_to("Light")
    assert brightness() > 200
    expect(page.locator("#name")).to_have_text("double")
    tab_to("paced")
    expect(page.locator("#name")).to_have_text("paced")
    tab_to("rate_limit")
    expect(page.locator("details[open]")).to_contain_text("tap gives [rows]")
    tab_to("Send")
    expect(page.locator("#answer pre")).to_have_text("0.5")


def test_a_token_a_lost_server_and_a_restart(folder, page):
    page.may_fail = "401|503|ERR_CONNECTION_|ERR_EMPTY_RESPONSE"
    secret = {"SLUICE_TOKEN": "a-token-for-this-test"}
    state = page.locator("#state")
    with serve(folder, ["double"], env=secret) as first:
        page.goto(first.url)
        expect(state).to_have_text("Token needed")
        for typed in "wrong", secret["SLUICE_TOKEN"]:
            page.get_by_label("Token").fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("#login-error")).to_have_text("The token is wrong.")
        expect(state).to_have_text("Live")
        expect(send(page)).to_have_text(["1, 1"])
        assert secret["SLUICE_TOKEN"] not in page.locator("#curl").inner_text()
        assert replay(page, env=os.environ | secret) == [1, 1]
        expect(figure(page, "answered")).to_have_text("2")
    expect(state).to_have_text("Server lost")
    expect(page.locator("#trouble")).to_contain_text("keeps trying")

    address = first.url.removeprefix("http://")
    with serve(folder, ["deep"], "--stage-per-node", http=address, env=secret):
        expect(page.locator("#name")).to_have_text("deep")
        expect(state).to_have_text("Live")
        expect(figure(page, "answered")).to_have_text("0")
        expect(page.locator("#trouble")).to_be_hidden()
        expect(page.locator(".repeat > p")).to_have_text(f"{LAYERS} × 5 stages")


def test_a_worker_shows_its_nats_counters(page, tmp_path):
    with (
        Broker(tmp_path) as broker,
        cluster.Worker(
            broker.url, cluster.config(tmp_path, cluster.DOUBLE), "--http", "127.0.0.1:0"
        ) as worker,
    ):
        with sluice_client.Client(broker.url) as client:
            assert len(list(client.map([[1]] * 7))) == 7
        page.goto(worker.url)
        expect(page.locator("#nats-requests .value")).to_have_text("7")
        expect(page.locator("#nats-state .value")).to_have_text("Connected")
        broker.kill()
        expect(page.locator("#nats-state .value")).to_have_text("Not connected")
        shown = sluice("top", "--connect", worker.url).stdout
        assert re.search("NATS not connected +7 requests +0 jobs done", shown)
        page.goto("about:blank")
