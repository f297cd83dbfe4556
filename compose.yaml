# Kafka, a worker and the server on one machine:  docker compose up --build --wait
# Then send events to http://127.0.0.1:8470 or kafka://127.0.0.1:9092. Nothing here asks for a password,
# so every published port is on loopback.
name: tallystick

x-tallystick: &tallystick
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    kafka:
      condition: service_healthy

x-often: &often
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,INSIDE://0.0.0.0:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Kafka's defaults need three brokers, and no transaction would start.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *often
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  # For more:  docker compose up --scale worker=2 --wait
  worker:
    <<: *tallystick
    command: [worker, --kafka, "kafka:19092", --state, /data, --port, "8471"]
    volumes:
      - worker:/data
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8471/readyz', timeout=5)"]

  server:
    <<: *tallystick
    command: [serve, --kafka, "kafka:19092", --url, /data, --host, 0.0.0.0, --port, "8470", --trust-network]
    ports:
      - 127.0.0.1:8470:8470
    environment:
      TALLYSTICK_URL: /data
    volumes:
      - ledger:/data
    stop_grace_period: 30s
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/readyz', timeout=5)"]

volumes:
  kafka:
  worker:
  ledger:
