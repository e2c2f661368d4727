import { expect, test } from "vitest";
import { diskFinding, type DiskReading, type DiskSpace, judgeDisk } from "./disk.ts";

const GIB = 2 ** 30;
const space = (freeGib: number, rest: Partial<DiskSpace> = {}): DiskSpace => ({
  totalBytes: 100 * GIB,
  freeBytes: freeGib * GIB,
  totalInodes: 1000,
  freeInodes: 900,
  ...rest,
});
const findingOf = (measured: DiskSpace) => diskFinding("n1", judgeDisk("n1", measured, undefined, 0).reading);

test("each crossing is reported once, however the disk hovers at the limit", () => {
  let last: DiskReading | undefined;
  const notices = [50, 9, 8, 11, 9, 14, 0, 16, 12, 9].map((free, at) => {
    const { reading, notice } = judgeDisk("n1", space(free), last, at);
    last = reading;
    return notice ? `${free}: ${notice.type}` : [];
  });
  expect(notices.flat()).toEqual(["9: node.disk-low", "16: node.disk-recovered", "9: node.disk-low"]);
});

test.each([
  [space(11), "ok", "has 11 GiB of 100 GiB free."],
  [space(9), "warning", "has 9 GiB of 100 GiB free."],
  [space(50, { totalBytes: 4000 * GIB }), "ok", "has 50 GiB"],
  [space(50, { freeInodes: 40 }), "warning", "and 40 of 1000 inodes."],
  [space(50, { freeInodes: 0, totalInodes: 0 }), "ok", "has 50 GiB of 100 GiB free."],
  [space(50, { freeInodes: 0 }), "problem", "is full."],
  [space(0, { totalBytes: 0, totalInodes: 0, freeInodes: 0 }), "problem", "is full."],
])("%j is %s", (measured, level, words) => {
  expect(findingOf(measured)).toMatchObject({ level, message: expect.stringContaining(words) });
});
