import time

import zmq

from bridge.remote import Remote
from sim.hil.relay import relayed


def test_a_message_for_a_peer_that_has_just_left_does_not_hang_the_relay(monkeypatch):
    # The peer leaves between a poll and the send, so the poll's answer is out of date.
    monkeypatch.setattr(zmq.Socket, "poll", lambda *_, **__: zmq.POLLOUT)
    with zmq.Context() as context, context.socket(zmq.ROUTER) as server:
        server.linger, server.rcvtimeo = 0, 10_000
        port = server.bind_to_random_port("tcp://127.0.0.1")
        with relayed(Remote(f"tcp://127.0.0.1:{port}"), seed=0) as relay:
            with context.socket(zmq.DEALER) as client:
                client.linger = 0
                client.connect(relay.endpoint)
                while not zmq.zmq_poll([(server, zmq.POLLIN)], 50):
                    client.send(b"first")
                peer, _ = server.recv_multipart()
            time.sleep(0.3)
            server.send_multipart([peer, b"for nobody"])
            time.sleep(0.3)
            with context.socket(zmq.DEALER) as client:
                client.linger = 0
                client.connect(relay.endpoint)
                client.send(b"second")
                while server.recv_multipart()[1] != b"second":
                    pass
                # A relay that had been stuck in its send would deliver the old message now.
                assert not zmq.zmq_poll([(client, zmq.POLLIN)], 100)
