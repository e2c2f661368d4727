# Three services that run the image which `npm start` builds. docs/scaling.md shows what to try with each.
#   ./dist/baton.js deploy -c examples/scaling/compose.yaml scaling
name: scaling

x-hello: &hello
  image: baton-hello:1
  pull_policy: never

services:
  sleepy:
    <<: *hello
    networks: [sleepy]
    ports: ["127.0.0.1:8081:80"]
    x-baton:
      autoscale: { min: 0, max: 1, idle: 10s, sleep: pause }

  elastic:
    <<: *hello
    ports: ["127.0.0.1:8082:80"]
    x-baton:
      autoscale: { min: 1, max: 4, concurrency: 5, window: 20s }

  careful:
    <<: *hello
    environment:
      GREETING: ${GREETING:-Hello}
    ports: ["127.0.0.1:8083:80"]
    deploy:
      replicas: 2
    x-baton:
      canary:
        steps: [{ percent: 0, manual: true }, 10, 50]
        interval: 10s

networks:
  sleepy:
