"""The faults. Each strikes under load, and returns once what it broke is back."""

import asyncio
import os
import resource
import signal
import socket
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

from ledger import PIPELINE
from site_under_test import eventually

from cluster import config, flush

SPARE_RESULTS, SPARE_JOBS = 3000, 50


@asynccontextmanager
async def losing_messages(storm):
    """Excuses the live requests that are open meanwhile, and no earlier ones."""
    await storm.live.settle(storm.patience_s)
    yield
    await storm.until_connected()
    storm.live.excuse_all()


async def kill_a_worker(storm, post):
    async with losing_messages(storm):
        post.worker.doomed = True
        post.worker.process.kill()
        await asyncio.to_thread(post.worker.wait, -signal.SIGKILL)
        await post.start()


async def drain_a_worker(storm, post):
    await storm.retire(post)
    await post.start()


@contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


async def pause_a_worker(storm, post):
    """Now and then for longer than its jobs' ack_wait."""
    with paused(post.worker.process):
        await asyncio.sleep(storm.chance.choice([0.3, 2.3]))


async def pause_nats(storm, _):
    with paused(storm.broker.process):
        await asyncio.sleep(storm.chance.uniform(0.2, 1))


async def start_nats_again(storm, end):
    marks = [len(post.worker.log) for post in storm.posts]
    await asyncio.to_thread(end)
    await asyncio.to_thread(storm.broker.start)
    for post, mark in zip(storm.posts, marks, strict=True):
        await post.logs("is back", mark)


async def restart_nats(storm, _):
    async with losing_messages(storm):
        await start_nats_again(storm, storm.broker.stop)


async def kill_nats(storm, _):
    async with losing_messages(storm):
        await start_nats_again(storm, storm.broker.kill)


async def reset_a_link_to_nats(storm, post):
    async with losing_messages(storm):
        mark = len(post.worker.log)
        post.relay.cut = storm.chance.choice(["up", "down"])
        await post.logs("is back", mark)


async def reset_a_socket(storm, post):
    await storm.sockets[post].break_off()


async def reload(post, text, logged):
    mark = len(post.worker.log)
    config(post.folder, text)
    post.worker.process.send_signal(signal.SIGHUP)
    await post.logs(logged, mark)


async def reload_a_good_config(storm, post):
    rows = storm.chance.randint(1, 300)
    await reload(post, PIPELINE.replace("max_rows: 64", f"max_rows: {rows}"), "reloaded in")


async def reload_a_bad_config(storm, post):
    ruined = PIPELINE[: len(PIPELINE) // 2], PIPELINE.replace("op: add", "op: ad")
    moved = PIPELINE.replace("subject: results", "subject: elsewhere")
    await reload(post, storm.chance.choice([*ruined, moved]), "nothing has changed")


async def use_up_descriptors(storm, post):
    """While it has none, it is to accept, to reload and to connect to NATS."""
    await eventually(storm.sockets[post].is_ready)
    worker, pid = post.worker, post.worker.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    async with losing_messages(storm):
        resource.prlimit(
            pid, resource.RLIMIT_NOFILE, (len(os.listdir(f"/proc/{pid}/fd")) // 2, before[1])
        )
        mark = len(worker.log)
        with ExitStack() as visitors, suppress(ConnectionResetError):
            for address in [worker.address, worker.url] * 10:
                port = int(address.rpartition(":")[2])
                visitors.enter_context(socket.create_connection(("127.0.0.1", port)))
            await asyncio.sleep(0.1)
        await reload(post, PIPELINE, "Too many open files")
        post.relay.cut = "up"
        await post.logs("lost NATS", mark)
        await asyncio.sleep(0.3)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, before)
        await post.logs("is back", mark)


async def until_results_are_refused(storm, marks):
    def told():
        logs = (post.worker.log[mark:] for post, mark in zip(storm.posts, marks, strict=True))
        return any("trying again" in log for log in logs)

    for _ in range(SPARE_JOBS):  # more than fit in a file's last page
        await storm.jobs.send(storm.ledger.issue("jobs"))
    storm.ledger.require(await eventually(told), "no worker has told of the full sink")
    await asyncio.sleep(0.3)


async def fill_the_sinks_quota(storm, _):
    """The limit lies above all that can arrive meanwhile, since one below would delete results. It
    counts messages, because at a limit of bytes nats-server 2.9 deletes some all the same."""
    store = storm.nats.jetstream(timeout=storm.patience_s)
    marks = [len(post.worker.log) for post in storm.posts]
    stream = await store.stream_info("RESULTS")
    limit = stream.state.messages + SPARE_RESULTS
    await store.update_stream(stream.config, max_msgs=limit, discard="new")
    for _ in range(SPARE_RESULTS):
        await storm.nats.publish("results", b"")
    await flush(storm.nats)
    await until_results_are_refused(storm, marks)
    await store.update_stream(stream.config, max_msgs=-1, discard="new")


async def fill_the_sinks_disk(storm, _):
    """Needs JetStream's files on a small file system of their own."""
    marks = [len(post.worker.log) for post in storm.posts]
    async with losing_messages(storm):
        with open(storm.disk / "ballast", "wb", buffering=0) as ballast, suppress(OSError):
            while await asyncio.to_thread(ballast.write, bytes(1 << 22)):
                pass
        await until_results_are_refused(storm, marks)
        (storm.disk / "ballast").unlink()
        await start_nats_again(storm, storm.broker.kill)  # version 2.9 hangs after such a write


STRIKES = [
    kill_a_worker,
    drain_a_worker,
    pause_a_worker,
    pause_nats,
    restart_nats,
    kill_nats,
    reset_a_link_to_nats,
    reset_a_socket,
    reload_a_good_config,
    reload_a_bad_config,
    use_up_descriptors,
    fill_the_sinks_quota,
]
