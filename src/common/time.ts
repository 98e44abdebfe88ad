/** RFC 3339 in UTC, which is how every interface gives a time. */
export function timestamp(milliseconds: number = Date.now()): string {
  return new Date(milliseconds).toISOString();
}

export function optionalTimestamp(milliseconds: number | undefined): string | undefined {
  return milliseconds === undefined ? undefined : timestamp(milliseconds);
}

/** Of a text that starts with a date as RFC 3339 writes it. Nothing for any other, or for a day that does not exist. */
export function timeIn(text: string): number | undefined {
  // Date.parse alone takes "30" or "May 5" for some date, and rolls 31 February over into March.
  const [day = ""] = /^\d{4}-\d\d-\d\d/.exec(text) ?? [];
  const time = Date.parse(text);
  return new Date(day).toJSON()?.startsWith(day) && !Number.isNaN(time) ? time : undefined;
}

export function earliest(times: Iterable<number | undefined>): number | undefined {
  let first: number | undefined;
  for (const time of times) if (time !== undefined && (first === undefined || time < first)) first = time;
  return first;
}
