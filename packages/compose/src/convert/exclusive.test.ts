import { expect, test } from "vitest";
import { convert, refusal, web } from "../testing/project.ts";

const migrate = (keys: string, names: string) =>
  web("init: true", `  migrate:\n    { image: app, ${keys},\n      x-baton: { exclusive: ${names} } }`);

test.each(['restart: "no"', "command: migrate"])(
  "with %s, an exclusive service is a job, though nothing waits for it",
  (keys) => {
    expect(convert(migrate(keys, "[web]")).services.migrate).toMatchObject({ job: true, exclusive: ["web"] });
  },
);

test.each([
  ['restart: "no"', "[wbe]", 'names wbe, which is no service of this stack; did you mean "web"?'],
  ['restart: "no"', "[migrate]", "cannot name migrate itself"],
  ['restart: "no"', "web", "expected a list"],
  ['restart: "no", depends_on: [web]', "[web]", "would stop web, which migrate depends on"],
  ["restart: always", "[web]", "only for a service that runs once"],
])("with %s, exclusive: %s is refused with its line", (keys, names, message) => {
  const text = refusal(() => convert(migrate(keys, names)));
  expect(text).toContain(message);
  expect(text).toContain("compose.yaml:5");
});
