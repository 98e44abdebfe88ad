// Restart and wait, on a real API server with its real controllers.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { HOUR, MINUTE } from "../../../src/common/duration.js";
import { kubernetesSecret as target } from "../../../src/publish/targets/kubernetes-secret.js";
import { definition, Service, site } from "../../rotation/service.js";
import { postgresTarget } from "../../rotators/targets/postgres.js";
import { Kubelet, NODE, type Program } from "../../support/kubelet.js";
import { inManual, namespaceIn, useCluster } from "../../support/kubernetes.js";
import { contextAt, leaseLost, stallingAt } from "../../support/plug-in-context.js";
import { movableClock, scratch } from "../../support/scratch.js";
import { describeWith } from "../../support/services.js";

vi.setConfig({ testTimeout: 600_000 });

const ANNOTATION = "restart.lockkeeper/db";
const WHOLE = { envFrom: [{ secretRef: { name: "db" } }] };
const reading = (key) => ({ env: [{ name: key, valueFrom: { secretKeyRef: { name: "db", key } } }] });

describeWith(["etcd", "kubernetes", "controllers", "postgres"], "restarting the readers of a Secret", (env) => {
  useCluster(env, { controllers: true });
  beforeAll(async () => {
    const { call } = await namespaceIn(env);
    await call("POST /api/v1/nodes", { metadata: { name: NODE } });
    await call(`PATCH /api/v1/nodes/${NODE}`, { spec: { taints: null } });
  });

  async function cluster(program?: Program) {
    const namespace = await namespaceIn(env);
    const { call, apps } = namespace;
    const kubelet = new Kubelet(namespace, program);
    const pathOf = (workload) => `${apps}/${workload.replace("/", "s/")}`;
    const podSpec = (uses) => ({ containers: [{ name: "app", image: "app", ...uses }] });
    const get = (workload) => call(`GET ${pathOf(workload)}`);
    return {
      ...namespace,
      kubelet,
      podSpec,
      get,
      generation: async (workload) => (await get(workload)).metadata.generation,
      patch: (workload, spec) => call(`PATCH ${pathOf(workload)}`, { spec }),
      remove: (workload) => call(`DELETE ${pathOf(workload)}`),
      add(workload, spec = {}, uses: object = WHOLE) {
        const [kind, name] = workload.split("/");
        const template = { metadata: { labels: { name } }, spec: podSpec(uses) };
        return call(`POST ${apps}/${kind}s`, {
          metadata: { name },
          spec: { selector: { matchLabels: { name } }, template, ...spec },
        });
      },
      entry: (data, restart: unknown = "auto") =>
        `publish:\n  app:\n    kubernetes-secret: ${JSON.stringify({ login: { ...namespace.login, token: { "fn::secret": namespace.login.token } }, namespace: namespace.name, name: "db", data, restart })}\n`,
    };
  }

  /** The target alone, once its workloads run with the first value. */
  async function published(workloads: Record<string, [spec?: object, uses?: object]>, restart: unknown = "auto") {
    const it = await cluster();
    const inputs: any = { login: it.login, namespace: it.name, name: "db", restart };
    let [version, remembered]: [number, any] = [0, undefined];
    const advance = async () => {
      const result = await target.rollout!(inputs)!.advance(contextAt(version, { remembered }));
      ({ remembered } = result);
      return result.pending;
    };
    const write = (data) => target.publish(Object.assign(inputs, { data }), contextAt(++version));
    await write({ a: "1", b: "1" });
    await advance();
    for (const [name, [spec, uses]] of Object.entries(workloads)) await it.add(name, spec, uses);
    await it.kubelet.settle(...Object.keys(workloads));
    return {
      ...it,
      inputs,
      write,
      advance,
      change: (data = { a: "2", b: "1" }) => write(data).then(advance),
      crash: () => (remembered = undefined),
      foresee: (data) => target.rollout!({ ...inputs, data })!.foresee(contextAt(0, { remembered })),
      inspect: () => target.rollout!(inputs)!.inspect(contextAt()),
      /** Whenever it is called complete, no pod may have the old value. */
      async finish() {
        await it.kubelet.until(async () => !(await advance()));
        expect(it.kubelet.values("a").filter((value) => value !== inputs.data.a)).toEqual([]);
      },
      waitsFor: (message: RegExp) => it.kubelet.until(async () => message.test((await advance())?.message ?? "")),
    };
  }

  it("rolls each kind once for a change of a key that it reads, through retries and crashes", async () => {
    const rolled = ["deployment/api", "statefulset/jobs", "daemonset/agent"];
    const it = await published({
      "deployment/api": [{ replicas: 2 }],
      "statefulset/jobs": [{ replicas: 2 }, reading("a")],
      "daemonset/agent": [],
      "deployment/other-key": [{}, reading("b")],
      "deployment/stranger": [{}, {}],
      "deployment/idle": [{ replicas: 0 }],
    });
    const generations = () =>
      Promise.all([...rolled, "deployment/other-key", "deployment/stranger", "deployment/idle"].map(it.generation));
    expect([await it.inspect(), await it.foresee({ a: "1", b: "1" })]).toEqual([[], undefined]);
    expect((await it.foresee({ a: "2", b: "1" }))!.message).toBe(
      rolled
        .toSorted()
        .map((name) => `${name} has to restart`)
        .join("; "),
    );
    expect(await generations()).toEqual([1, 1, 1, 1, 1, 1]);

    await it.write({ a: "secret-two", b: "1" });
    await expect(target.rollout!(it.inputs)!.advance(contextAt(2, { assertHeld: leaseLost }))).rejects.toThrow(
      "took over",
    );
    expect(await generations()).toEqual([1, 1, 1, 1, 1, 1]);
    await it.change({ a: "secret-two", b: "1" });
    expect(await generations()).toEqual([2, 2, 2, 1, 1, 1]);
    // With nothing remembered at all, it could not tell when the reader of `b` started.
    await it.remove("deployment/other-key");
    await it.kubelet.until((pods) => !pods.some(({ metadata }) => metadata.name.startsWith("other-key")));
    await it.kubelet.until(async () => {
      it.crash();
      return !(await it.change({ a: "secret-two", b: "1" }));
    });
    expect([it.kubelet.values("a"), await Promise.all(rolled.map(it.generation))]).toEqual([["secret-two"], [2, 2, 2]]);
    expect((await it.get("deployment/api")).spec.template.metadata.annotations).toEqual({ [ANNOTATION]: "2" });
    expect((await it.secret()).metadata.annotations["lockkeeper/changed"]).toBe('{"a":2,"b":1}');
  });

  it("waits for a pod that still terminates when kubectl is content, also of a workload that is deleted", async () => {
    const it = await published({ "deployment/api": [] });
    it.kubelet.stops = false;
    await it.change();
    await it.waitsFor(/api is rolled out, but 1 pod \(api-.*\) from before the change is still terminating/);
    await it.remove("deployment/api");
    expect((await it.advance())!.message).toMatch(/api is gone, but/);
    it.kubelet.stops = true;
    await it.finish();
  });

  it("waits for new pods that are not ready when the old ones are gone, and tells of a progress deadline", async () => {
    const it = await published({ "deployment/api": [{ strategy: { type: "Recreate" } }] });
    it.kubelet.starts = false;
    await it.change();
    await it.waitsFor(/api has 0 of 1 pod available/);
    expect([it.kubelet.running.size, (await it.advance())!.stuck]).toEqual([0, false]);
    await it.patch("deployment/api", { progressDeadlineSeconds: 1 });
    await it.waitsFor(/exceeded its progress deadline/);
    expect((await it.advance())!.stuck).toBe(true);
    it.kubelet.starts = true;
    await it.finish();
  });

  const ON_DELETE = { updateStrategy: { type: "OnDelete", rollingUpdate: null } };
  const partition = (at) => ({ updateStrategy: { rollingUpdate: { partition: at } } });
  it.each([
    ["deployment/api", "is paused", { paused: true }, { paused: false }],
    ["deployment/api", "is paused", { paused: true }, undefined],
    ["statefulset/api", "is partitioned at 1", partition(1), partition(0)],
    ["statefulset/api", "has the update strategy OnDelete", ON_DELETE, undefined],
    ["daemonset/api", "has the update strategy OnDelete", ON_DELETE, undefined],
  ])("is stuck while %s %s, until a person acts (%#)", async (name, why, spec, remedy) => {
    const it = await published({ [name]: [] });
    await it.patch(name, spec);
    const said = { message: expect.stringContaining(`${name} ${why}`) };
    expect(await it.inspect()).toMatchObject([{ ...said, severity: "warning" }]);
    expect(await it.change()).toMatchObject({ ...said, stuck: true });
    await it.kubelet.until(async () => (await it.get(name)).status.observedGeneration === 3);
    expect(await it.advance()).toMatchObject({ ...said, stuck: true });
    await (remedy ? it.patch(name, remedy) : it.call(`DELETE ${it.core}/pods`));
    await it.finish();
  });

  it("does not fight an undo, and needs no restart after one that came late", async () => {
    const it = await published({ "deployment/api": [] });
    const annotate = (annotations) => it.patch("deployment/api", { template: { metadata: { annotations } } });
    it.kubelet.starts = false;
    await it.change();
    await annotate(null);
    await it.waitsFor(/api was rolled back, .* run `kubectl rollout restart deployment\/api`/);
    expect([await it.generation("deployment/api"), (await it.advance())!.stuck]).toEqual([3, true]);
    it.kubelet.starts = true;
    await annotate({ "kubectl.kubernetes.io/restartedAt": "now" });
    await it.finish();

    await annotate(null);
    await it.kubelet.settle("deployment/api");
    expect([await it.change(), await it.generation("deployment/api")]).toEqual([undefined, 5]);
  });

  it("restarts the listed workloads alone, and takes a missing one for a mistake", async () => {
    const it = await published({ "deployment/api": [{}, {}], "deployment/unlisted": [{}, reading("b")] }, [
      "Deployment/api",
      "statefulsets.apps/typo",
    ]);
    expect((await it.inspect()).map(({ message }) => message)).toEqual([
      expect.stringContaining("statefulset/typo does not exist"),
      expect.stringMatching(/also read by 1 pod \(unlisted-/),
    ]);
    expect(await it.change({ a: "2", b: "2" })).toMatchObject({
      stuck: true,
      message: expect.stringContaining("typo"),
    });
    it.inputs.restart = ["deployment/api"];
    await it.finish();
    expect([await it.generation("deployment/api"), await it.generation("deployment/unlisted")]).toEqual([2, 1]);
  });

  it("waits for a pod that it cannot restart, on whichever page of the list, until it has ended", async () => {
    const it = await published({});
    const add = (name, uses) => it.call(`POST ${it.core}/pods`, { metadata: { name }, spec: it.podSpec(uses) });
    for (let batch = 0; batch < 10; batch++)
      await Promise.all(Array.from({ length: 20 }, (_, index) => add(`a-${batch}-${index}`, {})));
    await add("z-job", WHOLE);
    expect((await it.change())!.message).toMatch(/1 pod \(z-job\) .* outside any Deployment/);
    await it.call(`PATCH ${it.core}/pods/z-job/status`, { status: { phase: "Succeeded" } });
    expect(await it.advance()).toBeUndefined();
  });

  it("restarts the other workloads when one is refused", async () => {
    const it = await published({ "daemonset/agent": [], "deployment/api": [] });
    const rules = inManual(({ kind }) => kind === "Role").rules.map((rule) => ({
      ...rule,
      resources: rule.resources.filter((each) => each !== "daemonsets"),
    }));
    await it.call(`PATCH /apis/rbac.authorization.k8s.io/v1/namespaces/${it.name}/roles/lockkeeper`, { rules });
    await vi.waitUntil(async () => (await it.inspect()).length > 0);
    await expect(it.change()).rejects.toThrow("cannot read daemonset/agent");
    expect(await it.generation("deployment/api")).toBe(2);
  });

  it("lets no stalled runner roll a workload again", async () => {
    const it = await published({ "deployment/api": [] });
    await it.write({ a: "2", b: "1" });
    await target.rollout!({ ...it.inputs })!
      .advance(stallingAt(2, () => it.change({ a: "3", b: "1" }), leaseLost))
      .catch(() => {});
    const { metadata, spec } = await it.get("deployment/api");
    expect([metadata.generation, spec.template.metadata.annotations]).toEqual([2, { [ANNOTATION]: "3" }]);
  });

  it("rolls again when the Secret no longer says what has changed", async () => {
    const it = await published({ "deployment/api": [] });
    await it.write({ a: "2", b: "1" });
    await it.call(`PATCH ${it.core}/secrets/db`, { metadata: { annotations: { "lockkeeper/changed": "null" } } });
    await it.finish();
    expect(it.kubelet.values("a")).toEqual(["2"]);
  });

  /** A store whose `p/db` has been rotated twice, and whose importer publishes to a Secret that a Deployment reads. */
  async function rotated(data: object, uses: object = WHOLE, values = definition(site("db", "twins", "grace: 0s"))) {
    const [it, service, later] = [await cluster(), new Service(), movableClock()];
    const keeper = await scratch({ rotators: service.rotators });
    await keeper.create("p/db", values);
    for (const _ of [1, 2]) await keeper.rotate("p/db");
    await keeper.create("p/app", `imports: [p/db]\n${it.entry(data)}`);
    await it.add("deployment/api", {}, uses);
    const settle = () => it.kubelet.settle("deployment/api");
    await settle();
    const works = (key) => [...service.keys.values()].includes(key);
    return {
      ...it,
      keeper,
      later,
      settle,
      works,
      work: () => keeper.work({ once: true }),
      rolls: async () => (await it.generation("deployment/api")) - 1,
      podsWork: () => [...it.kubelet.values("now"), ...it.kubelet.values("before")].every(works),
      /** The dry run must give the run's verdict. */
      async rotate(options = {}) {
        const { ok } = await keeper.dryRun("p/db", options);
        const report = await keeper.rotate("p/db", options);
        expect(ok, JSON.stringify(report)).toBe(report.ok);
        return report;
      },
    };
  }
  const NOW = { now: "${db.current.key}" };
  const BOTH = { ...NOW, before: "${db.previous.key}" };

  it.each([{ force: true }, { revoke: true }])(
    "holds a rotation back for a stalled rollout, but not with %j",
    async (options) => {
      const it = await rotated(BOTH, reading("now"));
      expect(await it.rotate()).toMatchObject({ ok: true, published: [{ rollout: "deployment/api is restarting" }] });
      expect([await it.keeper.problems(), await it.rolls()]).toEqual([[], 1]);
      expect((await it.rotate()).rotators).toMatchObject([
        { status: "refused", message: expect.stringContaining("a rollout is not complete") },
      ]);
      expect([it.podsWork(), await it.rolls()]).toEqual([true, 1]);
      expect(await it.rotate(options)).toMatchObject({ ok: true });
      expect([it.podsWork(), await it.rolls()]).toEqual([false, 2]);
      await it.settle();
      await it.work();
      it.later(20 * MINUTE);
      expect([it.podsWork(), await it.rolls(), await it.keeper.problems()]).toEqual([true, 2, []]);
    },
  );

  it("restarts a reader of previous before that ends, and leaves a long wait to the worker", async () => {
    const it = await rotated(BOTH);
    const before = (await it.keeper.values("p/db")).db;
    await it.patch("deployment/api", { paused: true });
    for (const _ of [1, 2]) {
      expect((await it.rotate()).rotators).toMatchObject([
        { status: "refused", message: expect.stringContaining("is paused") },
      ]);
      await it.work();
    }
    expect([it.podsWork(), await it.rolls(), await it.keeper.problems()]).toEqual([true, 2, ["unpublished", "failed"]]);
    await it.patch("deployment/api", { paused: false });
    for (const _ of ["without previous", "with the new credential"]) {
      await it.settle();
      await it.work();
      expect(it.podsWork()).toBe(true);
    }
    it.later(20 * MINUTE);
    expect([it.kubelet.values("before"), await it.rolls(), await it.keeper.problems()]).toEqual([
      [before.current.key],
      4,
      [],
    ]);
  });

  it("foretells that a retirement which is due restarts a reader of previous, and so refuses the rotation", async () => {
    const it = await rotated(BOTH, WHOLE, definition(site("db", "twins", "grace: 0s, retireAfter: 1h")));
    it.later(2 * HOUR);
    expect([(await it.keeper.dryRun("p/db")).ok, (await it.rotate()).ok]).toEqual([false, false]);
  });

  it.each([
    ["gains restart", "twins", "grace: 0s"],
    ["names another workload", "twins", "grace: 0s"],
    ["moves to another environment", "twins", "grace: 0s"],
    ["moves to another environment", "minted", "grace: 0s"],
    ["gains restart", "twins", "grace: 0s, retireAfter: 1h"],
  ])("keeps what pods had before an entry %s (%s, %s)", async (edit, kind, inputs) => {
    const it = await rotated(NOW, WHOLE, definition(site("db", kind, inputs)));
    const app = (restart) => `imports: [p/db]\n${it.entry(NOW, restart).replace(',"restart":null', "")}`;
    await it.add("deployment/other", { replicas: 0 });
    await it.patch("deployment/api", { paused: true });
    if (edit === "gains restart") await it.keeper.save("p/app", app(null));
    if (edit === "names another workload") await it.keeper.save("p/app", app(["deployment/other"]));
    await it.rotate();
    if (edit === "moves to another environment") {
      await it.keeper.create("p/next", app("auto"));
      await it.keeper.save("p/app", "imports: [p/db]\n", { force: true });
    } else await it.keeper.save("p/app", app("auto"));

    it.later(2 * HOUR);
    await it.work();
    // One that overwrites nothing may rotate, and ends the old credential later.
    expect([(await it.keeper.rotate("p/db")).rotators[0]!.status, it.podsWork()]).toEqual([
      kind === "minted" ? "succeeded" : "refused",
      true,
    ]);
    if (kind === "twins") expect((await it.keeper.dryRun("p/db")).ok).toBe(false);
    const [old] = it.kubelet.values("now");
    await it.patch("deployment/api", { paused: false });
    for (const _ of [1, 2]) {
      await it.settle();
      it.later(10 * MINUTE);
      await it.work();
    }
    expect([it.podsWork(), it.works(old), await it.keeper.problems()]).toEqual([true, false, []]);
  });

  it("reads the Secret back during a rollout", async () => {
    const it = await rotated(NOW);
    await it.rotate();
    const allow = await it.deny("get", "secrets");
    const problems = async () => (await it.keeper.status({ verify: true })).problems;
    expect(await problems()).toMatchObject([
      { kind: "unverified", message: expect.stringContaining("cannot be read") },
    ]);
    await allow();
    expect(await problems()).toEqual([]);
  });

  it("does not take another write for the progress of a stalled rollout", async () => {
    const it = await rotated({ ...NOW, note: "first" }, reading("now"));
    it.kubelet.starts = false;
    await it.rotate();
    await it.kubelet.until(async () => (await it.get("deployment/api")).status.replicas === 2);
    await it.work();
    it.later(16 * MINUTE);
    await it.keeper.save("p/app", `imports: [p/db]\n${it.entry({ ...NOW, note: "second" })}`);
    expect([await it.keeper.problems(), await it.rolls()]).toEqual([["unpublished", "unpublished"], 1]);
  });

  it("foretells that it stops for the readers of previous, and that it goes on once they have restarted", async () => {
    const it = await rotated(BOTH);
    expect([(await it.rotate()).ok, await it.rolls()]).toEqual([false, 1]);
    await it.settle();
    expect([(await it.rotate()).ok, it.podsWork(), await it.rolls()]).toEqual([true, true, 2]);
  });

  it("keeps what pods had when the Secret is renamed during their rollout", async () => {
    const it = await rotated(NOW);
    await it.patch("deployment/api", { paused: true });
    await it.rotate();
    await it.keeper.save("p/app", `imports: [p/db]\n${it.entry(NOW).replace('"name":"db"', '"name":"next"')}`);
    expect([(await it.rotate()).ok, it.podsWork()]).toEqual([false, true]);
    await it.keeper.save("p/app", `imports: [p/db]\n${it.entry(NOW)}`);
    await it.patch("deployment/api", { paused: false });
    await it.settle();
    for (const _ of [1, 2]) await it.work();
    expect([await it.keeper.problems(), (await it.rotate()).ok, it.podsWork()]).toEqual([[], true, true]);
  });

  it("rolls once for a secret that ends nowhere, though the pods read previous", async () => {
    const values = "values:\n  db: {fn::rotate::password: {inputs: {grace: 0s}}}\n";
    const it = await rotated({ now: "${db.current}", before: "${db.previous}" }, WHOLE, values);
    expect([(await it.rotate()).ok, await it.rolls()]).toEqual([true, 1]);
  });

  it.each([
    ["list", "pods"],
    ["get", "deployments"],
    ["patch", "deployments"],
  ])("keeps the old credential while it may not %s %s, as the dry run foretells", async (verb, resource) => {
    const it = await rotated(NOW, WHOLE, definition(site("db", "twins", "grace: 0s, retireAfter: 0s")));
    const allow = await it.deny(verb, resource);
    const error = expect.stringContaining(`cannot ${verb} resource "${resource}"`);
    expect((await it.keeper.dryRun("p/db")).subjects[1].findings).toMatchObject([
      { severity: "error", message: error },
    ]);
    expect(await it.rotate()).toMatchObject({ ok: false, published: [{ status: "failed", error }] });
    await it.work();
    expect([it.podsWork(), await it.keeper.problems()]).toEqual([true, ["unpublished", "unpublished"]]);
    await allow();
    await it.work();
    await it.settle();
    await it.work();
    expect([it.podsWork(), await it.keeper.problems()]).toEqual([true, []]);
    expect((await it.keeper.values("p/db")).db.previous).toBeUndefined();
  });

  it("fails no login of real processes in 10 rotations with no grace, one of whose rollouts stalls", async () => {
    const database = await postgresTarget(env);
    onTestFinished(() => database.close());
    const { host, port } = database.inputs.database;
    const logins: string[] = [];
    const it = await cluster(async (variables) => {
      const settings = { PGHOST: host, PGPORT: `${port}`, PGDATABASE: "postgres", ...variables };
      const pod = spawn(process.execPath, [`${import.meta.dirname}/pod.mjs`], {
        env: settings,
        stdio: ["pipe", "pipe", "inherit"],
      });
      const closed = once(pod, "close");
      await once(
        createInterface(pod.stdout).on("line", (line) => logins.push(line)),
        "line",
      );
      return () => {
        pod.stdin.end();
        return closed;
      };
    });
    const [keeper, later] = [await scratch(), movableClock()];
    const inputs: any = structuredClone({ ...database.inputs, grace: "0s", retireAfter: "0s" });
    inputs.database.managingUser.password = { "fn::secret": inputs.database.managingUser.password };
    const entry = it.entry({ PGUSER: "${db.current.username}", PGPASSWORD: "${db.current.password}" });
    await keeper.create("p/db", `values:\n  db: {fn::rotate::postgres: {inputs: ${JSON.stringify(inputs)}}}\n${entry}`);
    await keeper.rotate("p/db");
    await it.add("deployment/api", { replicas: 2 });
    await it.kubelet.settle("deployment/api");

    for (let rotation = 1; rotation <= 10; rotation++) {
      const old = (await keeper.values("p/db")).db.current;
      expect(await keeper.rotate("p/db")).toMatchObject({ ok: true });
      if (rotation === 5) {
        it.kubelet.starts = false;
        await it.kubelet.until(async () => (await it.get("deployment/api")).status.updatedReplicas === 1);
        await keeper.work({ once: true });
        expect(await keeper.problems()).toEqual([]);
        later(16 * MINUTE);
        await keeper.work({ once: true });
        expect((await keeper.status()).problems.map(({ message }) => message)).toContainEqual(
          expect.stringMatching(/rollout of app has made no progress .* deployment\/api has updated 1 of 2 pods/),
        );
        expect([await keeper.turn("p/db"), await database.works(old)]).toEqual([{ db: "refused" }, true]);
        it.kubelet.starts = true;
      }
      // The worker ends the old password at the first moment that it may.
      await it.kubelet.until(async () => {
        await keeper.work({ once: true });
        return !(await database.works(old));
      });
    }
    const failed = () => logins.filter((line) => line !== "ok");
    expect([failed(), it.kubelet.started, await keeper.problems()]).toEqual([[], 22, []]);
    expect(logins.length).toBeGreaterThanOrEqual(42);

    // The same pods do fail when nothing waits for them.
    await keeper.rotate("p/db", { revoke: true });
    await vi.waitUntil(() => failed().length > 0);
  });
});
