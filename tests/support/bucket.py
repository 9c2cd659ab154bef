"""A real S3 server, SeaweedFS, on 127.0.0.1. No client is left a default to look anywhere else."""

import json

from pyarrow import fs

from tests.support.process import Server
from tests.support.programs import free_port, require

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Bucket(Server):
    """It is called `risk`. Its objects outlive `terminate` and `start`."""

    def __init__(self):
        weed = require("weed")
        super().__init__()
        keys = [{"accessKey": "dummy", "secretKey": "dummy-secret"}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        ports = {f"{part}.port": free_port() for part in ("master", "volume", "filer")}
        ports |= {f"{part}.port.grpc": free_port() for part in ("master", "volume", "filer", "s3")}
        ports |= {"s3.port": self.address.partition(":")[2], "s3.port.iceberg": 0}
        self.command = [
            *(weed, "server", "-s3", "-s3.config=s3.json", f"-dir={self.folder}"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=20"),
            *("-master.peers=none", "-volume.preStopSeconds=0"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        self.environment |= ENVIRONMENT
        self.probe = "/healthz"

    def uri(self, path):
        return f"s3://risk/{path}?endpoint_override={self.address}&scheme=http&region=us-east-1"

    def system(self):
        system = fs.S3FileSystem(
            access_key="dummy",
            secret_key="dummy-secret",
            region="us-east-1",
            endpoint_override=self.address,
            scheme="http",
            allow_bucket_creation=True,
        )
        system.create_dir("risk")
        return system

    def put(self, path, text):
        with self.system().open_output_stream(f"risk/{path}") as stream:
            stream.write(text.encode())

    def files(self, path):
        """By their paths below this one, with their sizes."""
        found = self.system().get_file_info(fs.FileSelector(f"risk/{path}", recursive=True))
        return {own.path.removeprefix(f"risk/{path}/"): own.size for own in found if own.is_file}
