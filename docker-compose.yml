# First make a token:  (umask 077; echo "DENSIO_TOKEN=$(openssl rand -hex 24)" > .env)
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

volumes:
  data:
