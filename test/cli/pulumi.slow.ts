// `lockkeeper pulumi` with the real engine on a file backend, and with a script in its place where that shows enough.
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { postgresTarget } from "../rotators/targets/postgres.js";
import { Cli } from "../support/cli.js";
import { describeWith } from "../support/services.js";

const PASSWORD = "hunter2-of-the-database";
const PASSPHRASE = "passphrase-of-the-stack";

function program(cli: Cli, name: string, script: string) {
  mkdirSync(join(cli.folder, "bin"), { recursive: true });
  chmodSync(cli.write(`bin/${name}`, `#!/bin/sh\n${script}\n`), 0o755);
}

function project(cli: Cli) {
  mkdirSync(join(cli.folder, "infra"));
  cli.write("infra/Pulumi.yaml", "name: shop\nruntime: {name: nodejs, options: {typescript: false}}\n");
}

const read = (cli: Cli, name: string) => readFileSync(join(cli.folder, name), "utf8");

describeWith(["sandbox"], "lockkeeper pulumi, with the engine", (env) => {
  const STACK_FILE = `# Kept as it is.
environment:
  - shop/prod
config:
  shop:size: large # and this
  shop:db:
    host: own.example.com
`;
  // It exports what it was given, and what the disk holds while it runs.
  const PROGRAM = `
const pulumi = require("@pulumi/pulumi");
const { execSync } = require("node:child_process");
const config = new pulumi.Config();
const pattern = config.require("password").slice(0, -1) + "[e]";
exports.onDisk = execSync('grep -rlf - "$HOME" || true', { input: pattern }).toString();
exports.copy = execSync('cat "$TMPDIR"/lockkeeper-pulumi-*/stack.yaml').toString();
exports.password = config.requireSecret("password");
exports.db = config.requireSecretObject("db");
exports.limits = config.requireSecretObject("limits");
exports.secretKeys = JSON.parse(process.env.PULUMI_CONFIG_SECRET_KEYS).sort();
exports.plain = [config.require("size"), config.require("note"), new pulumi.Config("aws").require("region")];
console.log("token:", process.env.TOKEN);
`;
  let cli: Cli;
  let engine: string;
  beforeAll(async () => {
    const { PULUMI_CONFIG_PASSPHRASE, ...sandbox } = env;
    cli = new Cli({ ...sandbox, PULUMI_CONFIG_PASSPHRASE: undefined });
    engine = join(env.AWS_SANDBOX_DIR, "bin/pulumi");
    Object.assign(cli.env, {
      PATH: `${cli.folder}/bin:${env.PATH}:${new Cli().env.PATH}`,
      PULUMI_BACKEND_URL: `file://${cli.folder}`,
      PULUMI_HOME: join(cli.folder, "pulumi-home"),
    });
    program(cli, "pulumi", `echo "$*" >> "$HOME/arguments"\nexec '${engine}' "$@"`);
    project(cli);
    symlinkSync(resolve(import.meta.dirname, "../../node_modules"), join(cli.folder, "infra/node_modules"));
    cli.write("infra/index.js", PROGRAM);
    await cli.init(
      "shop/prod",
      `values:
  password: {fn::secret: "${PASSWORD}"}
  environmentVariables:
    TOKEN: {fn::secret: token-in-a-variable}
  files:
    PULUMI_CONFIG_PASSPHRASE_FILE: {fn::secret: ${PASSPHRASE}}
  pulumiConfig:
    aws:region: eu-west-1
    size: small
    limits: {fn::fromJSON: {fn::secret: '{"pin": 271828, "open": false}'}}
    password: \${password}
    db: {host: shared.example.com, port: 5432, password: "\${password}", key: {fn::secret: "two\\nlines\\n"}}
`,
    );
  });

  it("gives a program its secrets, which are in the clear in no file and no argument list", async () => {
    await cli.ok(["pulumi", "shop/prod", "--", "-C", "infra", "stack", "init", "dev"]);
    // As in a fresh clone of a stack whose key was never committed.
    cli.write("infra/Pulumi.dev.yaml", STACK_FILE);
    const printed = await cli.ok(["pulumi", "shop/prod", "--", "-C", "infra", "up", "-yf", "-c", "note=saved"]);
    expect(printed).toContain("token: [secret]");
    expect(printed).not.toContain(PASSWORD);

    const saved = read(cli, "infra/Pulumi.dev.yaml");
    // Pulumi sorts a file that it saves.
    const expected = `${STACK_FILE}  shop:note: saved\nencryptionsalt\n`;
    const lines = (text: string) => text.split("\n").sort();
    expect(lines(saved.replace(/(?<=encryptionsalt): .+/, ""))).toEqual(lines(expected));
    expect(readdirSync(cli.tmp).filter((name) => name.startsWith("lockkeeper"))).toEqual([]);
    expect(read(cli, "arguments")).toMatch(/^-C infra up --config-file=/m);
    const found = await cli.shell("grep -rlFf - .", { input: `${PASSWORD}\n${PASSPHRASE}` });
    expect([found.status, found.stdout]).toEqual([1, ""]);

    const shown = await cli.shell("pulumi -C infra stack output --json --show-secrets", {
      env: { PULUMI_CONFIG_PASSPHRASE: PASSPHRASE },
    });
    expect(JSON.parse(shown.stdout)).toEqual({
      onDisk: "",
      copy: expect.stringMatching(/shop:password:\n +secure: "?v1:/),
      password: PASSWORD,
      db: { host: "own.example.com", port: 5432, password: PASSWORD, key: "two\nlines\n" },
      limits: { pin: 271828, open: false },
      secretKeys: ["shop:db", "shop:limits", "shop:password"],
      plain: ["large", "saved", "eu-west-1"],
    });
  });
});

describeWith(["postgres"], "lockkeeper pulumi, with a leased user", (env) => {
  it("keeps the user while pulumi runs, and drops it after", async () => {
    const target = await postgresTarget(env);
    onTestFinished(() => target.close());
    const cli = new Cli();
    cli.env.PATH = `${cli.folder}/bin:${cli.env.PATH}`;
    project(cli);
    const db = { "fn::open::postgres-user": { database: (target.inputs as any).database, roles: [] } };
    await cli.init("db", JSON.stringify({ values: { db, pulumiConfig: { user: "${db.username}" } } }));
    program(cli, "pulumi", 'cat "${2#*=}"; echo waiting; read -r line');
    const running = cli.start(["pulumi", "db", "--", "up", "-C", "infra", "-s", "dev"]);
    await running.until("waiting");
    const [, user] = /shop:user: (\w+)/.exec(running.stdout)!;
    const found = () => target.sql("SELECT FROM pg_roles WHERE rolname = $1", [user]);
    expect(await found()).toHaveLength(1);
    running.child.stdin.end("\n");
    expect((await running.done).status).toBe(0);
    expect(await found()).toHaveLength(0);
  });
});

describe("lockkeeper pulumi", () => {
  let cli: Cli;
  const pulumi = (line: string, env = {}) => cli.run(["pulumi", ...line.split(" ")], { env });
  /** The script knows `config set --secret`, and does `then` for anything else. `$file` is its `--config-file`. */
  const standIn = (
    then: string,
    encrypt = 'printf "encryptionsalt: s\\nconfig: {lockkeeper:secret: {secure: v1}}" > "$file"',
  ) =>
    program(
      cli,
      "pulumi",
      `for word; do case $word in --config-file=*) file=\${word#*=};; esac; done
case "$*" in *--secret*) ${encrypt};; *) ${then};; esac`,
    );
  const leftOver = () => readdirSync(cli.tmp).filter((name) => name.startsWith("lockkeeper"));
  beforeAll(async () => {
    cli = new Cli({ PULUMI_CONFIG_PASSPHRASE: undefined });
    cli.env.PATH = `${cli.folder}/bin:${cli.env.PATH}`;
    project(cli);
    await cli.init("plain", "values: {pulumiConfig: {size: small}}");
    await cli.init("secret", `values: {files: {KEY: text}, pulumiConfig: {password: {fn::secret: ${PASSWORD}}}}`);
  });

  it("copies the user's own --config-file, saves there a key that the run made, and passes on the status", async () => {
    cli.write("infra/own.yaml", "config: {a: b}\n");
    standIn('cat "$file"; echo "$@"; echo "encryptionsalt: new" >> "$file"; exit 7');
    const { status, stdout } = await pulumi(
      "plain -- up -C infra -s dev --config-file own.yaml -m ${pulumiConfig.size}",
    );
    expect(status).toBe(7);
    expect(stdout).toMatch(
      /^config:\n {2}shop:a: b\n {2}shop:size: small\nup --config-file=\S+ -C infra -s dev -m \$\{/,
    );
    expect(read(cli, "infra/own.yaml")).toMatch(/^config: \{a: b\}\nencryptionsalt: "?new"?\n$/);
    expect(existsSync(join(cli.folder, "infra/Pulumi.dev.yaml"))).toBe(false);
  });

  it("refuses a stack that would lose another environment, unless it is told to", async () => {
    cli.write("infra/Pulumi.listed.yaml", "environment: [default/plain, shared/aws]\n");
    standIn('cat "$file"');
    const refused = await pulumi("plain -- up -C infra -s listed");
    expect([refused.status, refused.stdout]).toEqual([1, ""]);
    expect(refused.stderr).toContain('has more than plain under "environment"');
    const replaced = await pulumi("plain --replace-environment -- up -C infra -s listed");
    expect(replaced.stdout).toBe("config:\n  shop:size: small\n");
  });

  it("starts nothing when a secret cannot be encrypted, and says why without it", async () => {
    standIn("echo started", 'echo "error: $(cat) is refused" >&2; exit 255');
    const { status, stdout, stderr } = await pulumi("secret -- up -C infra -s dev");
    expect([status, stdout, leftOver()]).toEqual([1, "", []]);
    expect(stderr).toContain(
      "cannot encrypt a secret for the stack: pulumi exited with status 255: error: [secret] is",
    );
  });

  it("leaves nothing when it is stopped, before pulumi's own run or during it", async () => {
    const args = ["pulumi", "secret", "--", "up", "-C", "infra", "-s", "stopped"];
    standIn("echo started", "kill -TERM $PPID; exec sleep 60");
    expect(await cli.run(args)).toMatchObject({ signal: "SIGTERM", stdout: "" });
    expect(leftOver()).toEqual([]);

    // As a provider would, its child says so if it is interrupted too.
    const provider = `node -e 'process.on("SIGINT", () => console.log("provider too")); console.log("started"); setTimeout(() => {}, 60000)'`;
    standIn(`trap 'sleep 0.3; echo cancelled; exit 3' INT; ${provider} & while :; do sleep 0.1; done`);
    const running = cli.start(args, { input: "" });
    await running.until("started");
    running.child.kill("SIGINT");
    expect(await running.done).toMatchObject({ status: 3, stdout: "started\ncancelled\n" });
    expect([leftOver(), read(cli, "infra/Pulumi.stopped.yaml")]).toEqual([[], "encryptionsalt: s\n"]);
  });

  it("asks once for a passphrase, and gives pulumi the terminal only when it will ask", async () => {
    cli.write("infra/Pulumi.asked.yaml", "encryptionsalt: s\n");
    standIn('if [ -t 1 ]; then echo "terminal"; else echo "pipe"; fi; echo "has $PULUMI_CONFIG_PASSPHRASE"');
    const screenOf = async (flags: string) => {
      const running = cli.terminal(`lockkeeper pulumi secret -- up -C infra -s asked ${flags}`);
      await running.until("Passphrase of the stack asked");
      running.child.stdin.write("typed\r");
      return (await running.done).stdout;
    };
    expect(await screenOf("")).toMatch(/only it masks secrets.*terminal\s+has typed/s);
    expect(await screenOf("--yes")).toMatch(/pipe\s+has \[secret\]/);
  });
});
