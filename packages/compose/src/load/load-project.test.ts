import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadProject } from "../index.ts";
import { folderWith, load, refusal, web } from "../testing/project.ts";

describe("finding files", () => {
  test("the override file is merged over the default one, unless files are named", () => {
    const files = { "docker-compose.yml": web(""), "docker-compose.override.yml": web("user: dev") };
    const found = load(files);
    expect(found.services.web.user).toBe("dev");
    expect(found.warnings).toEqual([expect.stringContaining("docker-compose.override.yml is merged")]);
    expect(load(files, { files: ["docker-compose.yml"] }).services.web.user).toBeUndefined();
  });

  test("the search goes up, and the folder that it ends in names the project", () => {
    const cwd = join(folderWith({ "My Shop/compose.yaml": web(""), "My Shop/src/a": "" }), "My Shop/src");
    expect(loadProject({ cwd, env: {} }).model.networks.default.name).toBe("myshop_default");
  });

  test(".env can name the files and the profiles", () => {
    const files = {
      ".env": "COMPOSE_FILE=a.yml:b.yml\nCOMPOSE_PROFILES=x",
      "a.yml": web("profiles: [x]"),
      "b.yml": web("user: b"),
    };
    expect(load(files).services.web.user).toBe("b");
  });

  test("the stack's name beats the file's, with a warning", () => {
    const text = web("user: $COMPOSE_PROJECT_NAME", "name: other");
    expect(load(text, { name: undefined }).services.web.user).toBe("other");
    expect(load(text)).toMatchObject({
      services: { web: { user: "shop" } },
      warnings: [expect.stringMatching(/^compose.yaml:3: name: /)],
    });
  });
});

describe("variables", () => {
  const files = {
    "compose.yaml": web("user: '$A-$B-${C:-}'"),
    ".env": "A=dot\nB=dot\nC=dot",
    one: "A=1\nB=1",
    two: "B=2",
  };

  test("the environment beats .env, and --env-file replaces it", () => {
    expect(load(files, { env: { A: "env" } }).services.web.user).toBe("env-dot-dot");
    expect(load(files, { envFiles: ["one", "two"] }).services.web.user).toBe("1-2-");
  });

  test("environment beats env_file, and a later file an earlier one", () => {
    const text = web("env_file: [one, two, { path: none, required: false }], environment: [A=own, C, D]");
    expect(load({ ...files, "compose.yaml": text }).services.web.environment).toEqual({
      A: "own",
      B: "2",
      C: "dot",
      D: null,
    });
  });
});

describe("merging", () => {
  const merged = (base, over) => load({ a: web(base), b: web(over) }, { files: ["a", "b"] }).services.web;

  test.each([
    ["environment: [A=1, B=1]", "environment: { B: 2 }", "environment", { A: "1", B: "2" }],
    ["command: [a, b]", "command: c", "command", ["c"]],
    ["command: [a, b]", "command: null", "command", null],
    [
      "healthcheck: { test: [CMD, a], retries: 2 }",
      "healthcheck: { test: b }",
      "healthcheck",
      { test: ["CMD-SHELL", "b"], retries: 2 },
    ],
    ["dns: a", "dns: , deploy: { replicas: }", "dns", ["a"]],
    [
      "ulimits: { nofile: { soft: 1, hard: 3 } }",
      "ulimits: { nofile: { soft: 2 } }",
      "ulimits",
      { nofile: { soft: 2, hard: 3 } },
    ],
    ["dns: a", "dns: [b, a]", "dns", ["a", "b"]],
    ["tmpfs: ['/a:size=1', /b]", "tmpfs: '/a:size=2'", "tmpfs", ["/a:size=2", "/b"]],
    ["logging: { driver: a, options: { a: 1 } }", "logging: { driver: b }", "logging", { driver: "b" }],
    [
      "logging: { driver: a, options: { a: 1 } }",
      "logging: { options: { b: 2 } }",
      "logging",
      { driver: "a", options: { a: "1", b: "2" } },
    ],
    ["networks: { default: { aliases: [a] } }", "networks: [default]", "networks", { default: { aliases: ["a"] } }],
    ["dns: [a]", "dns: !override [b]", "dns", ["b"]],
    ["dns: [a]", "dns: !reset []", "dns", undefined],
    ["environment: [A=1, B=1]", "environment: { A: !reset null }", "environment", { B: "1" }],
  ])("%s, then %s", (base, over, key, result) => {
    expect(merged(base, over)[key]).toEqual(result);
  });

  test("a mount replaces the one with its target, and a port is listed once", () => {
    const service = merged(
      "volumes: ['/a:/x/', '/b:/y'], ports: ['80:80']",
      "volumes: ['/c:/x'], ports: [{ target: 80, published: 80 }, 81]",
    );
    expect(service.volumes.map(({ source }) => source)).toEqual(["/c", "/b"]);
    expect(service.ports.map(({ target }) => target)).toEqual([80, 81]);
  });

  test("a tag works through a merge key, and can remove a service", () => {
    const over = `x-off: &off { dns: !reset [] }\n${web("<<: *off", "  db: !reset null")}`;
    const { services } = load({ a: web("dns: a", "  db: { image: db }"), b: over }, { files: ["a", "b"] });
    expect(Object.keys(services)).toEqual(["web"]);
    expect(services.web.dns).toBeUndefined();
  });

  test("paths start at the first file's folder", () => {
    const { services, cwd } = load(
      { "a/1.yml": web(""), "b/2.yml": web("volumes: ['./x:/x', '~/y:/y']") },
      { files: ["a/1.yml", "b/2.yml"], env: { HOME: "/home/me" } },
    );
    expect(services.web.volumes.map(({ source }) => source)).toEqual([`${cwd}/a/x`, "/home/me/y"]);
  });
});

describe("extends", () => {
  test("follows a chain through another file, whose paths stay its own", () => {
    const { services, cwd } = load({
      "compose.yaml": web(
        "extends: { file: lib/base.yml, service: app }, dns: !override [own]",
        "  copy: { extends: web }",
      ),
      "lib/base.yml":
        "services:\n  app: { extends: root, dns: [base] }\n  root: { volumes: [./x:/x] }\n  unused: { not: valid }",
    });
    expect(services.web).toMatchObject({ dns: ["own"], volumes: [{ source: `${cwd}/lib/x` }] });
    expect(services.copy).toEqual(services.web);
  });

  test("an inherited fault is shown where it was written", () => {
    const files = {
      "compose.yaml": web("extends: { file: base.yml, service: app }"),
      "base.yml": "services:\n  app:\n    networks: [back]",
    };
    expect(refusal(() => load(files))).toMatch(/^base.yml:3: services.web.networks.back: /);
  });
});

describe("include", () => {
  test("a file is read with its own folder and .env, under the outer variables", () => {
    const { services, cwd } = load({
      "compose.yaml": web("depends_on: [db], environment: [B]", "include: [db/compose.yaml]"),
      ".env": "A=outer",
      "db/compose.yaml": "services:\n  db: { image: db, environment: [A, B], volumes: [./x:/x] }",
      "db/.env": "A=inner\nB=inner",
    });
    expect(services.db).toMatchObject({
      environment: { A: "outer", B: "inner" },
      volumes: [{ source: `${cwd}/db/x` }],
    });
    expect(services.web.environment).toEqual({ B: null });
  });

  test("a file that is reached twice counts once", () => {
    const files = {
      "compose.yaml": "include: [a, b]",
      a: "include: [c]",
      b: "include: [c]",
      c: web("pre_start: [{ command: a }]"),
    };
    expect(load(files).services.web.pre_start).toHaveLength(1);
  });
});

describe("profiles", () => {
  const text = web("", "  debug: { image: d, profiles: [dev], volumes: [scratch:/s] }\nvolumes: { scratch: }");

  test("a service that is off is left out, with what only it uses", () => {
    expect(Object.keys(load(text).services)).toEqual(["web"]);
    expect(load(text).model.volumes).toBeUndefined();
  });

  test.each([{ profiles: ["dev"] }, { profiles: ["*"] }, { env: { COMPOSE_PROFILES: "a, dev" } }])(
    "%j turns it on",
    (options) => {
      expect(load(text, options).model.volumes).toEqual({ scratch: { name: "shop_scratch" } });
    },
  );

  test("a profile that no service has draws a warning", () => {
    expect(load(text, { profiles: ["devv"] }).warnings).toEqual([
      'no service has the profile "devv"; did you mean "dev"?',
    ]);
  });
});
