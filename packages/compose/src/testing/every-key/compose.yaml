# Each key that deploys without a warning, with a value other than its default.
version: "3.9"
name: shop
include:
  - { path: billing/compose.yaml, env_file: web.env, project_directory: base }

services:
  tools:
    build: { dockerfile_inline: FROM scratch }
  web:
    extends: { file: base/compose.yaml, service: common }
    image: shop/web:1
    pull_policy: never
    platform: linux/amd64
    command: serve --port 80
    entrypoint: [/init]
    environment: { MODE: live }
    env_file:
      - { path: web.env, format: raw }
      - { path: absent.env, required: false }
    labels: { tier: front }
    label_file: web.env
    user: "1000"
    group_add: [audio]
    working_dir: /app
    hostname: "web-{{.Task.Slot}}"
    domainname: shop.test
    init: true
    tty: true
    stdin_open: true
    read_only: true
    stop_signal: SIGQUIT
    stop_grace_period: 2m
    healthcheck: { test: /check, interval: 5s, timeout: 1s, retries: 4, start_period: 1m, start_interval: 500ms }
    depends_on:
      db: { condition: service_healthy }
      debug: { condition: service_started, required: false }
    pre_start:
      - { command: migrate, image: shop/tools:1, user: root, privileged: true, working_dir: /db, environment: [STEP=1] }
    post_start: [{ command: warm, user: root, privileged: true, working_dir: /cache, environment: [STEP=2] }]
    pre_stop: [{ command: flush, user: root, privileged: true, working_dir: /cache, environment: [STEP=3] }]
    build:
      context: base
      dockerfile: Dockerfile.live
      target: live
      args: { VERSION: "1" }
      labels: { built: here }
      tags: [shop/web:live]
      platforms: [linux/amd64]
      additional_contexts: { assets: billing, tools: "service:tools" }
      secrets: [{ source: token, target: npm }]
      ssh: [default]
      cache_from: [shop/web:cache]
      cache_to: [type=inline]
      no_cache: true
      no_cache_filter: [live]
      pull: true
      network: host
      extra_hosts: ["mirror=192.0.2.4"]
      shm_size: 1g
      ulimits: { nofile: { soft: 1024, hard: 2048 } }
      entitlements: [network.host]
      privileged: true
      provenance: mode=max
      sbom: true
    expose: [9000]
    ports:
      - { name: site, target: 80, published: "8080", host_ip: 127.0.0.1, app_protocol: http }
      - { target: 53, protocol: udp }
      - { target: 22, published: "2222", mode: host }
    networks:
      front: { aliases: [www] }
      back:
      shared:
    links: ["db:database"]
    dns: [192.0.2.2, 192.0.2.1]
    dns_search: shop.test
    dns_opt: ["ndots:1"]
    extra_hosts: ["mail=192.0.2.3"]
    secrets:
      - { source: password, target: db, uid: "1000", gid: "1000", mode: "0440" }
      - token
      - stored
    configs:
      - { source: inline, target: /etc/app.conf, uid: "1", gid: "2", mode: "0400" }
      - from-file
      - from-variable
      - stored
    deploy:
      replicas: 3
      endpoint_mode: dnsrr
      labels: { team: web }
      update_config:
        { parallelism: 2, delay: 1s, order: start-first, monitor: 9s, failure_action: pause, max_failure_ratio: 0.5 }
      rollback_config:
        { parallelism: 0, delay: 2s, order: stop-first, monitor: 1s, failure_action: continue, max_failure_ratio: 1 }
      restart_policy: { condition: on-failure, delay: 3s, max_attempts: 4, window: 1m }
      placement:
        constraints: [node.labels.disk == ssd]
        preferences: [{ spread: node.labels.zone }]
        max_replicas_per_node: 2
      resources:
        limits: { cpus: "1.5", memory: 512m, pids: 100 }
        reservations:
          cpus: "0.25"
          memory: 128m
          devices:
            - { capabilities: [gpu], count: 1, driver: nvidia, options: { a: b } }
            - { capabilities: [tpu], device_ids: ["0"] }
    x-baton:
      drain_timeout: 5s
      hold_timeout: 20s
      progress_deadline: 3m
      on_node_loss: wait
      shares_data: true
      ready: { http: /health, port: 81 }
      routes: [{ host: shop.example.com, port: 80 }]

  db:
    image: postgres:17
    restart: "no"
    scale: 1
    cpus: 2
    mem_limit: 1g
    mem_reservation: 256m
    memswap_limit: 2g
    mem_swappiness: 0
    pids_limit: 50
    cpu_shares: 512
    cpu_period: 100000
    cpu_quota: 50000
    cpuset: "0"
    oom_kill_disable: true
    oom_score_adj: -500
    shm_size: 128m
    ulimits: { nofile: { soft: 1024, hard: 4096 } }
    sysctls: { net.core.somaxconn: 1024 }
    logging: { driver: local, options: { max-size: 5m } }
    storage_opt: { size: 10G }
    mac_address: "02:42:ac:11:00:02"
    tmpfs: /run
    networks:
      back: { ipv4_address: 10.5.0.9 }
    volumes:
      - { type: volume, source: data, target: /data, volume: { nocopy: true, subpath: pg, labels: [c=d] } }
      - archive:/archive
      - type: bind
        source: ./base
        target: /etc/db
        read_only: true
        bind: { create_host_path: true, propagation: rslave, selinux: z }
      - { type: tmpfs, target: /tmp, tmpfs: { size: 1m, mode: 1023 } }

  agent:
    image: shop/agent:1
    deploy: { mode: global }
    healthcheck: { disable: true }
    network_mode: host
    privileged: true
    cap_add: [NET_ADMIN]
    cap_drop: [MKNOD]
    security_opt: ["no-new-privileges:true"]
    pid: host
    ipc: host
    uts: host
    userns_mode: host
    cgroup: host
    cgroup_parent: agents
    runtime: runsc
    devices: [{ source: /dev/fuse, target: /dev/f, permissions: r }]
    device_cgroup_rules: ["c 1:3 mr"]
    gpus:
      - { capabilities: [compute], count: 2, driver: nvidia, options: { a: b } }
      - { device_ids: ["1"] }

  api:
    image: shop/api:1
    ports: ["8081:80"]
    x-baton:
      autoscale: { min: 2, max: 5, concurrency: 20, cpu: 70%, window: 30s, idle: 1m, sleep: pause }
      canary:
        steps: [5, { percent: 25%, manual: true }]
        interval: 2m
        max_error_ratio: 0.05
        max_latency_ratio: 1.5
        min_requests: 100
        header: X-Preview

  report:
    image: shop/report:1
    x-baton:
      schedule: { cron: "0 3 * * *", timezone: Europe/Berlin, overlap: queue, timeout: 10m, catch_up: 2h }
      exclusive: [api]

  debug:
    image: shop/debug:1
    profiles: [debug]

networks:
  front: { name: public, driver: macvlan, driver_opts: { parent: eth0 }, labels: [a=b], attachable: true }
  back:
    internal: true
    ipam: { config: [{ subnet: 10.5.0.0/24, gateway: 10.5.0.1 }] }
  shared: { external: true }
volumes:
  data: { name: rows, driver: nfs, driver_opts: { share: /rows }, labels: [a=b] }
  archive: { external: true }
secrets:
  password: { file: web.env }
  token: { environment: TOKEN }
  stored: { external: true, name: api-key }
configs:
  inline: { content: "port = 80" }
  from-file: { file: web.env }
  from-variable: { environment: TOKEN }
  stored: { external: true, name: banner }
