# The demo, through the whole stack: docker compose up
#   the page      http://127.0.0.1:9108      Grafana       http://127.0.0.1:3000
#   Prometheus    http://127.0.0.1:9090      Alertmanager  http://127.0.0.1:9093
# The page takes any user name, and this password: docker compose exec monitor cat /run/monitor/token
# With `--profile scale-out`, two workers and a merger read the same stream too, on port 9110.
name: monitor

x-monitor: &monitor
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment: &environment
    MONITOR_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
    MONITOR_AUTH__TOKEN_FILE: /run/monitor/token
  depends_on:
    kafka: {condition: service_healthy}
    token: &done {condition: service_completed_successfully}

x-token: &token token:/run/monitor:ro
x-demo-settings: &demo-settings ./monitor/demo/monitor.yaml:/etc/monitor/monitor.yaml:ro

x-scale-out: &scale-out
  <<: *monitor
  profiles: [scale-out]
  environment:
    <<: *environment
    MONITOR_CLUSTER__DELTAS_TOPIC: monitor-deltas
    MONITOR_KAFKA__GROUP_ID: monitor-workers
    MONITOR_LABELS__SOURCES__CHARGEBACKS__PATH: /mnt/demo/chargebacks
  depends_on:
    deltas-topic: *done
    token: *done

services:
  token:
    <<: *monitor
    entrypoint: [python, /make_token.py, /var/lib/monitor/token]
    # Mounted here, a new volume belongs to the image's user.
    volumes: [./deploy/compose/make_token.py:/make_token.py:ro, token:/var/lib/monitor]
    depends_on: {}
    healthcheck: {disable: true}
    restart: "no"

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    # The image drops its own settings as soon as one is given here, so these are all of them.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:29092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29092
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      start_period: 60s

  demo:
    <<: *monitor
    command: [demo, --kafka, "kafka:19092", -c, /etc/monitor/monitor.yaml]
    volumes: [*demo-settings, monitor:/var/lib/monitor]  # It writes the nightly chargebacks there.
    healthcheck: {disable: true}  # The producer serves nothing.

  monitor:
    <<: *monitor
    command: [run, --set, "external_url=http://127.0.0.1:9108", -c, /etc/monitor/monitor.yaml]
    ports: ["127.0.0.1:9108:9108"]
    volumes: [*demo-settings, *token, monitor:/var/lib/monitor]
    stop_grace_period: 60s

  prometheus:
    image: prom/prometheus:v3.16.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: [./deploy/prometheus:/etc/prometheus:ro, *token, prometheus:/prometheus]
    depends_on: {token: *done}
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s

  alertmanager:
    image: prom/alertmanager:v0.35.0
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/alertmanager/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]
      interval: 10s

  pager:
    <<: *monitor
    entrypoint: [python, /pager.py, "0.0.0.0:9109"]
    volumes: [./deploy/alertmanager/pager.py:/pager.py:ro]
    depends_on: {}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9109/')"]

  grafana:
    image: grafana/grafana:13.2.3
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      # Anyone on this machine can look. Nobody can log in, and the admin's password is random.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_ADMIN_PASSWORD__FILE: /proc/sys/kernel/random/uuid
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s

  deltas-topic:
    image: apache/kafka:4.1.1
    profiles: [scale-out]
    entrypoint: [/opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092"]
    command: [--create, --if-not-exists, --topic, monitor-deltas, --partitions, "1"]
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *scale-out
    command: [worker, -c, /etc/monitor/monitor.yaml]
    volumes: [*demo-settings, *token]
    deploy: {replicas: 2}

  merger:
    <<: *scale-out
    command: [run, --set, "external_url=http://127.0.0.1:9110", -c, /etc/monitor/monitor.yaml]
    ports: ["127.0.0.1:9110:9108"]
    volumes: [*demo-settings, *token, merger:/var/lib/monitor, monitor:/mnt/demo:ro]
    stop_grace_period: 60s

volumes:
  token:
  kafka:
  monitor:
  merger:
  prometheus:
  alertmanager:
  grafana:
