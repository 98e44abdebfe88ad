import { expect, it } from "vitest";
import { timeOf } from "../../src/cli/flags.js";
import { firstRun } from "../../src/common/calendar.js";
import { parseTime } from "../../src/environments/audit/selection.js";

it.each(["2030-02-29", "2030-02-31", "2030-04-31", "2030-13-01", "2030-01-00"])(
  "takes %s for no day, in a flag, a filter or a schedule",
  async (day) => {
    for (const text of [day, `${day}T00:00:00Z`]) {
      expect(() => timeOf("before", text)).toThrow("--before must be a time");
      expect(() => parseTime("before", text)).toThrow("before must be a time");
      await expect(firstRun({ once: text }, 0)).rejects.toThrow("RFC 3339");
    }
  },
);

it.each([
  ["2028-02-29", "2028-02-29T00:00:00.000Z"],
  ["2030-03-01T00:30:00+02:00", "2030-02-28T22:30:00.000Z"],
])("reads %s", (text, time) => {
  expect([timeOf("before", text), parseTime("before", text)]).toEqual([time, Date.parse(time)]);
});
