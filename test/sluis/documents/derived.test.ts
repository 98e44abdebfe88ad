import { randomBytes } from "node:crypto";
import { identityToRecipient } from "age-encryption";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import {
  ageKeypair,
  declaredDigest,
  encodeSecret,
  isAgeRecipient,
  readablePassword,
  renderBackupFiles,
  renderPorts,
  renderPortsYaml,
} from "../../../src/sluis/documents/index.js";
import { KEY_ARN } from "./example.js";

describe("ports", () => {
  it("name the tables and the bucket", () => {
    expect(parse(renderPortsYaml({ bucketName: "b", region: "r", blobPrefix: "/p/", tables: { oidc: "t" } }))).toEqual({
      ports: {
        adapter: "dynamodb",
        blob: { adapter: "s3", s3: { bucket: "b", region: "r", prefix: "p" } },
        dynamodb: { region: "r", tables: { oidc: "t" } },
      },
    });
  });

  it("name only the bucket without tables", () => {
    expect(renderPorts({ bucketName: "b" })).toStrictEqual({ ports: { blob: { adapter: "s3", s3: { bucket: "b" } } } });
  });

  it.each<[any, string]>([
    [{}, "bucketName: is required"],
    [{ bucketName: "b", adapter: "memory" }, "adapter: must be dynamodb"],
    [{ bucketName: "b", adapter: "dynamodb" }, "tables: is required with the dynamodb adapter"],
    [{ bucketName: "b", tables: { issuer: "t" } }, "tables.issuer: is not one of oidc"],
    [{ bucketName: "b", tabels: {} }, 'did you mean "tables"?'],
  ])("refuse %j", (args, message) => {
    expect(() => renderPorts(args)).toThrow(message);
  });
});

describe("the backup and restore documents", () => {
  const common = {
    instance: "acme",
    region: "r",
    parameterKeyArn: KEY_ARN,
    tables: { oidc: "t" },
    blobs: { bucket: "b" },
  };
  const render = (more) =>
    parse(renderBackupFiles({ ...common, archive: { bucket: "a" }, ...more })["sluis/sluis.yaml"]);
  const verify = { query: "https://audit.test/v1", tokenFile: "/token" };

  it("give the backup its recipients, each once, and no identity", () => {
    const document = render({ role: "backup", recipients: ["x", "y", "x"], auditQueueUrl: "https://q.test" });
    expect(document.backup).toEqual({
      target: { bucket: "a", region: "r" },
      retention: { keep: 7, maxAge: "720h" },
      recipients: ["x", "y"],
    });
    expect(document.adapters.audit).toEqual({ adapter: "sqs", settings: { queueURL: "https://q.test", region: "r" } });
  });

  it("give the restore its role, its identity and how to verify", () => {
    const { backup, adapters } = render({
      role: "restore",
      retention: { maxAge: "90m" },
      verify: { ...verify, anyObserver: true },
    });
    expect(backup).toMatchObject({
      role: "restore",
      identity: "restore-identity",
      retention: { maxAge: "1h30m0s" },
      verify,
    });
    expect(adapters.audit).toEqual({ adapter: "log" });
  });
});

describe("derived values", () => {
  it("encode a secret, and make a password readable", () => {
    expect(encodeSecret("é")).toBe('{"value":"w6k="}');
    expect(readablePassword("a0O1lI0o")).toBe("axXyYzxo");
  });

  it("give FNV-1a's published digests, unpadded", () => {
    expect([[], ["a"], ["foobar"]].map(declaredDigest)).toEqual([
      "cbf29ce484222325",
      "af63dc4c8601ec8c",
      "85944171f73967e8",
    ]);
    expect(declaredDigest(["a", "b"])).toBe(declaredDigest(["a\nb"]));
  });

  it("make an age keypair that the age library agrees with, and know a mistyped recipient", async () => {
    const { identity, recipient } = ageKeypair(randomBytes(32).toString("base64"));
    expect(await identityToRecipient(identity)).toBe(recipient);
    const mistyped = recipient.slice(0, -1) + (recipient.endsWith("q") ? "p" : "q");
    expect([recipient, mistyped, identity, recipient.toUpperCase()].map(isAgeRecipient)).toEqual([
      true,
      false,
      false,
      false,
    ]);
  });
});
