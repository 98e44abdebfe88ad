import { GetParameterCommand, SSMClient } from "@aws-sdk/client-ssm";
import { afterEach, expect, it, vi } from "vitest";
import { awsClientConfig, withAwsClient } from "../../src/connectors/aws.js";
import { trustedHost } from "../../src/contract/host.js";
import { builtinProviders } from "../../src/providers/index.js";
import { awsError, loopbackServer } from "../support/loopback.js";
import { closedHost } from "../support/plug-in-context.js";

const login = { accessKeyId: "AKIDGIVEN", secretAccessKey: "fake" };
afterEach(() => vi.unstubAllEnvs());

it("needs a capability for the machine's credentials, and takes no host name for a region", () => {
  expect(() => awsClientConfig({ region: "eu-west-1" }, closedHost)).toThrow("no host-credentials");
  expect(() => awsClientConfig({ login, region: "example.com/" }, trustedHost)).toThrow("must be an AWS region");
});

it.each([
  [awsError("ParameterNotFound"), "not-found", 1],
  [awsError("AccessDeniedException"), "service-denied", 1],
  [awsError("ValidationException", { message: "Value 'a\nmarker' at 'value' failed" }), "service-refused", 1],
  [
    awsError("InvalidSignatureException", { message: "No match.\n\nThe Canonical String: marker" }),
    "service-denied",
    1,
  ],
  [awsError("InternalServerError", {}, 500), "unavailable", 4],
])("signs with the login and reports a failure by its kind (%#)", async (answer, code, attempts) => {
  const { url, received } = await loopbackServer(() => answer);
  vi.stubEnv("AWS_ENDPOINT_URL", url);
  const call = withAwsClient("it", SSMClient, { login, region: "us-gov-west-1" }, closedHost, (client) =>
    client.send(new GetParameterCommand({ Name: "a" })),
  );
  await expect(call).rejects.toMatchObject({ code, message: expect.not.stringContaining("marker") });
  expect(received).toHaveLength(attempts);
  expect(received[0].headers.authorization).toMatch(/AKIDGIVEN\/\d+\/us-gov-west-1/);
});

it.each([
  ["aws-secrets", { secretId: "a" }],
  ["aws-parameter-store", { name: "a" }],
])("%s takes an answer with no value for a failure, and not for an empty secret", async (name, request) => {
  vi.stubEnv("AWS_ENDPOINT_URL", (await loopbackServer(() => ({ status: 200, body: "{}" }))).url);
  const context = { environment: "p/a", path: "a", host: closedHost, signal: new AbortController().signal };
  const opening = (await builtinProviders[name]()).open({ login, region: "eu-west-1", get: { a: request } }, context);
  await expect(opening).rejects.toMatchObject({ code: "unavailable", message: expect.stringContaining("no value") });
});
