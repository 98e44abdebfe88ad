import { createHash, randomBytes } from "node:crypto";
import { formatDuration, HOUR, parseDuration } from "../../common/duration.js";
import { LockkeeperError } from "../../common/errors.js";
import type { JsonObject } from "../../common/json.js";
import { defineRotator } from "../../contract/define-rotator.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import type { Rotator } from "../../contract/plugin.js";
import { SignInFailed, type Survey, TargetRefused, type Usage } from "../../contract/steps.js";
import { enforceFindings, findingsOf } from "../findings.js";
import { lastUse } from "../usage.js";
import {
  type ApiToken,
  type CloudflareInputs,
  type CloudflareStep,
  createToken,
  datedTokens,
  deleteToken,
  listTokens,
  type Token,
  verifyToken,
} from "./api.js";
import { CLOUDFLARE_INPUTS, cloudflareFaults } from "./inputs.js";

/** The token to create. Its name is unique to the rotation, and so finds what an earlier attempt made. */
interface Plan {
  name: string;
  policies: JsonObject[];
  condition?: JsonObject;
}

const MARK = " (lockkeeper ";
/** Cloudflare does not say how soon it shows a use. */
const ASSUMED_LAG: number = HOUR;
const QUOTA = { user: 50, account: 500 };
const MANAGER_IS_ROTATED = "managingToken is one of the rotated tokens, so retiring it would lock later rotations out";

export const cloudflare: Rotator = defineRotator<CloudflareInputs, Token, Plan>({
  description: "A Cloudflare API token, and the R2 keys that derive from it.",
  example: `values:
  uploads:
    fn::rotate::cloudflare:
      inputs:
        managingToken:
          fn::secret: change-me
        accountId: 0123456789abcdef0123456789abcdef
        name: uploads
        r2: true
        policies:
          - effect: allow
            permission_groups:
              - id: 2efd5506f9c8494dacb1fa10a3e7d5b6
            resources:
              com.cloudflare.edge.r2.bucket.0123456789abcdef0123456789abcdef_default_uploads: "*"
  environmentVariables:
    AWS_ACCESS_KEY_ID: \${uploads.current.accessKeyId}
    AWS_SECRET_ACCESS_KEY: \${uploads.current.secretAccessKey}
    AWS_ENDPOINT_URL_S3: \${uploads.current.endpoint}
`,
  inputs: CLOUDFLARE_INPUTS,
  credential: {
    type: "object",
    properties: {
      id: { type: "string" },
      token: { type: "string", secret: true },
      expiresOn: { type: "string" },
      accessKeyId: { type: "string" },
      secretAccessKey: { type: "string", secret: true },
      endpoint: { type: "string" },
    },
    required: ["id", "token"],
  },
  check: cloudflareFaults,
  claims: ({ accountId = "user", name }: CloudflareInputs): string[] => [
    `cloudflare://${accountId}/${encodeURIComponent(name)}`,
  ],
  applyEndsPrevious: (): boolean => false,

  survey: async (step: CloudflareStep): Promise<Survey> => ({
    hasOthers: otherTokens(step, await listTokens(step)).length > 0,
  }),

  expiry: (_step: CloudflareStep, { expiresOn }: Token): number | undefined =>
    expiresOn === undefined ? undefined : Date.parse(expiresOn),

  checkAccess: async (step: CloudflareStep): Promise<void> =>
    enforceFindings(step, await obstacles(step, await listTokens(step))),

  async prepare(step: CloudflareStep): Promise<Plan> {
    const tokens = await listTokens(step);
    enforceFindings(step, await obstacles(step, tokens));
    const model = step.inputs.policies ? undefined : tokens.find(({ id }) => id === step.current?.id);
    const condition = step.inputs.condition ?? model?.condition;
    return {
      name: `${step.inputs.name}${MARK}${randomBytes(8).toString("hex")})`,
      policies: step.inputs.policies ?? policiesOf(model),
      ...(condition && { condition }),
    };
  },

  async apply(step: CloudflareStep, plan: Plan): Promise<Token> {
    await deleteUnrecorded(step, await listTokens(step), [plan.name]);
    const { expiresIn } = step.inputs;
    const expiry = expiresIn && new Date(Date.now() + parseDuration(expiresIn, "expiresIn"));
    // The API refuses fractions of a second.
    const created = await createToken(step, { ...plan, expires_on: expiry && `${expiry.toISOString().slice(0, 19)}Z` });
    if (!created?.id || !created.value) throw new LockkeeperError("target-failed", "Cloudflare sent no token back");
    return credentialOf(step.inputs, created, created.value);
  },

  async verify(step: CloudflareStep, { id, token }: Token): Promise<void> {
    const found = await verifyToken(step, token);
    if (found.id !== id) {
      throw new SignInFailed("wrong-credential", `the secret recorded for the token ${id} belongs to ${found.id}`);
    }
  },

  async retire(step: CloudflareStep, { id, token }: Token): Promise<void> {
    if (token === step.inputs.managingToken) throw new TargetRefused(MANAGER_IS_ROTATED);
    if (id !== step.current?.id) await deleteToken(step, id);
  },

  async retireOthers(step: CloudflareStep): Promise<void> {
    const others = otherTokens(step, await listTokens(step));
    if (others.length === 0) return;
    const manager = await verifyToken(step, step.inputs.managingToken);
    if (others.some(({ id }) => id === manager.id)) throw new TargetRefused(MANAGER_IS_ROTATED);
    for (const { id } of others) await deleteToken(step, id);
  },

  async usage(step: CloudflareStep, { id }: Token): Promise<Usage> {
    const { tokens, date } = await datedTokens(step);
    const used = tokens.find((token) => token.id === id)?.last_used_on;
    return {
      uses: lastUse(used ? Date.parse(used) : undefined, date),
      delay: ASSUMED_LAG,
      cannotTell: `Cloudflare may not show a recent use yet${step.inputs.r2 ? ", or any request with the token's R2 keys" : ""}`,
    };
  },
  verifyCountsAsUse: true,

  // Each request is checked against its token, and R2's temporary credentials end with the token that made them.
  endSessions: (): number => 0,

  abandon: async (step: CloudflareStep, { name }: Plan): Promise<void> =>
    deleteUnrecorded(step, await listTokens(step), [name]),

  // A deleted token cannot be brought back. What a stalled runner can leave is a second token of one rotation.
  async repair(step: CloudflareStep): Promise<void> {
    const tokens = await listTokens(step);
    const ours = tokens.filter((token) => isRecorded(step, token) && token.name?.includes(MARK));
    await deleteUnrecorded(
      step,
      tokens,
      ours.map(({ name }) => name),
    );
  },

  async adopt(step: CloudflareStep, offered: Token | string): Promise<Token> {
    const token: unknown = typeof offered === "string" ? offered : offered?.token;
    if (typeof token !== "string") throw new LockkeeperError("invalid", "the credential to adopt needs a token");
    if (token === step.inputs.managingToken) throw new TargetRefused(MANAGER_IS_ROTATED);
    const found = await verifyToken(step, token);
    if (!(await listTokens(step)).some(({ id }) => id === found.id)) {
      throw new TargetRefused(`the token ${found.id} has another owner than managingToken, which could not retire it`);
    }
    return credentialOf(step.inputs, found, token);
  },

  inspect: (step: CloudflareStep): Promise<Finding[]> =>
    findingsOf(async () => {
      const tokens = await listTokens(step);
      return [...(await obstacles(step, tokens)), ...strays(step, tokens)];
    }, 'check accountId, and make managingToken in the dashboard with "Account API Tokens Write" or "API Tokens Write"'),
});

function credentialOf({ r2, accountId }: CloudflareInputs, { id, expires_on }: ApiToken, token: string): Token {
  const credential = { id, token, ...(expires_on && { expiresOn: expires_on }) };
  if (!r2) return credential;
  const host = [accountId, r2 !== true && r2.jurisdiction, "r2.cloudflarestorage.com"].filter(Boolean).join(".");
  return {
    ...credential,
    accessKeyId: id,
    secretAccessKey: createHash("sha256").update(token).digest("hex"),
    ...(accountId && { endpoint: `https://${host}` }),
  };
}

/** Without the fields that the API adds when it describes a token. */
function policiesOf(token: ApiToken | undefined): JsonObject[] {
  return (token?.policies ?? []).map(({ effect, resources, permission_groups }) => ({
    effect,
    resources,
    permission_groups: permission_groups.map(({ id }) => ({ id })),
  }));
}

function isRecorded({ current, previous }: CloudflareStep, { id }: ApiToken): boolean {
  return id === current?.id || id === previous?.id;
}

/** The tokens that a rotation under this name has made, other than `current` and `previous`. */
function otherTokens(step: CloudflareStep, tokens: ApiToken[]): ApiToken[] {
  const prefix = step.inputs.name + MARK;
  const isOurs = (name = ""): boolean => name.startsWith(prefix) && /^[0-9a-f]+\)$/.test(name.slice(prefix.length));
  return tokens.filter((token) => isOurs(token.name) && !isRecorded(step, token));
}

async function deleteUnrecorded(
  step: CloudflareStep,
  tokens: ApiToken[],
  names: (string | undefined)[],
): Promise<void> {
  for (const token of tokens) {
    if (names.includes(token.name) && !isRecorded(step, token)) await deleteToken(step, token.id);
  }
}

async function obstacles(step: CloudflareStep, tokens: ApiToken[]): Promise<Finding[]> {
  const { inputs, current, previous, lifetime } = step;
  const found = await managerFindings(step, tokens);
  if (inputs.expiresIn && lifetime !== undefined && parseDuration(inputs.expiresIn, "expiresIn") <= lifetime) {
    const message = `a token expires after ${inputs.expiresIn}, and it is needed for ${formatDuration(lifetime)}`;
    // A leak is the more urgent of the two.
    found.push((step.revoke ? warning : blocker)(message, "raise expiresIn, or rotate more often"));
  }
  if ([current?.token, previous?.token].includes(inputs.managingToken)) {
    found.push(blocker(MANAGER_IS_ROTATED, "make a token of its own for the manager in the dashboard"));
  }
  if (!inputs.policies && !tokens.some(({ id }) => id === current?.id)) {
    const fix = "give policies, or record the token in use with `lockkeeper env adopt`";
    found.push(blocker("there is no current token to copy the policies from", fix));
  }
  const quota = inputs.accountId ? QUOTA.account : QUOTA.user;
  if (tokens.length >= quota) {
    const message = `there are ${tokens.length} tokens and Cloudflare's quota is ${quota}`;
    found.push((step.force ? warning : blocker)(message, "delete unused tokens, or pass --force if yours is higher"));
  }
  return found;
}

/** The list shows the manager's own permissions, if it has the same owner as the rotated tokens. */
async function managerFindings(step: CloudflareStep, tokens: ApiToken[]): Promise<Finding[]> {
  const manager = await verifyToken(step, step.inputs.managingToken).catch((): undefined => undefined);
  const policies = tokens.find(({ id }) => id === manager?.id)?.policies ?? [];
  const groups = policies.filter(({ effect }) => effect === "allow").flatMap((policy) => policy.permission_groups);
  const fix = 'give managingToken "Account API Tokens Write", or "API Tokens Write" for user tokens';
  if (groups.length === 0 || groups.some(({ name }) => name === undefined)) {
    return [warning("it cannot be seen whether managingToken may write tokens", fix)];
  }
  const writes = groups.some(({ name = "" }) => /API Tokens (Write|Edit)/i.test(name));
  return writes ? [] : [blocker("managingToken may not write tokens", fix)];
}

function strays(step: CloudflareStep, tokens: ApiToken[]): Finding[] {
  return otherTokens(step, tokens).map(({ id, name }) =>
    warning(
      `the token "${name}" is neither current nor previous`,
      `unless \`lockkeeper status\` shows work pending, delete the token ${id} in the dashboard`,
    ),
  );
}
