// What a clone and a backup take along.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { bindUseCases } from "../../src/client/use-cases.js";
import { DAY } from "../../src/common/duration.js";
import { headKey, revisionKey } from "../../src/environments/layout.js";
import { RevisionCache } from "../../src/environments/revision-cache.js";
import { put, read } from "../../src/store/records.js";
import { writer } from "./audit-support.js";

it("hides from a clone's readers what format 1 left in the clear in the original's history", async () => {
  const { api, store, workspace } = await writer();
  await api.create("a/b", "values: {a: 1}");
  await api.save("a/b", "values: {a: 2}");
  const { data: head } = await read<any>(store, headKey("a/b"));
  const text = "values: {op: {fn::open::1password-secrets: {login: {serviceAccountToken: hunter2}, get: {}}}}";
  await store.commit([
    put(headKey("a/b"), { ...head, unsealedUntil: 1 }),
    put(revisionKey(head.id, 1), { number: 1, keyGeneration: 1, bindings: [], text }),
  ]);
  await api.clone("a/b", "a/copy", { preserveHistory: true });
  const caller = { name: "rita", author: { name: "rita" }, may: (right) => right === "read" };
  const reader = bindUseCases({ ...workspace, revisions: new RevisionCache(), caller });
  expect((await api.read("a/copy@1", { showSecrets: true })).yaml).toContain("hunter2");
  for (const name of ["a/b@1", "a/copy@1"]) expect((await reader.read(name)).yaml).not.toContain("hunter2");
});

it("leaves no copy of the history behind when a clone is refused", async () => {
  const { api, store } = await writer();
  await api.create("a/b", "values: {token: {fn::secret: first}}");
  await api.setVersionTag("a/b", "stable");
  await api.save("a/b", "values: {}");
  await api.setReviewRule("*/prod", 1);
  const records = () => Promise.all(["revision/", "history/", "tag/"].map((prefix) => store.list({ prefix })));
  const before = await records();
  const options = { preserveHistory: true, preserveRevisionTags: true };
  await expect(api.clone("a/b", "a/prod", options)).rejects.toMatchObject({ code: "needs-approval" });
  expect(await records()).toEqual(before);
});

it("makes no backup of a head whose revision was pruned under it", async () => {
  const one = await writer();
  const other = await writer(one.home);
  await one.api.create("a/b", "values: {a: 1}");
  one.around = async (method, range, call) => {
    if (method === "list" && range.prefix.startsWith("revision/")) {
      one.around = (_method, _argument, later) => later();
      await other.api.save("a/b", "values: {a: 2}");
      await other.api.prune(new Date(Date.now() + DAY).toISOString());
    }
    return call();
  };
  const file = join(one.home, "backup.age");
  await expect(one.api.backup(file)).rejects.toMatchObject({ code: "conflict" });
  expect(existsSync(file)).toBe(false);
  expect(await one.api.backup(file)).toMatchObject({ environments: 1 });
});
