import { readFileSync } from "node:fs";
import { generateX25519Identity } from "age-encryption";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { connectServer } from "../../src/client/remote/client.js";
import { parseConfig } from "../../src/server/config.js";
import { parseYamlDocument } from "../../src/sluis/documents/yaml-reader.js";
import { ask } from "../server/support.js";
import { Cli } from "../support/cli.js";
import { inManual, useCluster } from "../support/kubernetes.js";
import { describeWith } from "../support/services.js";
import { CHART, clusterOf, containerOf, DEPLOY, helm, LEAST, render } from "./chart.js";

const PUBLISHING = {
  config: { allow: ["host-credentials"] },
  publishTo: {
    shop: { secrets: ["db"], deployments: ["web"], statefulSets: [] },
    lab: { secrets: "all", createSecrets: true, deployments: "all", statefulSets: "all", daemonSets: "all" },
  },
};
const MONITORED = { serviceMonitor: { enabled: true, tokenSecret: { name: "scraper" } } };
const EVERYTHING = {
  image: { digest: `sha256:${"a".repeat(64)}`, pullSecrets: ["registry"] },
  replicas: 3,
  store: { create: false, fingerprint: "1".repeat(32) },
  key: { ageSecret: { name: "" }, kms: "awskms://alias/lockkeeper" },
  config: { proxies: 1, allow: ["host-credentials", "commands"] },
  writersMayReadKey: true,
  env: { LOCKKEEPER_ORG: "true" },
  secretEnv: { LOCKKEEPER_OIDC_CLIENT_SECRET: { name: "123", key: "no" } },
  files: { ca: { configMap: "authorities" }, database: { secret: "database" } },
  tlsSecret: "tls",
  serviceAccount: { annotations: { "eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/keep" } },
  service: { type: "LoadBalancer", port: 443, annotations: { a: "b" } },
  ingress: { enabled: true, className: "nginx", tlsSecret: "public", annotations: { a: "b" } },
  listenAddress: "::",
  runAsUser: 1_000_650_000,
  podAnnotations: { a: "b" },
  podLabels: { team: "platform" },
  nodeSelector: { pool: "system" },
  tolerations: [{ key: "system", operator: "Exists" }],
  affinity: { nodeAffinity: {} },
  priorityClassName: "system-cluster-critical",
};

const podOf = (objects) => objects.Deployment.spec.template.spec;

describeWith(["helm"], "the chart", (env) => {
  it("passes helm lint, with the least values, with all, and with the manual's", async () => {
    const manual = readFileSync(`${DEPLOY}/../docs/deploy.md`, "utf8");
    const examples = [...manual.matchAll(/^```yaml\n(.*?)^```/gms)].map(([, text]) => text);
    expect(examples.length).toBeGreaterThan(1);
    for (const values of [[LEAST], [LEAST, PUBLISHING, MONITORED, EVERYTHING], examples]) {
      expect(await helm(env, ["lint", "--strict", CHART], ...values)).toContain("0 chart(s) failed");
      // A lint passes over the chart's own refusals.
      await render(env, ...values);
    }
  });

  it("names all that is missing at once", async () => {
    await expect(render(env)).rejects.toThrow(
      /image.repository.*image needs.*urlSecret.*fingerprint.*key needs.*config.url/s,
    );
  });

  it.each([
    [{ image: { tag: "latest" } }, "a tag other than latest"],
    [{ store: { fingerprint: "a".repeat(32) } }, "and not both"],
    [{ store: { url: "postgres://a:b@c/d" } }, /dditional propert.*url/],
    [{ key: { kms: "awskms://alias/a" } }, "exactly one"],
    [{ config: { url: "http://lockkeeper.example.com" } }, /config.url.*match/],
    [{ config: { listen: "80", tls: { cert: "a" } } }, /config.listen is set.*config.tls is set/s],
    [{ config: { oidc: { clientSecret: "hush" } } }, "would be kept in a ConfigMap"],
    [{ config: { allow: ["commands", "files"] } }, /writersMayReadKey.*lost with it/s],
    [{ env: { PGPASSWORD: "hush", HTTPS_PROXY: "http://a:hush@b" } }, /HTTPS_PROXY looks.*PGPASSWORD looks/s],
    [{ env: { LOCKKEEPER_STORE: "sqlite:/tmp/a", NODE_TLS_REJECT_UNAUTHORIZED: "0" } }, /chart's to set.*turn off/s],
    [{ secretEnv: { LOCKKEEPER_HOME: { name: "a", key: "b" } } }, "chart's to set"],
    [{ env: { A: "a" }, secretEnv: { A: { name: "a", key: "b" } } }, "in secretEnv too"],
    [{ podLabels: { "app.kubernetes.io/name": "a" } }, "podLabels has"],
    [{ service: { type: "LoadBalancer" } }, "in the clear"],
    [{ ingress: { enabled: true } }, "needs config.proxies"],
    [{ serviceMonitor: { enabled: true } }, "tokenSecret.name is missing"],
    [{ publishTo: { keep: { secrets: ["a"] } } }, /needs host-credentials.*own namespace/s],
    // To RBAC, an empty list of names means every name.
    [{ ...PUBLISHING, publishTo: { shop: { secrets: [] } } }, /shop.secrets.*(minItems|at least)/],
    [{ runAsUser: 0 }, /runAsUser.*(minimum|greater)/],
    [{ replicaCount: 3 }, /dditional propert.*replicaCount/],
  ])("refuses %j", async (values, reason) => {
    const { stderr } = await render(env, LEAST, values).catch((error) => error);
    expect(stderr).toMatch(reason);
    expect(stderr).not.toContain("hush");
  });

  it("hands the server its settings unchanged, and replaces the pods when they change", async () => {
    const { listen: _, ...example } = parse(readFileSync(`${DEPLOY}/server.yaml`, "utf8"));
    example.trust[0].claims = { repository_id: 123456789, sub: 'a: {{ .Release }} <&> "é"\n# b' };
    const [plain, full] = [
      await render(env, LEAST),
      await render(env, LEAST, { config: example }, "config: {watchInterval: off}"),
    ];
    const read = parseYamlDocument(full.ConfigMap.data["server.yaml"], "server.yaml");
    expect(parseConfig(read, "server.yaml")).toEqual({ ...example, watchInterval: "off" });
    expect(full.Deployment.spec.template).not.toEqual(plain.Deployment.spec.template);
  });

  it("gives the pods a token for the cluster only if they use one", async () => {
    const trusting = { config: { trust: [{ issuer: "https://kubernetes.default.svc.cluster.local" }] } };
    const rendered = await Promise.all([{}, trusting, PUBLISHING].map((values) => render(env, LEAST, values)));
    expect(rendered.map((objects) => [podOf(objects).automountServiceAccountToken, "Role" in objects])).toEqual([
      [false, false],
      [true, false],
      [true, true],
    ]);
  });

  it("can give the rights that the manual lists for publishing and restarting, and gives no other", async () => {
    const app = { secrets: ["db"], createSecrets: true, deployments: "all", statefulSets: "all", daemonSets: "all" };
    const { Role } = await render(env, LEAST, { ...PUBLISHING, publishTo: { app } });
    const rightsOf = ({ rules }) =>
      rules.flatMap(({ resources, ...rest }) => resources.map((resource) => ({ resource, ...rest })));
    expect(rightsOf(Role)).toEqual(rightsOf(inManual(({ kind }) => kind === "Role")));
  });

  it("leaves a stopping pod its 25 s after any drain, and lets a lone pod be evicted", async () => {
    const objects = await render(env, LEAST, { drainSeconds: 60, replicas: 1 });
    const { terminationGracePeriodSeconds, containers } = podOf(objects);
    expect(terminationGracePeriodSeconds - containers[0].lifecycle.preStop.sleep.seconds).toBeGreaterThan(25);
    expect(objects).not.toHaveProperty("PodDisruptionBudget");
  });
});

describeWith(["helm", "etcd", "kubernetes"], "a real API server", (env) => {
  useCluster(env);

  it("takes the chart and its pods under the restricted level, and grants only the rights that were named", async () => {
    const { call, addNamespace, addPod } = clusterOf(env);
    for (const name of ["keep", "shop", "lab"]) await addNamespace(name);
    const install = (...values) => helm(env, ["upgrade", "--install", "lockkeeper", CHART], LEAST, ...values);

    expect(await install()).toContain("token create");
    const { metadata } = await addPod();
    const service = await call("GET /api/v1/namespaces/keep/services/lockkeeper");
    const budget = await call("GET /apis/policy/v1/namespaces/keep/poddisruptionbudgets/lockkeeper");
    expect(metadata.labels).toMatchObject({ ...service.spec.selector, ...budget.spec.selector.matchLabels });
    await expect(addPod((spec) => delete spec.securityContext)).rejects.toThrow(/violates PodSecurity ..restricted/);

    await install({ runAsUser: null, key: { ageSecret: { name: "" }, passphraseSecret: { name: "key" } } });
    expect((await addPod()).spec.securityContext).not.toHaveProperty("runAsUser");
    await install(PUBLISHING, EVERYTHING);
    expect((await addPod()).spec.containers[0].args).toContain("--listen=[::]:7450");

    const may = async (question: string) => {
      const [verb, namespace, resource, name] = question.split(" ");
      const resourceAttributes = {
        verb,
        namespace,
        resource,
        name,
        group: /^(secrets|pods)$/.test(resource) ? "" : "apps",
      };
      const spec = { user: "system:serviceaccount:keep:lockkeeper", resourceAttributes };
      return (await call("POST /apis/authorization.k8s.io/v1/subjectaccessreviews", { spec })).status.allowed;
    };
    for (const question of [
      "get shop secrets db",
      "patch shop secrets db",
      "patch shop deployments web",
      "create lab secrets",
      "patch lab secrets any",
      "list shop pods",
      "patch lab daemonsets any",
    ])
      await expect.poll(() => may(question), { message: question, timeout: 60_000 }).toBe(true);
    for (const question of [
      "get shop secrets other",
      "create shop secrets",
      "patch shop deployments other",
      "list lab deployments",
      "get shop statefulsets any",
      "list lab secrets",
      "delete lab secrets any",
      "get keep secrets key",
    ])
      expect(await may(question), question).toBe(false);
  }, 300_000);
});

// test/long/image.long.ts does the same in the image, as its user and with its read-only root.
describeWith(["helm", "postgres"], "two servers with the chart's command, variables and files", (env) => {
  it("start together on an empty database, pass the probes, share the store, and stop cleanly", async () => {
    const objects = await render(env, LEAST, MONITORED);
    const sources = {
      lockkeeper: objects.ConfigMap.data,
      store: { url: env.TEST_POSTGRES_URL },
      key: { "key.txt": await generateX25519Identity() },
    };
    const [first, second] = [1, 2].map(() => {
      const container = containerOf(podOf(objects), sources);
      const moved = (text: string) => text.replace(/\/(etc|var\/lib)\/lockkeeper/, `${container.root}$&`);
      const cli = new Cli(Object.fromEntries(Object.entries(container.env).map(([name, text]) => [name, moved(text)])));
      const url = `http://${container.address}:${container.portOf(objects.Service.spec.ports[0].targetPort)}`;
      return { ...container, cli, url, running: cli.start(container.args.map(moved)) };
    });
    for (const pod of [first, second]) {
      await pod.running.until("Listening on");
      for (const kind of ["startup", "readiness", "liveness"] as const)
        await expect.poll(() => pod.probe(kind), { timeout: 60_000 }).toBe(200);
    }

    const token = (await first.cli.ok(["token", "create", "ada", "--role", "admin"])).trim();
    await connectServer({ url: first.url, token }).create("shop/prod", "values: {a: {fn::secret: hush}}");
    expect((await ask(second.url, "GET /api/v1/values/shop/prod", token)).json).toEqual({ a: "hush" });

    const { jobLabel, endpoints } = objects.ServiceMonitor.spec;
    const { port, path, authorization } = endpoints[0];
    const { labels } = objects.Service.metadata;
    expect([labels[jobLabel], port]).toEqual(["lockkeeper", objects.Service.spec.ports[0].name]);
    const headers = { authorization: `${authorization.type} ${token}` };
    expect((await ask(second.url, `GET ${path}`, undefined, undefined, headers)).text).toContain(
      "lockkeeper_problems{",
    );

    for (const { running } of [first, second]) {
      running.child.kill("SIGTERM");
      expect(await running.done).toMatchObject({ status: 0, stderr: expect.stringContaining('"stopped"') });
    }
  }, 300_000);
});
