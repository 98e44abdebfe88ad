import { createHash, randomBytes } from "node:crypto";
import { DAY, formatDuration, MINUTE } from "../../common/duration.js";
import { LockkeeperError, messageOf } from "../../common/errors.js";
import { AZURE_LOGIN } from "../../connectors/azure.js";
import { defineRotator } from "../../contract/define-rotator.js";
import { blocker, type Finding, warning } from "../../contract/finding.js";
import type { Rotator } from "../../contract/plugin.js";
import { SignInFailed, type Survey, signInFailureOf, TargetRefused } from "../../contract/steps.js";
import { enforceFindings, findingsOf, warningsIf } from "../findings.js";
import { longestWait } from "../waiting.js";
import {
  AGREEING_ANSWERS,
  type AppInputs,
  type Application,
  type AppSecret,
  type AppStep,
  openApplication,
  type Password,
  sameId,
  signIn,
} from "./application.js";

/** The secret's description. It is unique to the rotation, and so finds what an earlier attempt made. */
interface Plan {
  label: string;
}

const DEFAULT_LIFETIME_IN_DAYS = 180;
/** For this long, a refusal of a new secret may come from a copy of the directory that lacks it. */
const SPREADING_TIME: number = 5 * MINUTE;
const MANAGER_IS_ROTATED = "login's clientSecret is a rotated secret, so retiring it would lock later rotations out";
const OTHER_LOGIN = "sign in by OIDC, or as another application";
const GRANT = "give login Graph's Application.ReadWrite.OwnedBy and make it an owner of the app registration";

export const azureAppSecret: Rotator = defineRotator<AppInputs, AppSecret, Plan>({
  description: "The client secret of an Azure app registration.",
  example: `values:
  billing:
    fn::rotate::azure-app-secret:
      inputs:
        login:
          fn::open::azure-login:
            clientId: 11111111-1111-1111-1111-111111111111
            tenantId: 22222222-2222-2222-2222-222222222222
            oidc: true
        clientId: 44444444-4444-4444-4444-444444444444
        lifetimeInDays: 90
  environmentVariables:
    AZURE_CLIENT_SECRET: \${billing.current.secretValue}
`,
  inputs: {
    type: "object",
    properties: {
      login: { ...AZURE_LOGIN, description: "Who manages the secrets, as azure-login gives it." },
      clientId: { type: "string", description: "The application (client) ID whose secret is rotated." },
      lifetimeInDays: {
        type: "number",
        minimum: 1,
        maximum: 730,
        default: DEFAULT_LIFETIME_IN_DAYS,
        description: "After how many days each secret expires.",
      },
      tenantId: { type: "string", description: "Where to verify a secret from ESC, whose state does not say." },
    },
    required: ["login", "clientId"],
    rotateOnly: ["login"],
    additionalProperties: false,
  },
  credential: {
    type: "object",
    properties: {
      secretId: { type: "string" },
      secretValue: { type: "string", secret: true },
      createdAt: { type: "string" },
      expiresAt: { type: "string" },
      tenantId: { type: "string" },
    },
    required: ["secretId", "secretValue"],
  },
  // No two tenants have a registration with the same id.
  claims: ({ clientId }: AppInputs): string[] => [`azure-app-secret://${String(clientId).toLowerCase()}`],
  applyEndsPrevious: (): boolean => false,

  survey: async (step: AppStep): Promise<Survey> => ({
    hasOthers: strays(step, await (await openApplication(step)).secrets()).length > 0,
  }),

  async expiry(step: AppStep, { secretId, expiresAt }: AppSecret): Promise<number | undefined> {
    const end = expiresAt ?? listed(await (await openApplication(step)).secrets(), secretId)?.endDateTime;
    return Date.parse(end ?? "") || undefined;
  },

  checkAccess: async (step: AppStep): Promise<void> =>
    enforceFindings(step, await obstacles(step, await openApplication(step))),

  async prepare(step: AppStep): Promise<Plan> {
    enforceFindings(step, await obstacles(step, await openApplication(step)));
    return { label: labelPrefix(step) + randomBytes(6).toString("hex") };
  },

  async apply(step: AppStep, { label }: Plan): Promise<AppSecret> {
    const app = await openApplication(step);
    await app.remove(orphans(step, await app.secrets(), label));
    const made = await app.add(label, new Date(Date.now() + lifetimeOf(step)));
    if (!made.keyId || !made.secretText) throw new LockkeeperError("target-failed", "Graph sent no secret back");
    try {
      // The first list may have been too old to show what an earlier attempt made.
      const secrets = await app.secretsOnceListed(made.keyId, longestWait(step) / 2);
      await app.remove(orphans(step, secrets, label).filter((keyId) => !sameId(keyId, made.keyId)));
    } catch (error) {
      // To fail now would only make one more.
      step.warn(`${messageOf(error)}; if an earlier attempt left a secret, the next rotation removes it`);
    }
    return credentialOf(step, made, made.secretText);
  },

  async verify(step: AppStep, secret: AppSecret): Promise<void> {
    const isNew = Math.abs(Date.now() - Date.parse(secret.createdAt ?? "")) < SPREADING_TIME;
    try {
      for (let turn = 0; turn < (isNew ? AGREEING_ANSWERS : 1); turn++) await signInWith(step, secret);
    } catch (error) {
      if (!isNew || signInFailureOf(error) !== "wrong-credential") throw error;
      // Called wrong, it would be taken out of service.
      throw new SignInFailed("busy", `${messageOf(error)}; a new secret can take minutes to reach all of Entra ID`);
    }
  },

  async retire(step: AppStep, secret: AppSecret): Promise<void> {
    const { secretId, secretValue } = secret;
    if (sameId(secretId, step.current?.secretId)) return;
    if (secretValue === step.inputs.login.clientSecret)
      throw new TargetRefused(`${MANAGER_IS_ROTATED}; ${OTHER_LOGIN}`);
    const app = await openApplication(step);
    enforceFindings(step, mismatches(await app.secrets(), secret));
    await app.remove([secretId], async () => {
      // A refusal proves nothing, but a success shows that the removal has not spread yet.
      const refusal = await refusalOf(step, secret);
      if (!refusal)
        throw new LockkeeperError("target-failed", `the secret ${secretId} still signs in after its removal`);
    });
  },

  async retireOthers(step: AppStep): Promise<void> {
    const app = await openApplication(step);
    const secrets = await app.everySecret();
    const ours = strays(step, secrets).filter((secret) => !isManagers(step, secret));
    await app.remove(ours.map(({ keyId }) => keyId));
    enforceFindings(step, await beyondRevocation(step, app, secrets));
  },

  lastingSessions:
    "access tokens that Entra ID has issued to an old secret work until they expire, as a rule within 90 minutes; " +
    "to stop them sooner, take the application's roles away",

  async abandon(step: AppStep, { label }: Plan): Promise<void> {
    const app = await openApplication(step);
    await app.remove(orphans(step, await app.everySecret(), label));
  },

  // A removed secret cannot be brought back. What a stalled runner can leave is a second secret of one rotation.
  async repair(step: AppStep): Promise<void> {
    const app = await openApplication(step);
    await app.remove(orphans(step, await app.everySecret()));
  },

  async adopt(step: AppStep, offered: AppSecret | string): Promise<AppSecret> {
    const { secretId, secretValue }: Partial<AppSecret> =
      typeof offered === "string" ? { secretValue: offered } : (offered ?? {});
    if (typeof secretValue !== "string")
      throw new LockkeeperError("invalid", "the secret to adopt needs a secretValue");
    if (secretValue === step.inputs.login.clientSecret)
      throw new TargetRefused(`${MANAGER_IS_ROTATED}; ${OTHER_LOGIN}`);
    const [found, ...others] = (await (await openApplication(step)).everySecret()).filter(
      (secret) => mayBe(secret, secretValue) && (secretId === undefined || sameId(secret.keyId, String(secretId))),
    );
    if (!found) throw new TargetRefused(`the secret to adopt is not one of ${step.inputs.clientId}`);
    if (others.length > 0)
      throw new TargetRefused("several secrets begin like the one to adopt; give its secretId too");
    return credentialOf(step, found, secretValue);
  },

  inspect: (step: AppStep): Promise<Finding[]> =>
    findingsOf(async () => {
      const app = await openApplication(step);
      const [found, secrets] = [await obstacles(step, app), await app.everySecret()];
      const others = step.revoke ? await beyondRevocation(step, app, secrets) : strays(step, secrets).map(strayWarning);
      const untried = warning(
        "whether the tenant's app management policy allows such a secret cannot be tried without making one",
        "if it has one, keep lifetimeInDays within its limit",
      );
      return [...found, ...others, untried];
    }, `check login and clientId, which is the application (client) ID and not the object ID, and ${GRANT}`),
});

function lifetimeOf({ inputs }: AppStep): number {
  return (inputs.lifetimeInDays ?? DEFAULT_LIFETIME_IN_DAYS) * DAY;
}

function credentialOf(
  { inputs }: AppStep,
  { keyId, startDateTime, endDateTime }: Password,
  secretValue: string,
): AppSecret {
  const inSeconds = (time: string): string => time.replace(/\.\d+/, "");
  return {
    secretId: keyId,
    secretValue,
    ...(startDateTime && { createdAt: inSeconds(startDateTime) }),
    ...(endDateTime && { expiresAt: inSeconds(endDateTime) }),
    tenantId: inputs.login.tenantId,
  };
}

async function signInWith(step: AppStep, secret: AppSecret): Promise<void> {
  const { clientId, login, tenantId: given }: Partial<AppInputs> & { clientId: string } = step.inputs;
  const tenantId = secret.tenantId ?? step.current?.tenantId ?? given ?? login?.tenantId;
  if (tenantId === undefined) {
    const message = "the state does not name the secret's tenant; add tenantId to the inputs, or rotate once";
    throw new SignInFailed("unreachable", message);
  }
  await signIn(step, { clientId, tenantId, clientSecret: secret.secretValue });
}

/** Why Entra ID turns the secret away, or nothing if it signs in. Throws if there is no answer. */
async function refusalOf(step: AppStep, secret: AppSecret): Promise<string | undefined> {
  try {
    await signInWith(step, secret);
    return undefined;
  } catch (error) {
    if (!["wrong-credential", "refused"].includes(signInFailureOf(error) ?? "")) throw error;
    return messageOf(error);
  }
}

/** It stands for the store, so that another store's secrets are not taken for ours. */
function labelPrefix({ store = "" }: AppStep): string {
  return `lockkeeper ${createHash("sha256").update(store).digest("hex").slice(0, 8)}-`;
}

function listed(secrets: Password[], secretId: string | undefined): Password | undefined {
  return secrets.find(({ keyId }) => sameId(keyId, secretId));
}

function mayBe({ hint }: Password, secretValue: string): boolean {
  return secretValue.startsWith(hint ?? "");
}

function isRecorded({ current, previous }: AppStep, { keyId }: Password): boolean {
  return sameId(keyId, current?.secretId) || sameId(keyId, previous?.secretId);
}

function isManagers({ inputs: { login, clientId } }: AppStep, secret: Password): boolean {
  return sameId(clientId, login.clientId) && login.clientSecret !== undefined && mayBe(secret, login.clientSecret);
}

/** The secrets that this store has made, other than `current` and `previous`. */
function strays(step: AppStep, secrets: Password[]): Password[] {
  const prefix = labelPrefix(step);
  return secrets.filter((secret) => secret.displayName?.startsWith(prefix) && !isRecorded(step, secret));
}

/** The ids of secrets that nobody has: other attempts at the rotation `label`, or at that of a recorded secret. */
function orphans(step: AppStep, secrets: Password[], label?: string): string[] {
  const labels = [label, ...secrets.filter((secret) => isRecorded(step, secret)).map(({ displayName }) => displayName)];
  return strays(step, secrets).flatMap(({ keyId, displayName }) => (labels.includes(displayName) ? [keyId] : []));
}

function strayWarning({ keyId, displayName }: Password): Finding {
  return warning(
    `the secret "${displayName}" is neither current nor previous`,
    `unless \`lockkeeper status\` shows work pending, delete the secret ${keyId}`,
  );
}

/** A state that was written by hand may pair a value with the id of somebody else's secret. */
function mismatches(secrets: Password[], secret: AppSecret | undefined): Finding[] {
  const found = listed(secrets, secret?.secretId);
  if (!secret || !found || mayBe(found, secret.secretValue)) return [];
  const message = `the state gives the secret ${found.keyId} a value that is not its own, so it will not be removed`;
  return [blocker(message, "correct the secretId, or record the secret in use with `lockkeeper env adopt --force`")];
}

async function obstacles(step: AppStep, app: Application): Promise<Finding[]> {
  const { inputs, current, previous, lifetime } = step;
  const secrets = await app.secrets();
  const found = [current, previous].flatMap((secret) => mismatches(secrets, secret));
  if (lifetime !== undefined && lifetimeOf(step) <= lifetime) {
    const message = `a secret expires after ${formatDuration(lifetimeOf(step))}, and it is needed for ${formatDuration(lifetime)}`;
    found.push(blocker(message, "raise lifetimeInDays, or rotate more often"));
  }
  const urgent = await signInObstacles(step, app);
  if ([current, previous].some((secret) => secret && secret.secretValue === inputs.login.clientSecret)) {
    urgent.push(blocker(MANAGER_IS_ROTATED, OTHER_LOGIN));
  }
  if (!(await app.mayWrite())) urgent.push(blocker(`login may not change the secrets of ${inputs.clientId}`, GRANT));
  // A leak is more urgent than a wrong id or a short lifetime.
  return [...warningsIf(step.revoke !== undefined, found), ...urgent];
}

/** What would turn any secret away, so that a new one could not be verified. */
async function signInObstacles(step: AppStep, app: Application): Promise<Finding[]> {
  const { clientId } = step.inputs;
  const principal = await app.servicePrincipal();
  if (principal === "missing") {
    return [blocker(`${clientId} has no service principal, so no secret signs in`, `az ad sp create --id ${clientId}`)];
  }
  if (principal !== "hidden" && principal.accountEnabled === false) {
    const fix = `az ad sp update --id ${clientId} --set accountEnabled=true`;
    return [blocker(`the service principal of ${clientId} is disabled, so no secret signs in`, fix)];
  }
  const refusal = step.current && (await refusalOf(step, step.current));
  // A secret that is wrong or has expired is what a rotation mends.
  if (!refusal || /AADSTS70002(15|22)\b/.test(refusal)) return [];
  return [blocker(refusal, "let the application sign in from this machine, since each new secret is verified")];
}

/** What a revocation leaves working, since it removes only our own secrets. It goes ahead, and then fails with these. */
async function beyondRevocation(step: AppStep, app: Application, secrets: Password[]): Promise<Finding[]> {
  const { clientId } = step.inputs;
  const ours = strays(step, secrets).filter((secret) => !isManagers(step, secret));
  const left = (kind: "app" | "sp", all: Password[]): Finding[] =>
    all
      .filter(({ endDateTime }) => !(Date.parse(endDateTime ?? "") < Date.now()))
      .map(({ keyId, displayName }) =>
        blocker(
          `a revocation leaves the secret ${keyId} (${JSON.stringify(displayName ?? "")}), which is not this rotator's to remove`,
          `az ad ${kind} credential delete --id ${clientId} --key-id ${keyId}`,
        ),
      );
  const found = left(
    "app",
    secrets.filter((secret) => !isRecorded(step, secret) && !ours.includes(secret)),
  );
  const principal = await app.servicePrincipal();
  if (principal === "missing") return found;
  if (principal !== "hidden") return [...found, ...left("sp", principal.passwordCredentials ?? [])];
  const message = `login may not read the service principal of ${clientId}, which can have secrets of its own`;
  return [...found, blocker(message, GRANT)];
}
