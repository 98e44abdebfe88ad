import { once } from "node:events";
import { createServer } from "node:net";
import { describe, expect, it, onTestFinished } from "vitest";
import { LockkeeperError } from "../../src/common/errors.js";
import { builtinRotators } from "../../src/rotators/index.js";
import { rehearse } from "./rehearse.js";

const login = { username: "manager", password: "x" };
const sqlInputs = (address) => ({
  database: { ...address, database: "app", managingUser: login },
  rotateUsers: { username1: "a", username2: "b" },
});
const INPUTS = {
  postgres: sqlInputs,
  mysql: sqlInputs,
  mongodb: sqlInputs,
  ldap: (address) => ({
    directory: { ...address, managingUser: { ...login, username: "cn=manager" } },
    rotateUsers: { username1: "cn=a", username2: "cn=b" },
  }),
  redis: (address) => ({ nodes: [address], username: "a", managingUser: login }),
};

describe.each(Object.keys(INPUTS))("%s, against a server that never answers", (kind) => {
  it.each(["prepare", "verify"])("hangs up when %s runs out of time, and names the server", async (name) => {
    const server = createServer().listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const { port } = server.address() as any;
    const inputs = INPUTS[kind]({ host: "127.0.0.1", port });
    const { run } = await rehearse({ rotator: await builtinRotators[kind]!(), inputs });
    const controller = new AbortController();
    const outcome = run.steps[name](run.step({ signal: controller.signal }), login).catch((error) => error);
    const [socket] = await once(server, "connection");
    const closed = new Promise((resolve) => socket.on("error", resolve).on("close", resolve).resume());
    const timeout = new LockkeeperError("timeout", "it took too long");
    controller.abort(timeout);
    expect(timeout.message).toBe(`it took too long, waiting for 127.0.0.1:${port}`);
    await run.restart();
    await closed;
    expect(await outcome).toBeInstanceOf(Error);
  });
});
