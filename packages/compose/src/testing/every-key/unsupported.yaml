# Each key that Baton does not honour.
x-baton: { drain_timeout: 1s }
services:
  db: { image: db }
  web:
    image: app
    annotations: { a: b }
    attach: true
    blkio_config: { weight: 300 }
    build: { isolation: hyperv, secrets: [{ source: key, uid: "1", gid: "1", mode: "0400" }] }
    container_name: site
    cpu_count: 1
    cpu_percent: 50
    cpu_rt_period: 1000
    cpu_rt_runtime: 500
    credential_spec: { file: account.json }
    depends_on: { db: { condition: service_started, restart: true } }
    deploy:
      resources: { reservations: { generic_resources: [{ discrete_resource_spec: { kind: gpu, value: 1 } }] } }
    develop: { watch: [{ path: ., action: rebuild }] }
    external_links: [legacy]
    isolation: hyperv
    models: { writer: { model_var: MODEL } }
    networks:
      default:
        driver_opts: { a: b }
        gw_priority: 1
        interface_name: eth7
        ipv6_address: "2001:db8::7"
        link_local_ips: [169.254.8.8]
        mac_address: "02:42:ac:11:00:02"
        priority: 1
    pre_start: [{ command: migrate, per_replica: true }]
    provider: { type: cloud }
    pull_refresh_after: 1h
    use_api_socket: true
    volumes:
      - {
          type: bind,
          source: /a,
          target: /a,
          consistency: cached,
          bind: { recursive: disabled },
          image: { subpath: a },
        }
    volumes_from: [db]
    secrets: [key]
    configs: [settings]
networks:
  default:
    enable_ipv4: false
    enable_ipv6: true
    ipam:
      driver: other
      options: { a: b }
      config: [{ subnet: 10.5.0.0/16, ip_range: 10.5.1.0/24, aux_addresses: { router: 10.5.0.2 } }]
secrets:
  key: { environment: TOKEN, driver: vault, driver_opts: { a: b }, labels: [a=b], template_driver: golang }
configs:
  settings: { content: a, labels: [a=b], template_driver: golang }
models:
  writer: { model: ai/writer }
