"""The daemon's HTTP side."""

import json
import os
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from typing import Any, BinaryIO
from urllib.parse import urlencode

HTTP = "127.0.0.1:5572"


class DaemonError(Exception):
    """The daemon refused a request. `code` is stable, such as `too_few_trials`."""

    def __init__(self, http_status: int, code: str, message: str) -> None:
        super().__init__(f"{message} ({code})")
        self.http_status, self.code = http_status, code


@dataclass(frozen=True)
class Control:
    """The operator's verbs. They block, and may be called from any thread."""

    address: str = HTTP
    token: str | None = field(default=None, repr=False)
    timeout: float = 60.0

    def request(self, method: str, path: str, body: object = None) -> Any:
        """Any route of the daemon, with JSON both ways. Raises `OSError` if the daemon is not there."""
        text = None if body is None else json.dumps(body)
        return self._exchange(method, path, text, {"Content-Type": "application/json"})

    def _exchange(self, method: str, path: str, body: str | BinaryIO | None, headers: dict[str, str]) -> Any:
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        host = self.address.removeprefix("http://").rstrip("/")
        with closing(HTTPConnection(host, timeout=self.timeout)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            answer = json.loads(response.read() or "null")
        if response.status >= 300:
            raise DaemonError(response.status, answer["code"], answer["message"])
        return answer

    def status(self) -> Any:
        return self.request("GET", "/v1/status")

    def trials(self) -> Any:
        return self.request("GET", "/v1/trials")

    def calibrate(self, last_trials: int | None = None, **options: object) -> Any:
        """Returns the calibration's report once it is live. Options are those of `POST /v1/calibrations`."""
        return self.request("POST", "/v1/calibrations", {"last_trials": last_trials, **options})

    def calibrate_from_file(self, path: str | os.PathLike[str], **options: object) -> Any:
        """`calibrate`, on the trials of a recording. Options are those of `POST /v1/calibrations/upload`."""
        query = urlencode({name: str(v).lower() if isinstance(v, bool) else v for name, v in options.items()})
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(os.path.getsize(path))}
        with open(path, "rb") as file:
            return self._exchange("POST", f"/v1/calibrations/upload?{query}", file, headers)

    def pause(self) -> Any:
        return self.request("POST", "/v1/pause", {})

    def resume(self) -> Any:
        return self.request("POST", "/v1/resume", {})

    def begin_session(self, subject: str) -> Any:
        return self.request("POST", "/v1/sessions", {"subject": subject})
