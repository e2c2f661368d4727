import { describe, expect, test } from "vitest";
import { convert, refusal, web } from "../testing/project.ts";

const specOf = (keys, rest) => convert(web(keys, rest)).services.web;
const base64 = (bytes) => Buffer.from(bytes).toString("base64");

describe("ports", () => {
  test("TCP goes to the edge with its address and protocol, and ranges are expanded", () => {
    const keys =
      "ports: ['127.0.0.1:8080:80', '[::1]:90-91:70-71', { target: 50, published: 50, app_protocol: grpc }, { target: 5, published: 5, app_protocol: https }]";
    expect(specOf(keys).ingress.ports).toEqual([
      { published: 5, target: 5, protocol: "tcp" },
      { published: 50, target: 50, protocol: "h2c" },
      { hostIp: "::1", published: 90, target: 70 },
      { hostIp: "::1", published: 91, target: 71 },
      { hostIp: "127.0.0.1", published: 8080, target: 80 },
    ]);
  });

  test("UDP and host mode are published by the container", () => {
    const { ingress, template } = specOf("ports: ['127.0.0.1:53:53/udp', { target: 80, mode: host }]");
    expect(ingress.ports).toEqual([]);
    expect(template.hostPorts).toEqual([
      { hostIp: "127.0.0.1", published: 53, target: 53, protocol: "udp" },
      { target: 80, protocol: "tcp" },
    ]);
  });

  test("a port that Baton picks stays put, differs between stacks and gives way to a named one", () => {
    const picked = (rest, name = "shop") =>
      convert(web("ports: [80]", rest), { name }).services.web.ingress.ports[0].published;
    // Clients keep this number, so no later version may pick another.
    expect(picked("")).toBe(32391);
    expect(picked("  api: { image: api, ports: [80] }")).toBe(picked(""));
    expect(picked("", "blog")).not.toBe(picked(""));
    expect(picked(`  api: { image: api, ports: ['${picked("")}:1'] }`)).toBe(picked("") + 1);
  });

  test("one port on both wildcard addresses is one listener", () => {
    expect(specOf("ports: ['0.0.0.0:80:80', '[::]:80:80']").ingress.ports).toEqual([{ published: 80, target: 80 }]);
  });
});

describe("names", () => {
  test("volumes and networks get the engine's names, and binds absolute paths", () => {
    const rest = "volumes: { data: , old: { external: { name: legacy } }, each: { name: 'd-{{.Task.Slot}}' } }";
    const { services, cwd } = convert(web("volumes: [data:/a, old:/b, each:/c, /d, './e:/e:ro']", rest));
    expect(services.web.template.mounts.map(({ source }) => source)).toEqual([
      "shop_data",
      "legacy",
      "d-{{.Task.Slot}}",
      undefined,
      `${cwd}/e`,
    ]);
    expect(services.web.template.networks).toEqual([{ name: "shop_default", aliases: [] }]);
  });

  test("container_name and links become aliases", () => {
    expect(
      specOf("container_name: site", "  api: { image: api, links: ['web:front'] }").template.networks[0].aliases,
    ).toEqual(["front", "site"]);
  });

  test("Swarm's external host network is the host network mode", () => {
    const { template } = specOf("networks: [outside]", "networks: { outside: { external: true, name: host } }");
    expect(template).toMatchObject({ networks: [], options: { networkMode: "host" } });
  });
});

describe("secrets and configs", () => {
  test("become files, byte for byte", () => {
    const bytes = Buffer.from([0xff, 0xfe, 13, 10, 0]);
    const rest =
      "secrets: { a: { file: a.bin }, b: { environment: B }, c: { external: true } }\nconfigs: { d: { content: $B $$B } }";
    const text = web("secrets: [a, { source: b, target: sub/b, uid: '7', mode: 0400 }, c], configs: [d]", rest);
    expect(convert({ "compose.yaml": text, "a.bin": bytes }, { env: { B: "b" } }).services.web.template.files).toEqual([
      { target: "/d", content: { data: base64("b $B") }, uid: 0, gid: 0, mode: 0o444 },
      { target: "/run/secrets/a", content: { data: base64(bytes) }, uid: 0, gid: 0, mode: 0o444 },
      { target: "/run/secrets/c", content: { secret: "c" }, uid: 0, gid: 0, mode: 0o444 },
      { target: "/run/secrets/sub/b", content: { data: base64("b") }, uid: 7, gid: 0, mode: 0o400 },
    ]);
  });

  test("a seccomp profile is sent, not its path", () => {
    const { services } = convert({ "compose.yaml": web("security_opt: ['seccomp:p.json']"), "p.json": '{ "a": 1 }\n' });
    expect(services.web.template.options.securityOpt).toEqual(['seccomp={"a":1}']);
  });
});

describe("jobs", () => {
  test("a job's mode, or being awaited, makes one", () => {
    const rest = "  migrate: { image: m }\n  sweep: { image: s, deploy: { mode: global-job } }";
    expect(
      convert(web("depends_on: { migrate: { condition: service_completed_successfully } }", rest)).services,
    ).toMatchObject({
      web: { job: false, dependsOn: { migrate: "completed" } },
      migrate: { job: true, mode: "replicated" },
      sweep: { job: true, mode: "global" },
    });
  });

  test("pre_start steps run in a chain, as the service but with none of its traffic", () => {
    const keys = `depends_on: [db], user: app, environment: [A=1, B=1], ports: ['80:80'], scale: 3, networks: { default: { aliases: [www] } },
      pre_start: [{ command: one, environment: [B=2] }, { image: tools }]`;
    const { services } = convert(web(keys, "  db: { image: db }"));
    expect(services["web.pre-start-1"]).toMatchObject({
      job: true,
      replicas: 1,
      dependsOn: { db: "started" },
      ingress: { ports: [] },
      template: {
        image: "app",
        command: ["one"],
        environment: { A: "1", B: "2" },
        options: { user: "app" },
        networks: [{ aliases: [] }],
      },
    });
    expect(services["web.pre-start-2"].dependsOn).toEqual({ db: "started", "web.pre-start-1": "completed" });
    expect(services["web.pre-start-2"].template.options.user).toBeUndefined();
    expect(services.web.dependsOn).toEqual({ db: "started", "web.pre-start-2": "completed" });
  });
});

describe("deploy", () => {
  test.each([
    ["", { condition: "any" }],
    ["restart: unless-stopped", { condition: "any" }],
    ["restart: 'on-failure:3'", { condition: "on-failure", maxAttempts: 3 }],
    [
      "restart: always, deploy: { restart_policy: { condition: none, delay: 1.5s } }",
      { condition: "none", delayMs: 1500 },
    ],
  ])("the restart policy of { %s }", (keys, policy) => {
    expect(specOf(keys).restart).toEqual(policy);
  });

  test("rollback_config inherits from update_config", () => {
    const { rollback } = specOf(
      "deploy: { update_config: { parallelism: 2, order: start-first }, rollback_config: { parallelism: 0 } }",
    );
    expect(rollback).toMatchObject({ parallelism: 0, order: "start-first" });
  });

  test("what the file leaves open stays unset", () => {
    const spec = specOf("environment: [UNSET]");
    expect([spec.replicas, spec.rollback, spec.holdTimeoutMs, spec.template.healthcheck]).toEqual(
      Array(4).fill(undefined),
    );
    expect(spec.template.environment).toEqual({});
  });

  test("a readiness check finds the only port", () => {
    expect(specOf("ports: ['8080:80'], x-baton: { ready: { http: /up } }").template.ready).toEqual({
      http: "/up",
      port: 80,
    });
  });
});

describe("scaling", () => {
  test("a service may sleep only if a request can wake it", () => {
    expect(specOf("ports: [80], x-baton: { autoscale: {} }").autoscale).toMatchObject({ min: 0, max: 10 });
    expect(specOf("x-baton: { autoscale: { cpu: 70% } }").autoscale).toMatchObject({ min: 1, cpu: 0.7 });
  });

  test("a canary's step is a number, a percentage or a mapping", () => {
    expect(
      specOf("ports: [80], x-baton: { canary: { steps: [1, 10%, { percent: 50, manual: true }] } }").canary.steps,
    ).toEqual([
      { percent: 1, manual: false },
      { percent: 10, manual: false },
      { percent: 50, manual: true },
    ]);
  });
});

test.each([
  ["environment: [B=2, A=1], labels: [a=b]", "environment: { A: 1, B: '2' }, labels: { a: b }"],
  [
    "ports: ['81:81', '80:80', 53/udp, 52/udp, 7, 8]",
    "ports: [8, 7, 52/udp, 53/udp, { target: 80, published: 80 }, '81:81/tcp']",
  ],
  ["volumes: [/b, /a], cap_add: [B, A]", "volumes: [{ type: volume, target: /a/ }, /b], cap_add: [A, B]"],
  ["extra_hosts: ['b:1.1.1.1', a=2.2.2.2]", "extra_hosts: { a: 2.2.2.2, b: 1.1.1.1 }"],
  [
    "deploy: { placement: { constraints: [node.role==a, node.id != b] } }",
    "deploy: { placement: { constraints: [node.id!=b, node.role == a] } }",
  ],
  [
    "mem_limit: 1g, stop_grace_period: 90s",
    "deploy: { resources: { limits: { memory: 1024M } } }, stop_grace_period: 1m30s",
  ],
  ["command: a b, ulimits: { nofile: 9 }", "command: [a, b], ulimits: { nofile: { soft: 9, hard: 9 } }"],
  ["", "tty: false, dns: [], networks: [default], logging: {}, healthcheck: {}"],
])("{ %s } is the same spec as { %s }", (one, other) => {
  expect(JSON.stringify(specOf(one))).toBe(JSON.stringify(specOf(other)));
});

describe("what Baton cannot run is refused", () => {
  test.each([
    [web("post_start: [{ command: [] }]"), "post_start[0].command: expected a command"],
    ["services:\n  web: { image: 'app:$TAG' }", 'web.image: expected an image such as nginx:1.27, not "app:"'],
    [web("profiles: [a]"), "there is no service to deploy"],
    [
      web("ports: ['80:80']", "  api: { image: api, ports: ['127.0.0.1:80:81'] }"),
      "web.ports: port 80 is already published by the service api",
    ],
    [web("ports: ['1-1001:1-1001']"), "may have 1000 ports on the edge"],
    [web("network_mode: 'service:db'", "  db: { image: db }"), "web.network_mode: not supported"],
    [web("volumes: ['./a:relative']"), "web.volumes[0]: expected an absolute path"],
    [web("volumes: [/a], tmpfs: /a"), 'web.tmpfs[0]: "/a" is mounted twice'],
    [web("volumes: [{ type: tmpfs, target: /a, tmpfs: { mode: 1777 } }]"), "tmpfs.mode: a mode is octal; write 01777"],
    [web("restart: sometimes"), "web.restart: expected no, always"],
    [web("deploy: { mode: globl }"), "web.deploy.mode: expected replicated, global, replicated-job or global-job"],
    [web("deploy: { replicas: 1001 }"), "web.deploy.replicas: expected at most 1000"],
    [web("deploy: { placement: { constraints: [node.role = manager] } }"), "constraints[0]: expected ATTRIBUTE==VALUE"],
    [
      web("deploy: { placement: { constraints: [node.name == a] } }"),
      "constraints[0]: expected node.id, node.hostname",
    ],
    [web("scale: 2, networks: { default: { ipv4_address: 10.0.0.2 } }"), "several replicas cannot share one address"],
    [web("secrets: [s]", "secrets: { s: { file: none } }"), "compose.yaml:3: secrets.s.file: cannot read"],
    [
      web("secrets: [s]", "secrets: { s: { environment: NONE } }"),
      "secrets.s.environment: the variable NONE is not set",
    ],
    [
      web("secrets: [{ source: s, mode: 644 }]", "secrets: { s: { external: true } }"),
      "mode: a mode is octal; write 0644",
    ],
    [web("x-baton: { drain_timout: 1s }"), 'x-baton.drain_timout: unknown key; did you mean "drain_timeout"?'],
    [web("x-baton: { ready: { http: /up } }"), 'x-baton.ready: expected a "port"'],
    [web("ports: [80], x-baton: { autoscale: { min: 11 } }"), 'autoscale.min: expected at most "max", which is 10'],
    [web("ports: [80], x-baton: { canary: { steps: [150] } }"), "canary.steps[0]: expected a percentage from 0 to 100"],
    [web("ports: [80], volumes: [./a:/a], x-baton: { canary: {} }"), "compose.yaml:2: services.web.x-baton.canary: "],
    [web("deploy: { x-baton: {} }"), 'it belongs beside "deploy"'],
    [web("pre_start: [{ command: a }]", "  web.pre-start-1: { image: a }"), "pre_start[0]: this step needs the name"],
  ])("%j", (text, message) => {
    expect(refusal(() => convert(text))).toContain(message);
  });
});

test.each([
  ["volumes: ['/a:/a:r0']", 'volumes[0]: the option "r0" is ignored'],
  ["network_mode: host, ports: ['80:80']", "ports: ignored"],
  ["deploy: { mode: global, replicas: 2 }", "deploy.replicas: ignored"],
  ["restart: always, deploy: { restart_policy: { condition: none } }", "restart: ignored"],
  ["volumes: ['/d/{{.Task.Slot}}:/d'], pre_start: [{ command: a }]", "pre_start[0]: a step fills in"],
  ["depends_on: { db: { required: false } }", 'depends_on.db: there is no service "db"'],
  ["environment: ['KEY: hunter2']", 'environment: the name that starts with "KEY" has a space; write NAME=VALUE'],
  ["pull_policy: missing", "pull_policy: ignored"],
  ["x-batton: {}", 'x-batton: ignored; did you mean "x-baton"?'],
])("{ %s } is not dropped in silence", (keys, message) => {
  expect(convert(web(keys)).warnings).toEqual([expect.stringContaining(`compose.yaml:2: services.web.${message}`)]);
});
