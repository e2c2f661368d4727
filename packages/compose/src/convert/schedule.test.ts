import { expect, test } from "vitest";
import { convert, refusal, web } from "../testing/project.ts";

test("a schedule is an expression or a mapping, and makes its service a job", () => {
  expect(convert(web('x-baton: { schedule: "*/5 * * * * *" }')).services.web).toMatchObject({
    job: true,
    schedule: { cron: "*/5 * * * * *", timezone: "UTC", overlap: "skip", catchUpMs: 3_600_000 },
  });
  const { warnings } = convert(web('restart: on-failure, x-baton: { schedule: { cron: "@daily" } }'));
  expect(warnings).toEqual([expect.stringContaining("is not tried again")]);
});

test.each([
  ['x-baton: { schedule: "61 * * * *" }', "minute: 61"],
  ['x-baton: { schedule: "" }', "five fields"],
  ['x-baton: { schedule: { cron: "@daily", timezone: Mars/Base } }', "a time zone such as"],
  ["x-baton: { schedule: { timezone: UTC } }", "this key is required"],
  ['x-baton: { schedule: "@daily" }, ports: ["80:80"]', "take no traffic"],
  ['x-baton: { schedule: "@daily" }, deploy: { mode: global }', "cannot be global"],
])("%s is refused with its line", (keys, advice) => {
  const message = refusal(() => convert(web(keys)));
  expect(message).toMatch(/^compose\.yaml:2\b.*x-baton\.schedule/);
  expect(message).toContain(advice);
});

test.each(["*/5 * * * *", "* * * * *", "@daily"])("%s without quotes is refused with that advice", (cron) => {
  const file = `services:\n  web:\n    image: app\n    x-baton:\n      schedule: ${cron}\n`;
  expect(refusal(() => convert(file))).toMatch(/^compose\.yaml:5\b.* in quotes$/);
});
