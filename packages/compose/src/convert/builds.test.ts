import { expect, test } from "vitest";
import { buildsOf, toStackSpec } from "../index.ts";
import { load, refusal } from "../testing/project.ts";

const file = (services, rest = {}) => JSON.stringify({ name: "site", services, ...rest });

test("a service with no image is always built, under the stack's name, and never looked for in a registry", () => {
  const project = load(
    file({
      Web__1: { build: "app" },
      api: { build: ".", image: "api:1" },
      job: { build: ".", image: "job", pull_policy: "build" },
    }),
  );
  expect(buildsOf(project).map(({ image, localName, isAlways }) => [image, localName, isAlways])).toEqual([
    ["shop-web-1", "site-web-1", true],
    ["api:1", "api:1", false],
    ["job", "job", true],
  ]);
  expect(toStackSpec(project).services.Web__1).toMatchObject({
    imageSource: "local",
    template: { image: "shop-web-1" },
  });
});

test("paths start at the file's folder, but the Dockerfile's at the context, and a secret is not on the command line", () => {
  const build = {
    context: "app",
    dockerfile: "docker/live",
    args: ["A=1 2", "FROM_ENV", "UNSET"],
    ssh: ["default", "git=keys/git"],
    additional_contexts: ["assets=public", "base=docker-image://debian"],
    secrets: ["token", { source: "key", target: "npmrc" }],
  };
  const secrets = { token: { environment: "TOKEN" }, key: { file: "a,b.txt" } };
  const project = load({ "compose.yaml": file({ web: { build } }, { secrets }), ".env": "TOKEN=sesame\nFROM_ENV=e" });
  const { cwd } = project;
  expect(buildsOf(project)[0].recipe).toMatchObject({
    context: `${cwd}/app`,
    env: { BATON_BUILD_SECRET_0: "sesame" },
    flags: [
      `--file=${cwd}/app/docker/live`,
      "--build-arg=A=1 2",
      "--build-arg=FROM_ENV=e",
      `--build-context=assets=${cwd}/public`,
      "--build-context=base=docker-image://debian",
      "--secret=id=token,env=BATON_BUILD_SECRET_0",
      `--secret=id=npmrc,"src=${cwd}/a,b.txt"`,
      "--ssh=default",
      `--ssh=git=${cwd}/keys/git`,
    ],
  });
});

const from = (service: string) => ({ build: { additional_contexts: { base: `service:${service}` } } });

test("a build comes after the one that it starts from", () => {
  expect(buildsOf(load(file({ a: from("b"), b: { build: "." } }))).map(({ service }) => service)).toEqual(["b", "a"]);
});

test.each([
  ["in a circle: a -> b -> a", { a: from("b"), b: from("a") }],
  ['no service "b" with a build', { a: from("b"), b: { image: "b" } }],
  ["in another way", { a: { image: "x", build: "a" }, b: { image: "x", build: "b" } }],
  ['cannot be combined with "dockerfile"', { a: { build: { dockerfile: "D", dockerfile_inline: "FROM x" } } }],
  ["among them", { a: { platform: "linux/arm64", build: { platforms: ["linux/amd64"] } } }],
  ["cannot read the external secret", { a: { build: { secrets: ["stored"] } } }],
])("refused: %s", (message, services) => {
  expect(refusal(() => buildsOf(load(file(services, { secrets: { stored: { external: true } } }))))).toContain(message);
});

test("only a bind that is written as a relative path is the project's", () => {
  const volumes = ["./a:/a", "../b:/b", { type: "bind", source: "c", target: "/c" }, "/d:/d", "~/e:/e", "${PWD}/f:/f"];
  const { projectPaths, cwd } = load(file({ web: { image: "app", volumes } }), { env: { PWD: "/srv" } });
  expect([...projectPaths]).toEqual([`${cwd}/a`, cwd.replace(/[^/]+$/, "b"), `${cwd}/c`]);
});
