import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { rabbitmq } from "../../src/rotators/rabbitmq/index.js";
import { loopbackServer, selfSigned } from "../support/loopback.js";
import { describeWith } from "../support/services.js";
import * as forgottenClient from "./forgotten-client.js";
import { END_SESSIONS, ENVIRONMENT, itMeetsEach, REVOKE, ROTATE, sceneOf } from "./hostile/table.js";
import { closedHost, inspect, itKeepsTheContract, refusal, rehearse } from "./rehearse.js";
import { EVERYTHING, rabbitmqTarget } from "./targets/rabbitmq.js";

/** Passes requests on to the broker, unless `intercept` answers. */
const proxyTo = (url: string, intercept = (_request): any => undefined, tls?: object) =>
  loopbackServer(async (request) => {
    const { method, headers, body } = request;
    const pass = async () => {
      const answer = await fetch(url + request.url.replace(/^\/mq/, ""), {
        method,
        headers: {
          authorization: headers.authorization as string,
          "content-type": "application/json",
          connection: "close",
        },
        body: body || undefined,
      });
      return { status: answer.status, body: await answer.text() };
    };
    return (await intercept({ ...request, pass })) ?? pass();
  }, tls);

it("rabbitmq sends no password in the clear unless that is chosen", () => {
  const faults = (broker) => rabbitmq.check?.({ broker, rotateUsers: { username1: "a", username2: "b" } });
  expect(faults({ url: "http://mq.example.com:15672" })).toEqual([
    expect.stringMatching(/broker.url would send passwords/),
  ]);
  expect(faults({ url: "https://mq.example.com", verifyAt: ["http://b.example.com"] })).toEqual([
    expect.stringMatching(/verifyAt\[0\]/),
  ]);
  expect(faults({ url: "https://a:b@mq.example.com" })).toEqual([expect.stringMatching(/no user, password or query/)]);
  expect(faults({ url: "http://mq.example.com:15672", allowHttp: true })).toEqual([]);
  expect(faults({ url: "http://[::1]:15672", managingUser: { username: "c:d" } })).toEqual([
    expect.stringMatching(/colon/),
  ]);
});

describeWith(["rabbitmq"], "rabbitmq", (env) => {
  itKeepsTheContract(() => rabbitmqTarget(env));

  itMeetsEach(
    () => rabbitmqTarget(env),
    [
      {
        name: "the next user may write to less than its twin",
        commands: [ROTATE],
        arrange: ({ api, vhost, users }) =>
          api("PUT", ["permissions", vhost, users[0]], { ...EVERYTHING, write: "^a" }),
        passes: false,
        says: /lacks permissions that its twin has.*rabbitmqctl set_permissions -p shop\/eu \w+ '\.\*' '\.\*' '\.\*'/,
      },
      {
        name: "the twin may use another virtual host",
        commands: [ROTATE],
        arrange: ({ api, users }) => api("PUT", ["permissions", "/", users[1]], EVERYTHING),
        passes: false,
        says: /set_permissions -p \/ /,
      },
      {
        name: "only the next user is limited to some topics",
        commands: [ROTATE],
        arrange: ({ api, vhost, users }) =>
          api("PUT", ["topic-permissions", vhost, users[0]], { exchange: "amq.topic", write: "^a", read: ".*" }),
        passes: false,
        says: /set_topic_permissions/,
      },
      {
        name: "only the user that is left is limited",
        commands: [ROTATE],
        async arrange({ api, vhost, users }) {
          await api("PUT", ["topic-permissions", vhost, users[1]], { exchange: "amq.topic", write: "^a", read: ".*" });
          await api("PUT", ["user-limits", users[1], "max-connections"], { value: 5 });
        },
        passes: true,
        says: /lacks room under its limits/,
      },
      {
        name: "the twin has a tag",
        commands: [ROTATE],
        arrange: ({ update, users }) => update(users[1], ({ tags }) => ({ tags: [...tags, "monitoring"] })),
        passes: false,
        says: /lacks tags/,
      },
      {
        name: "both users have tags, limits and SHA-512",
        async prepare({ update, api, users }) {
          for (const user of users) {
            await update(user, () => ({
              tags: ["management", "team a"],
              hashing_algorithm: "rabbit_password_hashing_sha512",
            }));
            await api("PUT", ["user-limits", user, "max-connections"], { value: 5 });
          }
        },
        passes: true,
        after: async ({ api, users }) =>
          expect(await api("GET", ["users", users[0]])).toMatchObject({
            tags: ["management", "team a", expect.stringMatching(/^lockkeeper:/)],
            limits: { "max-connections": 5 },
            hashing_algorithm: "rabbit_password_hashing_sha512",
          }),
      },
      {
        name: "the next user is protected",
        arrange: ({ update, users }) => update(users[0], ({ tags }) => ({ tags: [...tags, "protected"] })),
        passes: false,
        says: /is protected from changes/,
      },
      {
        name: "a user is missing",
        commands: [ROTATE],
        rotations: 1,
        arrange: ({ api, users }) => api("DELETE", ["users", users[1]]),
        passes: false,
        says: /does not exist.*rabbitmqctl add_user/,
        after: async ({ api, users }) => expect(await api("GET", ["users", users[1]])).toBeUndefined(),
      },
      {
        name: "the virtual host is misspelt",
        commands: [ROTATE],
        arrange: ({ inputs }) => Object.assign(inputs.broker, { vhost: "shop" }),
        passes: false,
        says: /there is no virtual host "shop"/,
      },
      {
        name: "the manager is no administrator",
        arrange: ({ update, manager }) => update(manager, () => ({ tags: ["monitoring"] })),
        passes: false,
        says: /lacks the tag administrator.*: rabbitmqctl set_user_tags/,
      },
      {
        name: "a further node is down",
        arrange: ({ inputs }) => Object.assign(inputs.broker, { verifyAt: ["http://127.0.0.1:9"] }),
        passes: false,
        says: /127.0.0.1:9 .*ECONNREFUSED/,
      },
      {
        name: "someone is signed in as a user that was never rotated",
        commands: [ROTATE],
        rotations: 1,
        async arrange({ update, users, connect }) {
          await update(users[1], () => ({ password: "theirs" }));
          await connect({ username: users[1], password: "theirs" });
        },
        passes: false,
        says: /has 1 open session/,
      },
      {
        name: "a password was set by hand, which dropped the marker",
        commands: [REVOKE],
        async arrange({ update, users, older }) {
          await update(users[0], () => ({ password: "by-hand", tags: [] }));
          older.push({ username: users[0], password: "by-hand" });
        },
        passes: true,
      },
    ],
  );

  it("closes the connections of both users after a leak", async () => {
    const scene = await sceneOf(await rabbitmqTarget(env, { prefix: `a "b'/%é` }));
    await scene.save();
    const closed: Promise<unknown>[] = [];
    for (const _ of [1, 2]) {
      expect(await scene.keeper.rotate(ENVIRONMENT)).toMatchObject({ ok: true });
      const socket = await scene.connect((await scene.served()).current);
      closed.push(new Promise((resolve) => socket.on("close", resolve)));
    }
    const report = await scene.keeper.rotate(ENVIRONMENT, END_SESSIONS);
    expect(report).toMatchObject({ ok: true, retirements: [{ sessionsEnded: 2 }] });
    await Promise.all(closed);
  });

  it("quotes names in a fix so that a shell reads them back", async () => {
    const { run, users, api, vhost } = await rehearse(rabbitmqTarget(env, { prefix: `a'$(b) "c` }));
    await api("PUT", ["permissions", vhost, users[0]], { ...EVERYTHING, read: "" });
    const [{ fix }] = await inspect(run);
    const words = execFileSync("bash", ["-c", `rabbitmqctl() { printf '%s\\n' "$@"; }; ${fix}`], { encoding: "utf8" });
    expect(words.trimEnd().split("\n")).toEqual(["set_permissions", "-p", vhost, users[0], ".*", ".*", ".*"]);
  });

  it("names a client of the former user", async () => {
    const { run, connect } = await rehearse(rabbitmqTarget(env));
    await run.rotate(2);
    await connect(run.state.previous, "billing");
    await connect(run.state.current, "shop");
    const uses = async () => (await run.steps.usage(run.step(), run.state.previous, { listen: 0 })).uses;
    const billing = { address: "127.0.0.1", open: true, age: expect.any(Number) };
    expect(await uses()).toMatchObject([billing]);
    await expect.poll(uses, { timeout: 100_000, interval: 500 }).toEqual([{ ...billing, application: "billing" }]);
  });

  it("is held back by a forgotten client, and goes ahead once that has left", async () => {
    const target = await rabbitmqTarget(env);
    const { old, rotate } = await forgottenClient.scene(target);
    // The broker gives its time in whole seconds.
    await sleep(1100);
    const client = await target.connect(old, "billing");
    expect(await rotate()).toMatchObject({ status: "refused", message: expect.stringContaining("at 127.0.0.1") });
    expect(await target.works(old)).toBe(true);
    client.destroy();
    await forgottenClient.eventually(async () => expect((await rotate()).status).toBe("succeeded"));
  });

  it("works through verified TLS and below a path, and sends only a hash", async () => {
    const { run, inputs } = await rehearse(rabbitmqTarget(env));
    const { cert, key } = selfSigned();
    const proxy = await proxyTo(inputs.broker.url, undefined, { cert, key });
    inputs.broker.url = `${proxy.url}/mq/api/`;
    await expect(run.prepare()).rejects.toMatchObject({
      reason: "refused",
      message: expect.stringMatching(/certificate/),
    });
    expect(proxy.received).toEqual([]);
    inputs.broker.ca = cert;
    await run.rotate();
    expect(proxy.received.map(({ body }) => body).join()).toMatch(/password_hash/);
    expect(proxy.received.map(({ body }) => body).join()).not.toContain(run.state.current.password);
  });

  it("says why a sign-in failed, and obeys the outbound rules", async () => {
    const { run, inputs } = await rehearse(rabbitmqTarget(env));
    await run.rotate();
    const verify = (url, login = run.state.current, more = {}) =>
      run.steps.verify(run.step({ inputs: { ...inputs, broker: { url } }, ...more }), login);
    const { url } = inputs.broker;
    await expect(verify(url, { ...run.state.current, password: "no" })).rejects.toMatchObject({
      reason: "wrong-credential",
    });
    await expect(verify("http://127.0.0.1:9")).rejects.toMatchObject({ reason: "unreachable" });
    await expect(verify(`http://${new URL(env.TEST_RABBITMQ_AMQP_URL).host}`)).rejects.toThrow(/cannot sign in/);
    for (const [status, reason] of [
      [200, "refused"],
      [401, "refused"],
      [404, "refused"],
      [503, "busy"],
    ]) {
      const other = await loopbackServer(() => ({ status: Number(status), body: {} }));
      await expect(verify(other.url), `HTTP ${status}`).rejects.toMatchObject({ reason });
    }
    await expect(verify(url, undefined, { host: closedHost })).rejects.toThrow("no route to 127.0.0.1");
  });

  it("takes no proxy's answer for an ended password, or a lost reply for a refusal", async () => {
    const { run, inputs, works } = await rehearse(rabbitmqTarget(env));
    await run.rotate(2);
    let intercept: any;
    inputs.broker.url = (await proxyTo(inputs.broker.url, (request) => intercept(request))).url;
    const retire = () => run.steps.retire(run.step(), run.state.previous);
    intercept = ({ method }) => (method === "PUT" ? { status: 204, body: "" } : undefined);
    await expect(retire()).rejects.toThrow(/does not show it/);
    intercept = ({ url }) => (url.includes("/users/") ? { status: 404, body: "no route" } : undefined);
    await expect(retire()).rejects.toMatchObject(refusal(/HTTP 404/));
    expect(await works(run.state.previous)).toBe(true);

    intercept = ({ method, pass }) => (method === "PUT" ? pass().then(() => "drop") : undefined);
    await expect(run.apply(await run.prepare())).rejects.toMatchObject({ code: "unavailable" });
  });
});
