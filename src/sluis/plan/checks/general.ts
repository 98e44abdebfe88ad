// The rules that hold for any Pulumi program on AWS.
import { type Call, type Estate, isArgumentKey } from "../estate/estate.js";
import type { NamedGuard } from "../estate/guards.js";
import { ANYONE, guestsIn, homeOf } from "../estate/guests.js";
import { anyRoleArn, type Caller } from "../estate/roles.js";
import { BLANK } from "../iam/blanks.js";
import { type Rule, valuesFor } from "../iam/policy.js";
import { matchesWildcards } from "../iam/wildcards.js";
import { firstOpen } from "../paths/steps.js";
import { isManaged, shortType } from "../stack.js";
import { allOf } from "./access.js";
import { type CheckResult, type Finding, findingOf, resultOf, type Tally, withRemainder } from "./findings.js";
import { Inquiry } from "./inquiry.js";
import { offenders } from "./offenders.js";

export const GENERAL_CHECKS: readonly { id: string; title: string; run(estate: Estate): Tally }[] = [
  { id: "administrators", title: "Nobody is an administrator, or can become one", run: administrators },
  { id: "public-access", title: "No resource or role is open to anyone", run: (estate) => admitted(estate, publicIn) },
  {
    id: "foreign-access",
    title: "No resource or role is open to another account",
    run: (estate) => admitted(estate, foreignIn),
  },
  { id: "all-read", title: "Nothing in the stacks grants rights in a form that is not read", run: allRead },
];

/** What a wildcard action is asked as first, so that a finding names a real call. */
const TYPICAL = [
  ...[
    "s3:GetObject",
    "s3:PutObject",
    "s3:ListBucket",
    "kms:Decrypt",
    "sqs:SendMessage",
    "sns:Publish",
    "dynamodb:GetItem",
  ],
  ...["lambda:InvokeFunction", "secretsmanager:GetSecretValue", "ecr:BatchGetImage"],
  ...["sts:AssumeRole", "sts:AssumeRoleWithWebIdentity", "sts:AssumeRoleWithSAML"],
];

/** Keys that can say on whose behalf a service calls. */
const TELLS_WHOSE = /^(aws:(Source|Principal)|kms:)/i;

export function runGeneralChecks(estate: Estate): CheckResult[] {
  return GENERAL_CHECKS.map(({ id, title, run }) => resultOf(id, "", title, run(estate)));
}

/** Statements that let a service in for whoever asks it. */
export function openDeputies({ guards }: Estate): string[] {
  return guards
    .all()
    .flatMap(({ service, name, policy }) =>
      policy.rules.flatMap(({ effect, sid, principals, conditions }) =>
        service === "iam" || effect === "Deny" || conditions.some(({ key }) => TELLS_WHOSE.test(key))
          ? []
          : (principals?.Service ?? []).map(
              (each) =>
                `${sid} in ${name} admits ${each} on behalf of any account; add aws:SourceArn or aws:SourceAccount.`,
            ),
      ),
    );
}

function administrators(estate: Estate): Tally {
  const accesses = estate.inventory.accounts.map((account) => {
    const resource = anyRoleArn(account);
    const context = { "iam:PermissionsBoundary": [], "iam:PolicyARN": "arn:aws:iam::aws:policy/AdministratorAccess" };
    const calls = ["iam:CreateRole", "iam:AttachRolePolicy"].map((action) => ({ action, resource, context }));
    return allOf(`administer the account ${account}`, ...calls);
  });
  const inquiry = new Inquiry(estate, () => accesses);
  return offenders(estate, () => inquiry);
}

function publicIn(rule: Rule, guard: NamedGuard): Caller[] {
  return [ANYONE, ...guestsIn(rule, guard).filter(({ type }) => type === "public")];
}

function foreignIn(rule: Rule, guard: NamedGuard, accounts: readonly string[]): Caller[] {
  return guestsIn(rule, guard).filter((guest) => {
    const home = homeOf(guest) ?? "";
    const isAccount = /^\d{12}$/.test(home) || (guest.type === "service" && home.includes(BLANK));
    return guest.type !== "public" && isAccount && !accounts.includes(home);
  });
}

/** Makes each statement's own calls as each of the strangers that it may be for. */
function admitted(estate: Estate, strangersIn: typeof foreignIn): Tally {
  const tally: Tally = { questions: 0, findings: [], exceptions: [] };
  const { accounts } = estate.inventory;
  const operators = [...estate.operators];
  const readers = new Set(
    estate.roles.flatMap(({ kind, arn }) => (kind === "reader" || kind === "audit-observer" ? [arn] : [])),
  );
  for (const guard of estate.guards.all()) {
    const allows = guard.policy.rules.filter(({ effect }) => effect === "Allow");
    const asked = allows.flatMap((rule) =>
      strangersIn(rule, guard, accounts).map((caller) => ({ caller, calls: callsOf(rule, guard) })),
    );
    if (strangersIn === publicIn && guard.policy.gaps.length > 0) {
      asked.push({ caller: ANYONE, calls: [{ action: "*", resource: guard.arn, guard }] });
    }
    tally.questions++;
    for (const { caller, calls } of asked) {
      const what = `${guard.service === "iam" ? "assume" : "use"} the ${guard.noun} ${guard.label}`;
      const beyond = (isCovered: (resource: string) => boolean): Finding | undefined => {
        const answer = firstOpen(
          estate,
          caller,
          calls.filter(({ resource }) => !isCovered(resource)),
        );
        return (
          answer &&
          findingOf(caller, { access: { what, ways: [] }, truth: answer.allowed, answers: [answer], rewrites: false })
        );
      };
      const finding = beyond(() => false);
      if (!finding) continue;
      const because = operators.find(
        ([{ arn, name }]) => name === caller.name || (arn === caller.arn && /^(role|user)$/.test(caller.type)),
      )?.[1];
      if (because !== undefined) tally.exceptions.push({ ...finding, basis: "operator", because });
      else if (
        caller.type !== "public" &&
        readers.has(guard.arn) &&
        estate.roles.find(({ arn }) => arn === guard.arn)?.component
      ) {
        tally.exceptions.push({ ...finding, basis: "trusted", because: `may become ${guard.label}` });
      } else tally.findings.push(withRemainder(finding, beyond));
    }
  }
  return tally;
}

function callsOf(rule: Rule, guard: NamedGuard): Call[] {
  const patterns = rule.notAction ? ["*"] : [rule.source.Action].flat().map(String);
  const service = guard.service === "iam" ? "sts" : guard.service;
  const typical = TYPICAL.filter(
    (action) =>
      action.startsWith(`${service}:`) &&
      patterns.some((each) => matchesWildcards(each.toLowerCase(), action.toLowerCase())),
  );
  const whole = guard.service === "s3" ? [`${guard.arn}/*`, guard.arn] : [guard.arn];
  const resources = (rule.notResource ? ["*"] : (rule.resources ?? ["*"])).flatMap((each) =>
    each === "*" ? whole : each.includes(BLANK) ? [each, ...whole] : [each],
  );
  const context = Object.fromEntries(
    rule.conditions.flatMap(({ key }) =>
      isArgumentKey(key)
        ? valuesFor(rule, key)
            .slice(0, 1)
            .map((value) => [key, value])
        : [],
    ),
  );
  const fits = (action: string, resource: string): boolean =>
    guard.service !== "s3" || !TYPICAL.includes(action) || resource.includes("/") === action.endsWith("Object");
  return [...new Set([...typical, ...patterns])].flatMap((action) =>
    resources.flatMap((resource) => (fits(action, resource) ? [{ action, resource, context, guard }] : [])),
  );
}

function allRead({ inventory, unread }: Estate): Tally {
  const reasons = new Map(unread.toReversed().map(({ resource, why }) => [resource, why]));
  const findings = [...reasons].toReversed().map(
    ([{ name, urn, type }, reason]): Finding => ({
      status: "unknown",
      role: name,
      arn: urn,
      action: "*",
      resource: urn,
      message: `what rights ${name} (${shortType(type)}) gives`,
      reason,
      statements: [],
      path: [],
    }),
  );
  return { questions: inventory.resources.filter(isManaged).length, findings, exceptions: [] };
}
