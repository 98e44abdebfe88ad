// The Dockerfile's steps are replayed under bubblewrap, and the chart's pods run in the result, beside a real API server
// and PostgreSQL. In place of the base image there is this machine's /usr, with conda-forge's Node.
import { execFile, spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { generateX25519Identity } from "age-encryption";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { connectServer } from "../../src/client/remote/client.js";
import { reveal } from "../../src/contract/marked.js";
import { CHART, clusterOf, containerOf, DEPLOY, helm, LEAST, type Sources } from "../deploy/chart.js";
import { instructions } from "../deploy/dockerfile.js";
import { certificate } from "../rotators/tls.js";
import { Running } from "../support/cli.js";
import { useCluster } from "../support/kubernetes.js";
import { scratchFolder } from "../support/scratch.js";
import { describeWith } from "../support/services.js";

const run = promisify(execFile);
const ROOT = resolve(DEPLOY, "..");
const ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const NO_CLOUD = Object.fromEntries(Object.entries(process.env).filter(([name]) => /^(AWS|PULUMI)_/.test(name)));

const prefixOf = async (name: string) =>
  (await run(join(ROOT, "tools/servers/with-server"), ["--prefix", name])).stdout.trim();

interface Stage {
  root: string;
  folder: string;
  env: Record<string, string>;
  settings: Record<string, string>;
}

let [work, bwrap, node] = ["", "", ""];
let image: Stage;

/** The arguments that show a stage as the whole file system. */
const inside = ({ root, folder }: Stage) =>
  [
    ["--bind", root, "/", "--ro-bind", "/usr", "/usr", "--bind", `${root}/usr/local`, "/usr/local"],
    ["--ro-bind", node, "/opt/node", "--dev", "/dev", "--proc", "/proc", "--chdir", folder],
    ["--unshare-pid", "--die-with-parent"],
  ].flat();

async function from(base: string): Promise<Stage> {
  expect(base).toBe(`node:${basename(node).split("-")[1]}-slim`);
  const root = mkdtempSync(join(work, "stage-"));
  const script = "chmod 755 . && mkdir -p usr/local/bin etc opt tmp && ln -s usr/bin usr/sbin usr/lib usr/lib64 .";
  await run("sh", ["-c", script], { cwd: root });
  return { root, folder: "/", env: { PATH: "/usr/local/bin:/opt/node/bin:/usr/bin" }, settings: {} };
}

async function replay(): Promise<Stage> {
  // A clone that was made under a strict umask.
  const context = join(work, "context");
  const clone = `mkdir "$0" && git ls-files -zco --exclude-standard | tar -c --null -T - | tar -x -C "$0" && chmod -R go= "$0"`;
  await run("sh", ["-c", clone, context], { cwd: ROOT });
  const npm_config_globalconfig = (await run("npm", ["config", "get", "globalconfig"])).stdout.trim();
  const stages: Record<string, Stage> = {};
  let stage!: Stage;
  for (const { keyword, text, words } of instructions()) {
    if (keyword === "FROM") stage = stages[words[2] ?? ""] = await from(words[0]);
    else if (keyword === "WORKDIR") {
      stage.folder = text;
      mkdirSync(stage.root + text, { recursive: true });
    } else if (keyword === "ENV") Object.assign(stage.env, Object.fromEntries(words.map((word) => word.split("="))));
    else if (keyword === "COPY") {
      const source = words[0].startsWith("--from=") ? stages[words.shift()!.split("=")[1]].root : context;
      const target = stage.root + resolve(stage.folder, words.at(-1)!);
      mkdirSync(words.at(-1)!.endsWith("/") ? target : dirname(target), { recursive: true });
      await run("cp", ["-a", ...words.slice(0, -1).map((path) => join(source, path)), target]);
    } else if (keyword === "RUN") {
      // npm reaches its registry as it does on this machine.
      const network = ["--ro-bind", "/etc", "/etc", "--bind", homedir(), homedir()];
      const env = { ...process.env, npm_config_globalconfig, ...stage.env, NODE_ENV: undefined, TMPDIR: undefined };
      await run(bwrap, [...inside(stage), ...network, "--cap-add", "ALL", "sh", "-c", text], { env });
    } else {
      expect(["USER", "VOLUME", "EXPOSE", "ENTRYPOINT", "CMD"]).toContain(keyword);
      stage.settings[keyword] = text;
    }
  }
  return stage;
}

/** Starts process 1 of a container with a read-only root and no capabilities. */
function start(command: string[], options: { user?: string; mounts?: string[]; env?: object } = {}) {
  const [uid, gid] = (options.user ?? image.settings.USER).split(":");
  const info = join(scratchFolder(), "info");
  const args = [
    [...inside(image), ...(options.mounts ?? []), "--remount-ro", "/usr/local", "--remount-ro", "/"],
    ["--as-pid-1", "--cap-add", "ALL", "--info-fd", "3"],
    ["setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", "--bounding-set=-all", "--inh-caps=-all"],
    ["--no-new-privs", "--pdeathsig=KILL", "--", ...command],
  ].flat();
  const env = { ...NO_CLOUD, ...image.env, ...options.env };
  const running = new Running(spawn("sh", ["-c", 'exec "$@" 3>"$0"', info, bwrap, ...args], { env }));
  const stop = (signal = "SIGTERM") => {
    process.kill(JSON.parse(readFileSync(info, "utf8"))["child-pid"], signal);
    return running.done;
  };
  // Killing the sandbox would leave its process 1 running.
  onTestFinished(async () => void (running.child.exitCode === null && (await stop("SIGKILL"))));
  return Object.assign(running, { stop });
}

const lockkeeper = (args: string[]): string[] => [...JSON.parse(image.settings.ENTRYPOINT), ...args];

// Only root can give a file to another user, and become that user.
describe.skipIf(process.getuid?.() !== 0)("as root,", () =>
  describeWith(["helm", "postgres", "etcd", "kubernetes"], "the image", (env) => {
    useCluster(env);
    beforeAll(async () => {
      work = mkdtempSync(join(tmpdir(), "lockkeeper-image-"));
      [bwrap, node] = [join(await prefixOf("bubblewrap"), "bin/bwrap"), await prefixOf("node")];
      image = await replay();
    }, 1_800_000);
    afterAll(() => run("rm", ["-rf", work]));

    it("serves an embedded store from its volume, and holds no tool of the build or the tests", async () => {
      const { VOLUME, CMD } = image.settings;
      const volume = join(scratchFolder(), "volume");
      await run("cp", ["-a", image.root + VOLUME, volume]);
      const mounts = ["--bind", volume, VOLUME];
      const server = start(lockkeeper(JSON.parse(CMD.replace("0.0.0.0:7450", "127.0.0.1:0"))), { mounts });
      await server.until("Listening on");
      const { stdout } = await start(lockkeeper(["token", "create", "ada", "--role", "admin"]), { mounts }).done;
      const keeper = connectServer({ url: /on (\S+)/.exec(server.stdout)![1], token: stdout.trim() });
      await keeper.create("shop/prod", "values: {a: {fn::secret: hush}}");
      expect(reveal((await keeper.open("shop/prod")).values)).toEqual({ a: "hush" });
      expect((await server.stop()).status).toBe(0);

      const modules = join(image.root, "opt/lockkeeper/node_modules");
      const { dependencies, devDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
      const present = (names: object) => Object.keys(names).filter((name) => existsSync(join(modules, name)));
      expect(present(dependencies)).toEqual(Object.keys(dependencies));
      // A dependency needs this one.
      expect(present(devDependencies)).toEqual(["@types/node"]);
    });

    it("runs as the chart's two pods, from an empty database", async () => {
      const cluster = clusterOf(env);
      for (const name of ["keep", "shop"]) await cluster.addNamespace(name);
      await cluster.call("POST /api/v1/namespaces/shop/secrets", { metadata: { name: "db" } });
      const admin = new pg.Client(env.TEST_POSTGRES_URL);
      await admin.connect();
      onTestFinished(() => admin.end());
      await admin.query("CREATE ROLE keep LOGIN PASSWORD 'hush'");
      for (const name of ["keep", "emptied"]) await admin.query(`CREATE DATABASE ${name} OWNER keep`);
      const storeIn = (name: string) => ({
        url: `postgres://keep:hush@${new URL(env.TEST_POSTGRES_URL).host}/${name}`,
      });
      const tls = certificate("DNS:lockkeeper.example.com");
      const secrets = {
        store: storeIn("keep"),
        key: { "key.txt": await generateX25519Identity() },
        tls: { "tls.crt": tls.ca, "tls.key": tls.key },
      };
      const publishing = { config: { allow: ["host-credentials"] }, publishTo: { shop: { secrets: ["db"] } } };
      const install = (values = {}) =>
        helm(env, ["upgrade", "--install", "lockkeeper", CHART], LEAST, publishing, values);

      /** Does the kubelet's work for a pod that the API server has admitted. */
      async function startPod(changed: Sources = {}) {
        const { spec } = await cluster.addPod();
        const { data } = await cluster.call("GET /api/v1/namespaces/keep/configmaps/lockkeeper");
        const container = containerOf(spec, { ...secrets, lockkeeper: data, ...changed });
        const account = `/api/v1/namespaces/keep/serviceaccounts/${spec.serviceAccountName}`;
        const { status } = await cluster.call(`POST ${account}/token`, { spec: {} });
        writeFileSync(join(container.root, ACCOUNT, "token"), status.token);
        writeFileSync(join(container.root, ACCOUNT, "ca.crt"), readFileSync(env.TEST_KUBERNETES_CA));
        const { runAsUser, runAsGroup, fsGroup } = spec.securityContext;
        await run("chgrp", ["-R", String(fsGroup), container.root]);
        const [{ volumeMounts, securityContext }] = spec.containers;
        expect([securityContext.readOnlyRootFilesystem, fsGroup]).toEqual([true, runAsGroup]);
        const { hostname: KUBERNETES_SERVICE_HOST, port: KUBERNETES_SERVICE_PORT } = new URL(env.TEST_KUBERNETES_URL);
        const mounts = volumeMounts.flatMap(({ mountPath, readOnly }) => {
          mkdirSync(image.root + mountPath, { recursive: true });
          return [readOnly ? "--ro-bind" : "--bind", container.root + mountPath, mountPath];
        });
        const options = {
          user: `${runAsUser}:${runAsGroup}`,
          env: { ...container.env, KUBERNETES_SERVICE_HOST, KUBERNETES_SERVICE_PORT },
          mounts,
        };
        const exec = async (command: string[]) => (await start(command, options).done).stdout.trim();
        const url = `http://${container.address}:${container.portOf("api")}`;
        return { ...container, url, exec, server: start(lockkeeper(container.args), options) };
      }
      const expectProbe = (pod, kind: string, status: number) =>
        expect.poll(() => pod.probe(kind), { timeout: 120_000, interval: 250, message: kind }).toBe(status);
      async function expectReady(pod) {
        await pod.server.until("Listening on");
        for (const kind of ["startup", "readiness", "liveness"]) await expectProbe(pod, kind, 200);
      }

      await install();
      const pods = await Promise.all([startPod(), startPod()]);
      const [first, second] = pods;
      for (const pod of pods) await expectReady(pod);
      const own = "id -u; grep CapEff /proc/self/status; find / -path /proc -prune -o -type d -writable -print";
      expect(await first.exec(["sh", "-c", own])).toBe("1000\nCapEff:\t0000000000000000\n/tmp");

      // The steps of the chart's notes.
      const token = await first.exec(lockkeeper(["token", "create", "ada", "--role", "admin"]));
      const [fingerprint] = /\b[\da-f]{32}\b/.exec(await second.exec(lockkeeper(["key", "ls"])))!;

      const [one, other] = pods.map(({ url }) => connectServer({ url, token }));
      const publish = { db: { "kubernetes-secret": { namespace: "shop", name: "db", data: { pw: "${pw.current}" } } } };
      await one.create(
        "shop/prod",
        JSON.stringify({ values: { pw: { "fn::rotate::password": { inputs: {} } } }, publish }),
      );
      expect(await other.rotate("shop/prod")).toMatchObject({ ok: true });
      const { current } = reveal<any>((await one.open("shop/prod")).values).pw;
      expect(atob((await cluster.call("GET /api/v1/namespaces/shop/secrets/db")).data.pw)).toBe(current);

      // An outage of the store takes the pods out of the service, and does not restart them.
      await admin.query("ALTER ROLE keep NOLOGIN");
      const cutOff = () => admin.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'keep'");
      await vi.waitUntil(async () => (await cutOff()).rowCount === 0);
      for (const pod of pods) await expectProbe(pod, "readiness", 503);
      expect(await first.probe("liveness")).toBe(200);
      await admin.query("ALTER ROLE keep LOGIN");
      for (const pod of pods) await expectReady(pod);

      const homeless = await (await startPod({ store: { url: "" } })).server.done;
      expect([homeless.status, homeless.stderr]).toEqual([1, expect.stringContaining("/var/lib/lockkeeper")]);

      await install({ store: { create: false, fingerprint }, tlsSecret: "tls" });
      const next = await startPod();
      await expectReady(next);
      for (const pod of [...pods, next]) expect((await pod.server.stop()).status).toBe(0);
      const emptied = await (await startPod({ store: storeIn("emptied") })).server.done;
      expect([emptied.status, emptied.stderr]).toEqual([1, expect.stringContaining("LOCKKEEPER_FINGERPRINT")]);

      await install({ key: { ageSecret: { name: "" }, passphraseSecret: { name: "key" } } });
      await expectReady(await startPod({ store: storeIn("emptied"), key: { passphrase: "only for this test\n" } }));
    });
  }),
);
