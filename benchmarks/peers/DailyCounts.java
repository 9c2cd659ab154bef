import java.util.Arrays;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Flink SQL that counts events and sums amounts by day, model, country, truth and percent of score.
 * It reads its topics to their end, in one process and one slot, with no checkpoints.
 *
 * <p>Arguments: the brokers, the topic of predictions, and any topics of late labels.
 */
public class DailyCounts {
    static final String LOOPBACK = "127.0.0.1";

    static final String KAFKA = """
        WITH (
            'connector' = 'kafka', 'format' = 'json',
            'properties.bootstrap.servers' = '%s', 'topic' = '%s',
            'properties.max.poll.records' = '10000',
            'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset'
        )""";
    static final String PREDICTIONS = """
        CREATE TABLE predictions (
            id STRING, `timestamp` BIGINT, `model` STRING, country STRING,
            score DOUBLE, amount DOUBLE, label INT
        )""";
    static final String LABELS = "CREATE TABLE labels (id STRING, label INT)";
    static final String PROMPT = "SELECT *, label AS truth FROM predictions";
    static final String JOINED = """
        SELECT predictions.*, COALESCE(labels.label, 0) AS truth
        FROM predictions LEFT JOIN labels ON predictions.id = labels.id""";
    static final String COUNTS = """
        CREATE TABLE counts (
            epoch_day BIGINT, `model` STRING, country STRING, truth INT, score_bin INT,
            events BIGINT, amount DOUBLE
        ) WITH ('connector' = 'blackhole')""";
    static final String COUNT = """
        INSERT INTO counts
        SELECT epoch_day, `model`, country, truth, score_bin, COUNT(*), SUM(amount)
        FROM (
            SELECT *, `timestamp` / 86400000 AS epoch_day, CAST(100 * score AS INT) AS score_bin
            FROM (%s)
        )
        GROUP BY epoch_day, `model`, country, truth, score_bin""";

    public static void main(String[] arguments) throws Exception {
        String brokers = arguments[0];
        String labelTopics = String.join(";", Arrays.copyOfRange(arguments, 2, arguments.length));
        boolean joins = !labelTopics.isEmpty();

        TableEnvironment flink = TableEnvironment.create(settings(joins));
        flink.executeSql(PREDICTIONS + KAFKA.formatted(brokers, arguments[1]));
        if (joins) {
            flink.executeSql(LABELS + KAFKA.formatted(brokers, labelTopics));
        }
        flink.executeSql(COUNTS);
        flink.executeSql(COUNT.formatted(joins ? JOINED : PROMPT)).await();
        System.exit(0);
    }

    static Configuration settings(boolean joins) {
        Configuration settings = Configuration.fromMap(Map.of(
            "parallelism.default", "1",
            "pipeline.object-reuse", "true",
            "table.exec.mini-batch.enabled", "true",
            "table.exec.mini-batch.size", "50000",
            "table.exec.mini-batch.allow-latency", "1s",
            // Months of predictions that wait for their labels do not fit on a heap.
            "state.backend.type", joins ? "rocksdb" : "hashmap",
            "taskmanager.memory.managed.size", "512m"));
        for (String address : new String[] {
            "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
            "taskmanager.host", "taskmanager.bind-host"
        }) {
            settings.setString(address, LOOPBACK);
        }
        return settings;
    }
}
