"""How a client and a runtime talk: messages, sockets, keys and the handshake."""
