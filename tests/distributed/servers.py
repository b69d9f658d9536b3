"""Real servers on loopback, with dummy credentials. Each gives the URL of an empty folder."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from aiohttp import web
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

SECRET = "dummy-s3cret"


@contextmanager
def ftp_server(folder):
    class Handler(FTPHandler):
        authorizer, auth_failed_timeout = DummyAuthorizer(), 0

    Handler.authorizer.add_user("ann", SECRET, str(folder), perm="elradfmw")
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    server, stop = FTPServer(("127.0.0.1", 0), Handler, IOLoop()), Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(serve)
        try:
            yield f"ftp://ann:{SECRET}@127.0.0.1:{server.address[1]}"
        finally:
            stop.set()


@contextmanager
def http_server(folder):
    """It serves only signed URLs, as an object store does."""

    async def get(request):
        if request.query.get("signature") != SECRET:
            raise web.HTTPForbidden
        return web.FileResponse(folder / request.match_info["name"])

    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_get("/{name}", get)
    loop.run_until_complete((runner := web.AppRunner(app, shutdown_timeout=0.1)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    with ThreadPoolExecutor(1) as thread:
        thread.submit(loop.run_forever)
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
    loop.close()


@contextmanager
def s3_server():
    """Give a bucket and its options. The `test` extra lacks moto, which needs an old dateutil."""
    s3fs = pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        options = {"key": "dummy-key", "secret": SECRET, "endpoint_url": endpoint}
        options["client_kwargs"] = {"region_name": "eu-west-1"}
        s3fs.S3FileSystem(**options).makedirs("bucket", exist_ok=True)
        yield "s3://bucket", options
    finally:
        server.stop()
