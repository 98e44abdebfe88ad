import { isLockkeeperError, LockkeeperError } from "../common/errors.js";
import { canonicalJson, isPlainObject, type Json, type JsonObject, own } from "../common/json.js";
import { COMMAND_INPUTS, CommandFailed, runJsonCommand, whyUnstartable } from "../connectors/command.js";
import {
  type Credentials,
  markCredentials,
  revealCredentials,
  rotateWithoutJournal,
  TIMING_INPUTS,
} from "../contract/define-rotator.js";
import { blocker, type Finding, isBlocker } from "../contract/finding.js";
import { type Marked, reveal, Secret, secretStrings } from "../contract/marked.js";
import type { PluginContext, RotateContext, Rotator } from "../contract/plugin.js";
import type { SchemaObject } from "../contract/schema.js";
import {
  SignInFailed,
  type SignInFailure,
  type Step,
  type Steps,
  type Survey,
  TargetRefused,
  type Usage,
  type UsageQuery,
} from "../contract/steps.js";
import { enforceFindings } from "./findings.js";
import { keepTrying } from "./waiting.js";

const STEP_NAMES = [
  "survey",
  "prepare",
  "apply",
  "verify",
  "retire",
  "retireOthers",
  "abandon",
  "repair",
  "endSessions",
  "usage",
  "adopt",
  "inspect",
] as const;
type StepName = (typeof STEP_NAMES)[number];

interface Inputs {
  command: string[];
  env?: Record<string, string>;
  cwd?: string;
  request?: Json;
  steps?: StepName[];
  applyEndsPrevious?: boolean;
  verifyCountsAsUse?: boolean;
  claims?: string[];
}

type Call = RotateContext & Credentials & { inputs: Inputs };
type CommandStep = Step<Inputs, Json>;

/** The exit status by which a program says that it has changed nothing. No common tool uses it. */
const REFUSED = 111;
/** The exit statuses by which `verify` says why a credential did not sign in. */
const SIGN_IN_FAILURES: Record<number, SignInFailure> = {
  [REFUSED]: "refused",
  112: "wrong-credential",
  113: "busy",
  114: "unreachable",
};
const CREDENTIAL: SchemaObject = { secret: true };
const STATE: SchemaObject = { type: "object", properties: { current: CREDENTIAL, previous: CREDENTIAL } };

export const command: Rotator = {
  description: "Whatever a program rotates. It reads JSON on stdin and prints the new credential as JSON.",
  example: `values:
  partner:
    fn::rotate::command:
      inputs:
        command: [./rotate-partner-key.mjs]
        request:
          adminKey:
            fn::secret: change-me
  environmentVariables:
    PARTNER_KEY: \${partner.current.key}
`,
  schemas: {
    inputs: {
      type: "object",
      properties: {
        ...COMMAND_INPUTS,
        request: { description: "Passed to the program, except for verify. The place for a managing credential." },
        steps: {
          type: "array",
          items: { type: "string", enum: [...STEP_NAMES] },
          uniqueItems: true,
          description: "The steps that the program offers, at least apply and verify. Without this it is run once.",
        },
        applyEndsPrevious: { type: "boolean", description: "With steps. By default, true unless it offers retire." },
        verifyCountsAsUse: {
          type: "boolean",
          description: "With the usage step: it cannot tell verify from a client.",
        },
        claims: {
          type: "array",
          items: { type: "string", minLength: 1 },
          description: "With steps: names for the accounts that it changes, which no other rotator may then manage.",
        },
        ...TIMING_INPUTS,
      },
      required: ["command"],
      dependentRequired: { applyEndsPrevious: ["steps"], verifyCountsAsUse: ["steps"], claims: ["steps"] },
      rotateOnly: ["request"],
      additionalProperties: false,
    },
    state: STATE,
    outputs: STATE,
  },

  check(given: Marked): string[] {
    const { steps } = reveal<Partial<Inputs> | null>(given) ?? {};
    // An item that is not known yet is revealed as null.
    const lacksOne = steps?.every(Boolean) && !(steps.includes("apply") && steps.includes("verify"));
    return lacksOne ? ["steps must list at least apply and verify; leave it out for a program that is run once"] : [];
  },

  open: (_inputs: Marked, state: Marked): Marked => markCredentials(revealCredentials(state), CREDENTIAL),

  async rotate(given: Marked, state: Marked, context: RotateContext): Promise<Marked> {
    const inputs = reveal<Inputs>(given);
    const credentials = revealCredentials(state);
    const steps = offeredSteps(inputs);
    if (steps) return rotateWithoutJournal(steps, reveal<JsonObject>(given), credentials, context);
    const current = await credentialFrom({ ...context, ...credentials, inputs }, "rotate").catch(doubtIfLost);
    return markCredentials({ current, previous: credentials.current }, CREDENTIAL);
  },

  steps: (given: Marked): Steps | undefined => offeredSteps(reveal<Inputs | null>(given)),

  preflight(given: Marked, { host }: PluginContext): Finding[] {
    host.require("commands");
    const obstacle = whyUnstartable(reveal<Inputs>(given));
    return obstacle ? [blocker(obstacle, "correct `command` or `cwd`, or make the file executable")] : [];
  },
};

/** A program that was killed, or whose credential could not be read, may have changed the target. */
function doubtIfLost(error: unknown): never {
  const killed = error instanceof CommandFailed && error.status === null;
  const unread = isLockkeeperError(error) && ["command-output", "limit"].includes(error.code);
  throw killed || unread ? new LockkeeperError("in-doubt", error.message) : error;
}

function offeredSteps(inputs: Inputs | null): Steps | undefined {
  const offered = inputs?.steps;
  if (!offered) return undefined;
  const optional: Pick<Steps<Inputs>, Exclude<StepName, "apply" | "verify" | "prepare" | "inspect">> = {
    survey,
    async retireOthers(step: CommandStep): Promise<void> {
      await write(step, "retireOthers");
      if (offered.includes("survey"))
        await untilEnded(
          step,
          async () => (await survey(step)).hasOthers,
          "survey still finds another credential after retireOthers",
        );
    },
    async retire(step: CommandStep, credential: Json): Promise<void> {
      await write(step, "retire", { credential });
      if (canonicalJson(credential) === canonicalJson(step.current)) return;
      await untilEnded(step, () => maySignIn(step, credential), "the credential still signs in after retire");
    },
    abandon: async (step: CommandStep, plan: Json): Promise<void> => void (await write(step, "abandon", { plan })),
    repair: async (step: CommandStep): Promise<void> => void (await write(step, "repair")),
    endSessions: async (step: CommandStep, ended: readonly Json[] = []): Promise<number> =>
      Number(await write(step, "endSessions", { ended: [...ended] })) || 0,
    usage: async (step: CommandStep, credential: Json, { mark = null, listen }: UsageQuery): Promise<Usage> =>
      usageFrom(await run(step, "usage", { credential, mark, listen })),
    adopt: async (step: CommandStep, credential: Json): Promise<Json> =>
      (await run(step, "adopt", { credential })) ?? credential,
  };
  const steps: Steps<Inputs> = {
    credential: CREDENTIAL,
    ...(inputs.claims && { claims: ({ claims = [] }: Inputs): string[] => claims }),
    applyEndsPrevious: ({ applyEndsPrevious = !offered.includes("retire") }: Inputs): boolean => applyEndsPrevious,
    async prepare(step: CommandStep): Promise<Json> {
      step.host.require("commands");
      enforceFindings(step, await obstacles(step));
      return plan(step);
    },
    async inspect(step: CommandStep): Promise<Finding[]> {
      const found = await obstacles(step);
      if (!found.some(isBlocker)) await plan(step);
      return found;
    },
    async apply(step: CommandStep, plan: Json): Promise<Json> {
      await step.assertHeld();
      return credentialFrom(step, "apply", { ...flags(step), plan });
    },
    verify,
    ...(offered.includes("inspect") && {
      checkAccess: async (step: CommandStep): Promise<void> => enforceFindings(step, await obstacles(step)),
    }),
    ...(inputs.verifyCountsAsUse && { verifyCountsAsUse: true }),
    ...Object.fromEntries(Object.entries(optional).filter(([name]) => offered.includes(name as StepName))),
  };
  return steps as unknown as Steps;
}

async function survey(step: CommandStep): Promise<Survey> {
  return surveyFrom(await run(step, "survey", flags(step)));
}

async function plan(step: CommandStep): Promise<Json> {
  return step.inputs.steps?.includes("prepare") ? ((await run(step, "prepare", flags(step))) ?? null) : null;
}

async function obstacles(step: CommandStep): Promise<Finding[]> {
  return step.inputs.steps?.includes("inspect") ? findingsFrom(await run(step, "inspect", flags(step))) : [];
}

async function verify(step: CommandStep, credential: Json): Promise<void> {
  await run(step, "verify", { credential, request: undefined });
}

/** A refusal proves nothing, so the program's word stands. Signing in disproves it. */
function maySignIn(step: CommandStep, credential: Json): Promise<boolean> {
  return verify(step, credential).then(
    (): boolean => true,
    (): boolean => false,
  );
}

function untilEnded(step: CommandStep, isLeft: () => Promise<boolean | undefined>, message: string): Promise<void> {
  return keepTrying(step, async () => {
    if (await isLeft()) throw new LockkeeperError("target-failed", message);
  });
}

function flags({ fence, store, firstUse, force, revoke, lifetime }: CommandStep): JsonObject {
  return {
    fence,
    store: store ?? null,
    firstUse,
    force,
    revoke: revoke ? { ...revoke } : null,
    lifetime: lifetime ?? null,
  };
}

async function write(step: CommandStep, name: StepName, details?: JsonObject): Promise<Json | undefined> {
  await step.assertHeld();
  return run(step, name, { ...flags(step), ...details });
}

async function credentialFrom(call: Call, name: StepName | "rotate", details?: JsonObject): Promise<Json> {
  const credential = await run(call, name, details);
  if (credential !== undefined && credential !== null) return credential;
  throw new LockkeeperError("command-output", `${call.inputs.command[0]} printed no credential for "${name}"`);
}

async function run(
  call: Call,
  step: StepName | "rotate",
  details: Partial<JsonObject> = {},
): Promise<Json | undefined> {
  const { inputs, rotationId, environment, path, current = null, previous = null } = call;
  const { command, env = {}, cwd, request = null } = inputs;
  // Steps see no marks, so whatever may be secret is blanked in what the program says.
  const secrets = secretStrings(
    new Secret([
      env,
      request,
      current,
      previous,
      details.plan ?? null,
      details.credential ?? null,
      details.ended ?? null,
    ]),
  );
  try {
    const message = { step, rotationId, environment, path, request, current, previous, ...details };
    return await runJsonCommand({ command, env, cwd, secrets }, message, call);
  } catch (error) {
    const reason = step === "verify" && error instanceof CommandFailed && SIGN_IN_FAILURES[error.status ?? 0];
    if (reason) throw new SignInFailed(reason, error.message);
    const refused = error instanceof CommandFailed && error.status === REFUSED;
    // A `verify` that never ran is no refusal of the credential.
    const neverRan = step !== "verify" && isLockkeeperError(error, "command-not-started");
    throw refused || neverRan ? new TargetRefused(error.message) : error;
  }
}

function surveyFrom(output: Json | undefined): Survey {
  if (isPlainObject(output)) {
    const { fence, hasOthers, ...rest } = output;
    const fenceFits = fence === undefined || (Number.isSafeInteger(fence) && Number(fence) >= 0);
    const othersFits = hasOthers === undefined || typeof hasOthers === "boolean";
    if (fenceFits && othersFits && Object.keys(rest).length === 0) return output as Survey;
  }
  throw new LockkeeperError(
    "command-output",
    'for "survey" the program must print an object with at most fence, a whole number, and hasOthers, true or false',
  );
}

function usageFrom(output: Json | undefined): Usage {
  const fits = (value: unknown, types: Record<string, string>): boolean =>
    isPlainObject(value) &&
    Object.entries(value).every(([name, member]) => own(types, name) === "any" || own(types, name) === typeof member);
  const use = { age: "number", open: "boolean", address: "string", application: "string", via: "string" };
  const { uses } = isPlainObject(output) ? output : { uses: undefined };
  const isUsage = fits(output, { uses: "any", cannotTell: "string", mark: "any", delay: "number" });
  if (isUsage && Array.isArray(uses) && uses.every((each) => fits(each, use))) return output as unknown as Usage;
  throw new LockkeeperError(
    "command-output",
    'for "usage" the program must print {uses, cannotTell, mark, delay}, where uses is a list of {age, open, address, application, via}',
  );
}

function findingsFrom(output: Json = []): Finding[] {
  const isFinding = (item: unknown): boolean =>
    isPlainObject(item) &&
    (item.severity === "error" || item.severity === "warning") &&
    typeof item.message === "string" &&
    typeof item.fix === "string";
  if (Array.isArray(output) && output.every(isFinding)) return output as unknown as Finding[];
  throw new LockkeeperError(
    "command-output",
    'for "inspect" the program must print a list of {severity, message, fix}',
  );
}
