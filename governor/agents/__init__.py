"""One file for each kind of agent, behind the protocol in `protocol.py`."""
