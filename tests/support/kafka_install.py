"""Apache Kafka, installed and formatted once."""

from tests.support import maven

VERSION = "4.1.1"
USERNAME = "monitor"
PASSWORD = "correct-horse-battery"

_ARTIFACTS = [f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:1.7.36"]
_FORMAT_SETTINGS = """
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:1,CONTROLLER://127.0.0.1:2
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:2
log.dirs=data
"""


def install():
    """A folder with `jars`, and `data`: a formatted, empty log directory to copy."""
    return maven.install(f"kafka-{VERSION}", _ARTIFACTS, _format)


def _format(folder):
    (folder / "format.properties").write_text(_FORMAT_SETTINGS)
    tool = ["java", "-cp", "jars/*", "kafka.tools.StorageTool"]
    cluster = ["--cluster-id", "bW9uaXRvci10ZXN0cy0wMQ", "--config", "format.properties"]
    users = [
        f"--add-scram=SCRAM-SHA-{bits}=[name={USERNAME},password={PASSWORD}]" for bits in (256, 512)
    ]
    maven.run_in(folder, *tool, "format", *cluster, *users)
