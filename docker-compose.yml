# First make a token:  (umask 077; echo "DENSIO_TOKEN=$(openssl rand -hex 24)" > .env)
#
# For a cluster, on port 8080:  echo "NATS_PASSWORD=$(openssl rand -hex 24)" >> .env
#                               docker compose up --detach proxy
x-in-cluster: &in-cluster
  profiles: [cluster]
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-nats: &nats
  <<: *in-cluster
  image: nats:2.15-alpine
  # Checked here, since a variable that Compose required would be required without the profile too.
  command:
    - sh
    - -c
    - ': "$${NATS_PASSWORD:?Put it in .env}"; exec nats-server --config /etc/densio/nats.conf'
  healthcheck:
    test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
    interval: 5s
    start_period: 1m

x-nats-environment: &nats-environment
  NATS_HOST: 0.0.0.0
  NATS_STORE: /data
  # NATS parses these as configuration, hence the quotes.
  NATS_PASSWORD: ${NATS_PASSWORD:+'${NATS_PASSWORD}'}
  NATS_ROUTES: >-
    ['nats://route:${NATS_PASSWORD:-}@nats-0:6222',
    'nats://route:${NATS_PASSWORD:-}@nats-1:6222',
    'nats://route:${NATS_PASSWORD:-}@nats-2:6222']

x-replica: &replica
  <<: *in-cluster
  build:
    context: .
    dockerfile: docker/Dockerfile
  environment:
    DENSIO_TOKEN: ${DENSIO_TOKEN:-}
    DENSIO_READ_TOKEN: ${DENSIO_READ_TOKEN:-}
    DENSIO_NATS: >-
      nats://densio:${NATS_PASSWORD:-}@nats-0:4222,
      nats://densio:${NATS_PASSWORD:-}@nats-1:4222,
      nats://densio:${NATS_PASSWORD:-}@nats-2:4222
  depends_on:
    nats-0: {condition: service_healthy}
    nats-1: {condition: service_healthy}
    nats-2: {condition: service_healthy}
  stop_grace_period: 1m

services:
  densio:
    build:
      context: .
      dockerfile: docker/Dockerfile
    environment:
      DENSIO_TOKEN: ${DENSIO_TOKEN:?Put DENSIO_TOKEN in .env; the top of docker-compose.yml shows how}
      DENSIO_READ_TOKEN: ${DENSIO_READ_TOKEN:-}
    ports:
      # Only this machine, unless PUBLISH_ON=0.0.0.0 is in .env too.
      - ${PUBLISH_ON:-127.0.0.1}:8000:8000
    volumes:
      - data:/data
    init: true
    restart: unless-stopped
    stop_grace_period: 1m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  nats-0:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-0}
    volumes: ["./docker/nats.conf:/etc/densio/nats.conf:ro", "nats-0:/data"]
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-1}
    volumes: ["./docker/nats.conf:/etc/densio/nats.conf:ro", "nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-2}
    volumes: ["./docker/nats.conf:/etc/densio/nats.conf:ro", "nats-2:/data"]

  # Two shards. The two replicas of each are one another's standby.
  shard-0a: {<<: *replica, command: [serve, --shard, 0/2]}
  shard-0b: {<<: *replica, command: [serve, --shard, 0/2]}
  shard-1a: {<<: *replica, command: [serve, --shard, 1/2]}
  shard-1b: {<<: *replica, command: [serve, --shard, 1/2]}

  proxy:
    <<: *in-cluster
    image: haproxy:2.6-alpine
    ports:
      - ${PUBLISH_ON:-127.0.0.1}:8080:8080
    volumes:
      - ./docker/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    depends_on: [shard-0a, shard-0b, shard-1a, shard-1b]

volumes:
  data:
  nats-0:
  nats-1:
  nats-2:
