"""`local/<model>`: a Llama-family model on this machine's CPU, with no key and no server."""

from tracker.models.local.transport import LocalTransport
