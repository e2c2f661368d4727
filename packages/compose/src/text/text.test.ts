import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { loadProject, modelAsYaml } from "../index.ts";
import { convert, load, refusal, web } from "../testing/project.ts";

const environmentOf = (files, options) => load(files, options).services.web.environment;

describe("a file as people save it", () => {
  const text =
    "services:\n  web:\n    image: app\n    environment:\n      A: |\n        café\n        b\n    env_file: web.env\n";
  const utf16 = (content) => Buffer.from(content, "utf16le");

  test.each([
    ["with a byte-order mark", (content) => `\ufeff${content}`],
    ["with CRLF", (content) => content.replaceAll("\n", "\r\n")],
    ["by PowerShell", (content) => utf16(`\ufeff${content.replaceAll("\n", "\r\n")}`)],
    ["as UTF-16 with no mark", utf16],
    ["as big-endian UTF-16", (content) => utf16(`\ufeff${content}`).swap16()],
  ])("%s reads as the clean one", (_how, save) => {
    const files = { "compose.yaml": save(text), "web.env": save('B="$C"\n'), ".env": save("C=é\n") };
    expect(environmentOf(files)).toEqual({ A: "café\nb\n", B: "é" });
  });

  test("in another encoding is refused rather than guessed at", () => {
    expect(refusal(() => load({ "compose.yaml": Buffer.from(text, "latin1") }))).toBe(
      "compose.yaml:6: this is not UTF-8 or UTF-16 text; save the file as UTF-8",
    );
  });
});

describe("YAML", () => {
  test("unquoted values mean what they mean to Docker", () => {
    const keys =
      "restart: no, ports: [22:22], secrets: [{ source: s, mode: 0440 }], environment: { A: no, B: 123456789012345678, C: 2024-01-01 }";
    const spec = convert(web(keys, "secrets: { s: { external: true } }")).services.web;
    expect(spec.restart.condition).toBe("none");
    expect(spec.ingress.ports).toEqual([{ published: 22, target: 22 }]);
    expect(spec.template.files[0].mode).toBe(0o440);
    expect(spec.template.environment).toEqual({ A: "no", B: "123456789012345678", C: "2024-01-01" });
  });

  test("a number that loses its spelling draws a warning", () => {
    const { services, warnings } = load(web("environment: { VERSION: 1.10, PORT: 80 }"));
    expect(services.web.environment).toEqual({ VERSION: "1.1", PORT: "80" });
    expect(warnings).toEqual([expect.stringMatching(/^compose.yaml:2: services.web.environment.VERSION: .*quotes/)]);
  });

  test("own keys beat merged ones, and an earlier anchor a later one", () => {
    const anchors = "x-a: &a { A: a, B: a }\nx-b: &b { B: b, C: b }\n";
    expect(environmentOf(anchors + web("environment: { A: own, <<: [*a, *b] }"))).toEqual({ A: "own", B: "a", C: "b" });
  });

  test.each([
    ["brackets indented too little", '[\n  "a",\nb\n]', ["a", "b"]],
    ["quotes indented too little", "\"sh -c 'a\n  b'\"", ["sh", "-c", "a b"]],
    ["a comment with no space", '["a"]#b', ["a"]],
    ["a bare dash", "[wget, -O, -, x]", ["wget", "-O", "-", "x"]],
    ["an escaped apostrophe", String.raw`["it\'s \\'"]`, ["it's \\'"]],
  ])("with %s is read, as Docker reads it", (_what, command, words) => {
    expect(load(`services:\n  web:\n    command: ${command}\n    image: app\n`).services.web.command).toEqual(words);
  });

  test("lines keep their numbers after such a repair", () => {
    expect(refusal(() => load("services:\n  web:\n    command: [\na]\n    imge: app\n"))).toMatch(/^compose.yaml:5: /);
  });
});

describe("interpolation", () => {
  const env = { SET: "set", EMPTY: "" };

  test.each([
    ["$SET.${SET}", "set.set"],
    ["${NONE:-d} ${EMPTY:-d} ${SET:-d}", "d d set"],
    ["${NONE-d} ${EMPTY-d}.", "d ."],
    ["${NONE:+p}.${EMPTY:+p}.${EMPTY+p}.${SET:+p}", "..p.p"],
    ["${EMPTY?no}${SET:?no}", "set"],
    ["${NONE:-${EMPTY:-$SET}}", "set"],
    ["${SET:-${NONE:?unused}}", "set"],
    ['${NONE:-{"a":{"b":1}}}!', '{"a":{"b":1}}!'],
    ["$$SET $$$SET $1 a$", "$SET $set $1 a$"],
    ["${constructor:-d}", "d"],
  ])("%s is %s", (written, value) => {
    expect(environmentOf(web(`environment: { A: '${written}' }`), { env }).A).toBe(value);
  });

  test("comes before values are split or typed", () => {
    const { services } = load(web('ports: ["${PORT:-127.0.0.1:81}:80"], scale: "${N:-2}", init: "${I:-true}"'));
    expect(services.web).toMatchObject({ ports: [{ host_ip: "127.0.0.1", published: "81" }], scale: 2, init: true });
  });

  test("an unset variable is a warning, and all required ones are named at once", () => {
    expect(load(web("user: $WHO")).warnings).toEqual([
      expect.stringContaining("web.user: the variable WHO is not set"),
    ]);
    expect(refusal(() => load(web('user: "${A:?who}", hostname: "${EMPTY:?}"'), { env }))).toMatch(
      /A is required \(who\).*\n.*EMPTY is required;/,
    );
  });
});

describe("a file of variables", () => {
  const read = (text, entry = "web.env") =>
    environmentOf({ "compose.yaml": web(`env_file: [${entry}]`), "web.env": text }, { env: { SET: "set" } });

  test.each([
    ["A=plain # note", { A: "plain" }],
    ["# note\n\n  export A = a#b  ", { A: "a#b" }],
    [String.raw`A="\"\n\$SET $SET" # note`, { A: '"\n$SET set' }],
    [String.raw`A='\' \n $SET'`, { A: String.raw`' \n $SET` }],
    ['A="two\nlines"\nB: $A', { A: "two\nlines", B: "two\nlines" }],
    ["SET\nUNSET\nA=", { SET: "set", A: "" }],
  ])("reads %j", (text, values) => {
    expect(read(text)).toEqual(values);
  });

  test("keeps quotes and dollars in the raw format", () => {
    expect(read('A="$SET" # b', "{ path: web.env, format: raw }")).toEqual({ A: '"$SET" # b' });
  });

  test("is faulted by line, without showing the line", () => {
    expect(refusal(() => read('A="1\n2"\nB="hunter2'))).toBe('web.env:3: B: the opening " is never closed');
    expect(refusal(() => read("A=1\nmy hunter2"))).toBe("web.env:2: expected NAME=VALUE, with no space in the name");
  });
});

describe("a command given as text", () => {
  const split = (command) => load(web(`command: ${JSON.stringify(command)}`));

  test.each([
    [`a "b c" 'd "e"' f\\ g ""`, ["a", "b c", 'd "e"', "f g", ""]],
    ["a #b $$(c d)", ["a", "#b", "$(c d)"]],
    ["", []],
  ])("%s is split into words", (command, words) => {
    expect(split(command).services.web.command).toEqual(words);
  });

  test("ends at a shell operator, and says so", () => {
    const { services, warnings } = split("migrate && serve");
    expect(services.web.command).toEqual(["migrate"]);
    expect(warnings).toEqual([expect.stringContaining("sh -c")]);
  });
});

test("any value is printed so that it reads back the same, with no character that a terminal acts on", () => {
  const read = (text) => loadProject({ cwd: "/", env: {}, files: ["-"], stdin: Buffer.from(text) }).model;
  const value = fc.string({
    unit: fc.constantFrom(..."01_.ex$: #'\"\\\n\t\r~-{\x1b\x9b\u202e".split(""), "no", "null"),
  });
  fc.assert(
    fc.property(value, (A) => {
      const printed = modelAsYaml({ name: "shop", services: { web: { image: "app", environment: { A } } } });
      expect(printed).not.toMatch(/[^\P{Cc}\t\n]|\u202e/u);
      expect(read(printed).services.web.environment.A).toBe(A);
    }),
    { seed: 1, numRuns: 500 },
  );
});
