"""The secrets that a daemon off loopback asks for."""

import sys
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import zmq

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass(frozen=True)
class Keys:
    """The HTTP token, and CURVE keys in Z85."""

    token: str = field(repr=False)
    public_key: str
    secret_key: str = field(repr=False)
    server_public_key: str

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Keys":
        """From the `client.toml` that `spikeline keygen` wrote."""
        try:
            return cls(**tomllib.loads(Path(path).read_text("utf-8-sig")))
        except (TypeError, ValueError):
            raise ValueError(f"{path} is not a client.toml from `spikeline keygen`") from None

    def apply(self, socket: "zmq.Socket[bytes]") -> None:
        socket.curve_publickey = self.public_key.encode()
        socket.curve_secretkey = self.secret_key.encode()
        socket.curve_serverkey = self.server_public_key.encode()
