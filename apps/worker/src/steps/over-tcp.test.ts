import { expect, test } from "vitest";
import { overTcp } from "./over-tcp.ts";

test.each([
  ["CMD|pg_isready|-U|app", "CMD|pg_isready|--host=127.0.0.1|-U|app"],
  ["CMD-SHELL|pg_isready -U app", "CMD-SHELL|pg_isready --host=127.0.0.1 -U app"],
  ["CMD|sh|-c|/usr/bin/pg_isready", "CMD|sh|-c|/usr/bin/pg_isready --host=127.0.0.1"],
  ["CMD|mysqladmin|ping|-h|localhost", "CMD|mysqladmin|--protocol=tcp|ping|-h|localhost"],
  ["CMD|pg_isready|-h|/run/postgresql", "CMD|pg_isready|-h|/run/postgresql"],
  ["CMD|/check-pg_isready.sh", "CMD|/check-pg_isready.sh"],
  ["CMD|curl|localhost", "CMD|curl|localhost"],
])("%s is probed early as %s", (declared, probed) => {
  expect(overTcp(declared.split("|"))).toEqual(probed.split("|"));
});
