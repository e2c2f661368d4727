import { describe, expect, test } from "vitest";
import { load, refusal, web } from "../testing/project.ts";

const lines = (count, line) => Array.from({ length: count }, (_, i) => line(i)).join("\n");

describe("an error names the file, the line, the key and what was expected", () => {
  test.each([
    ["enviroment: []", 'enviroment: unknown key; did you mean "environment"?'],
    ["dependsOn: []", 'dependsOn: unknown key; did you mean "depends_on"?'],
    ["replicas: 2", 'replicas: unknown key; it belongs under "deploy"'],
    ["deploy: { replicas: two }", 'deploy.replicas: expected a whole number, 0 or more, not "two"'],
    [
      "stop_grace_period: 30",
      "stop_grace_period: expected a duration with its unit, such as 30s or 1m30s, not the number 30",
    ],
    ["ports: '80:80'", "ports: expected a list, not text"],
    ["ports: [80, '80:70000']", "ports[1]: expected [[IP:]PUBLISHED:]TARGET[/PROTOCOL]"],
    ["ports: ['1-9:1-9', { taget: 80 }]", 'ports[1].taget: unknown key; did you mean "target"?'],
    ["volumes: [':/data']", 'volumes[0]: expected [SOURCE:]TARGET[:OPTIONS], not ":/data"'],
    ["volumes: ['data:/data']", 'volumes[0]: "data" is not declared under the top-level "volumes"'],
    ["environment: [{ A: b }]", "environment[0]: expected NAME=VALUE, not a mapping"],
    ["command: 'a \"b'", "command: a quote is never closed"],
    ["healthcheck: { test: [curl] }", "healthcheck.test: expected a list that starts with CMD"],
    ["user: '${A B}'", "user: expected ${NAME}"],
    ["user: a, user: b", "user: this key is already on line 2"],
    ["dns: !overide []", 'dns: unknown tag; did you mean "!override"?'],
    ["env_file: none.env", "env_file[0]: cannot read "],
    ["depends_on: [constructor]", 'depends_on.constructor: there is no service "constructor"'],
    ["extends: wep", 'extends: compose.yaml has no service "wep"; did you mean "web"?'],
    ["extends: web", "extends: services extend each other in a circle"],
    ["network_mode: host, networks: [default]", 'network_mode: cannot be combined with "networks"'],
    ["scale: 1, deploy: { replicas: 2 }", "scale: differs from deploy.replicas"],
    ['"\\e[2J": 1', "\\u001b[2J: unknown key"],
  ])("%s", (keys, message) => {
    expect(refusal(() => load(web(keys)))).toContain(`compose.yaml:2: services.web.${message}`);
  });

  test.each([
    ["", 'compose.yaml:1: the file is empty; expected "services"'],
    ["- a", "compose.yaml:1: expected a mapping, not a list"],
    ["services:\n  web:\n\timage: app", /^compose.yaml:3: not valid YAML: .*indent with spaces/],
    ["services:\n  web:\n    image:\u00a0app\n    user: a", /^compose.yaml:3: .*no-break space/],
    ['services:\n  web:\n    image: "app\n    user: "a"', /^compose.yaml:3: not valid YAML: a quote is not closed/],
    ["services:\n  web:\n    command: [a, b\n  db: {}", /not valid YAML: a "\[" is not closed/],
    ["services:\n  web:\n    command: echo a: b", /^compose.yaml:3: not valid YAML: a value runs into a key/],
    ["services:\n  web:\n    image: a\n    user", /^compose.yaml:4: not valid YAML: a key has no ": " after it/],
    ["services:\n  web:\n    user: |hunter2", /^compose.yaml:3: not valid YAML: text after "\|" (?!.*hunter2)/],
    ["services:\n  web: *app", 'compose.yaml:2: no anchor "&app" comes before this alias'],
    ["services:\n  web: { user: a }", 'compose.yaml:2: services.web: expected an "image"'],
    ["services:\n  my web: { image: a }", "compose.yaml:2: services.my web: expected a name of letters"],
    ["x-a: &a\n  imag: app\nservices:\n  web:\n    <<: *a", "compose.yaml:2: services.web.imag: unknown key"],
    ["include: [compose.yaml]", "compose.yaml:1: include[0]: files include each other in a circle"],
    [
      web("secrets: [s]", "secrets: { s: {} }"),
      "compose.yaml:3: secrets.s: expected exactly one of file, environment, external",
    ],
    [web("depends_on: [db]", "  db: { image: db, links: [web] }"), /^compose.yaml:3: .*in a circle: web -> db -> web$/],
    [
      web("depends_on: [db]", "  db: { image: db, profiles: [data] }"),
      "depends_on.db: this service is off; add --profile data",
    ],
  ])("%j", (text, message) => {
    expect(refusal(() => load(text))).toMatch(message);
  });

  test("several faults are told at once", () => {
    expect(refusal(() => load("services:\n  web:\n    imge: app\n    init: maybe\n")).split("\n")).toHaveLength(2);
  });

  test("of merged files, the one that wrote the key is named", () => {
    const files = { a: web("networks: [back]"), b: web("user: b") };
    expect(refusal(() => load(files, { files: ["a", "b"] }))).toMatch(/^a:2: /);
  });
});

describe("input past a limit is refused", () => {
  const tenOf = (i) => Array(10).fill(`*a${i}`).join();

  test.each([
    ["a large file", "#".repeat(1024 * 1024 + 1), "larger than the limit of 1 MiB"],
    ["an endless file", web("env_file: /dev/zero"), "larger than the limit of 1 MiB"],
    ["a long list", `x-a: [${"a,".repeat(100_000)}]`, "limit of 200000 keys, values"],
    ["deep brackets", `x-a: ${"[".repeat(100_000)}`, "limit of 64 levels"],
    ["deep indentation", lines(100, (i) => `${" ".repeat(i)}a:`), "limit of 64 levels"],
    ["deep aliases", `x-0: &a0 []\n${lines(100, (i) => `x-${i + 1}: &a${i + 1} [*a${i}]`)}`, "limit of 64 levels"],
    ["deep variables", web(`user: "${"${A:-".repeat(100)}${"}".repeat(100)}"`), "limit of 64 levels"],
    [
      "deep extends",
      `services:\n  s100: { image: a }\n${lines(100, (i) => `  s${i}: { extends: s${i + 1} }`)}`,
      "limit of 64 levels",
    ],
    ["an alias in its anchor", "x-a: &a [*a]", "inside its own anchor"],
    [
      "aliases that multiply",
      `x-0: &a0 [a]\n${lines(12, (i) => `x-${i + 1}: &a${i + 1} [${tenOf(i)}]`)}`,
      "limit of 200000 values",
    ],
    [
      "merge keys that multiply",
      `x-0: &a0 {}\n${lines(12, (i) => `x-${i + 1}: &a${i + 1} { <<: [${tenOf(i)}] }`)}`,
      "limit of 200000 values",
    ],
    [
      "variables that double",
      { "compose.yaml": web(""), ".env": `A0=a\n${lines(60, (i) => `A${i + 1}=$A${i}$A${i}`)}` },
      "limit of 32 MiB",
    ],
    ["port ranges", web("ports: [1-65535, 1-65535/udp]"), "limit of 200000 values"],
    ["many includes", { "compose.yaml": `include: [${"a,".repeat(1001)}]`, a: "{}" }, "limit of 1000 files"],
    ["many services", `services:\n${lines(2001, (i) => `  s${i}: {}`)}`, "limit of 2000 services"],
  ])("%s", (_what, files, message) => {
    expect(refusal(() => load(files))).toContain(message);
  });

  test("but 500 services that share a hundred variables are read", () => {
    const text = `x-a: &a\n  image: app\n  environment:\n${lines(100, (i) => `    A${i}: b`)}\nservices:\n${lines(500, (i) => `  s${i}: *a`)}`;
    expect(Object.keys(load(text).services)).toHaveLength(500);
  });
});
